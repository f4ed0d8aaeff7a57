// Finding the definitions that Weft's interposed functions stand in front of.
#include "shim/next.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <string.h>

extern struct next __start_weft_next[], __stop_weft_next[];

void *next_resolve(struct next *next) {
    // Before glibc 2.36, RTLD_NEXT finds the oldest version, and the oldest condvars are another type.
    void *address =
        strncmp(next->name, "pthread_cond_", strlen("pthread_cond_")) == 0 && !strstr(next->name, "clock")
            ? dlvsym(RTLD_NEXT, next->name, "GLIBC_2.3.2")
            : dlsym(RTLD_NEXT, next->name);
    next->address = address;
    return address;
}

void next_resolve_all(void) {
    for (struct next *next = __start_weft_next; next < __stop_weft_next; next++)
        next_resolve(next);
}

static void *object_of(const void *address) {
    struct dl_find_object object;
    return _dl_find_object((void *)address, &object) == 0 ? object.dlfo_link_map : NULL;
}

bool next_are_all_glibc(const char *prefix) {
    void *glibc = object_of(gnu_get_libc_version()); // a string, as a function's address may be in a PLT
    for (struct next *next = __start_weft_next; next < __stop_weft_next; next++)
        if (strncmp(next->name, prefix, strlen(prefix)) == 0 && object_of(next->address) != glibc)
            return false;
    return true;
}
