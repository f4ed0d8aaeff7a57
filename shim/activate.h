// Turning the runtime on. This and the files that call it are ordinary code, which may use libc.
#pragma once

#include "sched/sched.h"

// Call before anything that may start a thread. It fails only for lack of memory, and may be tried again.
bool activate_slowly(void);

static inline bool is_active(void) {
    return load_acquire(&weft_root.status) == WEFT_ACTIVE;
}

static inline bool activate(void) {
    return likely(is_active()) || activate_slowly();
}

// No call reads this setting back, so the wrapper of prctl notes it.
extern bool program_owns_dispatch;

#define EXPORT __attribute__((visibility("default")))
