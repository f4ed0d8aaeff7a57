// The definitions that Weft's interposed functions stand in front of.
#pragma once

#include "sched/os/sys.h"

#include <stdbool.h>

struct next {
    void *_Atomic address;
    const char *name;
};

void *next_resolve(struct next *next);
// At load: later, the loader's lock could be held by a thread that waits for the caller.
void next_resolve_all(void);

// Whether no other library stands behind Weft for the functions whose names start so.
bool next_are_all_glibc(const char *prefix);

#define NEXT(function)                                                                                       \
    __extension__({                                                                                          \
        static struct next next __attribute__((section("weft_next"), used)) = {.name = #function};           \
        void *known = load_relaxed(&next.address);                                                           \
        (__typeof__(&(function)))(likely(known) ? known : next_resolve(&next));                              \
    })
