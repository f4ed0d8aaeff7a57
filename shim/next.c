// Finding the definitions that Weft's interposed functions stand in front of.
#include "shim/next.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <string.h>

extern struct next __start_weft_next[], __stop_weft_next[];

static void *object_of(const void *address) {
    struct dl_find_object object;
    return _dl_find_object((void *)address, &object) == 0 ? object.dlfo_link_map : NULL;
}

static bool is_in_glibc(const void *address) {
    // By a string, as a function's address may be in a PLT.
    return object_of(address) == object_of(gnu_get_libc_version());
}

void *next_resolve(struct next *next) {
    void *address = dlsym(RTLD_NEXT, next->name);
    // Before glibc 2.36, RTLD_NEXT finds the oldest version, and the oldest condvars are another type. Asking
    // for a version at once would pass over other libraries' definitions, which have none.
    if (strncmp(next->name, "pthread_cond_", strlen("pthread_cond_")) == 0 && !strstr(next->name, "clock") &&
        is_in_glibc(address))
        address = dlvsym(RTLD_NEXT, next->name, "GLIBC_2.3.2");
    next->address = address;
    return address;
}

void next_resolve_all(void) {
    for (struct next *next = __start_weft_next; next < __stop_weft_next; next++)
        next_resolve(next);
}

bool next_are_all_glibc(const char *prefix) {
    for (struct next *next = __start_weft_next; next < __stop_weft_next; next++)
        if (strncmp(next->name, prefix, strlen(prefix)) == 0 && !is_in_glibc(next->address))
            return false;
    return true;
}
