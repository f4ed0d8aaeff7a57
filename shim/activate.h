// Turning the runtime on. This and the files that call it are ordinary code, which may use libc.
#pragma once

#include "sched/sched.h"

// Call before anything that may start a thread. Returns whether Weft is running the process.
bool activate_slowly(void);

static inline bool is_active(void) {
    return load_acquire(&weft_root.status) == WEFT_ACTIVE;
}

static inline bool activate(void) {
    return likely(is_active()) || activate_slowly();
}

// No call reads this setting back, so the wrapper of prctl notes it.
extern bool program_owns_dispatch;

// The next definition of a function that Weft interposes. `*cache` starts as NULL.
void *next_definition(void *_Atomic *cache, const char *name);

#define EXPORT __attribute__((visibility("default")))
#define NEXT(function)                                                                                       \
    __extension__({                                                                                          \
        static void *_Atomic cache;                                                                          \
        void *known = load_relaxed(&cache);                                                                  \
        (__typeof__(&(function)))(likely(known) ? known : next_definition(&cache, #function));               \
    })
