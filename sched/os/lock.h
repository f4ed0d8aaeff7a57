// The runtime's mutex. Its word is 0 (free) or 1 (held).
//
// Sections are short and never park, so a waiter spins, then yields, then naps. Nobody has to be woken,
// which makes release a plain store: one locked instruction a section, where a futex lock needs two.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

struct lock {
    atomic_uint held;
};

// Waits a little, and longer as `*attempt` grows. For loops that await another thread's next few steps.
void backoff(unsigned *attempt);
void backoff_after_fork(void);

void lock_contend(struct lock *lock);

static inline bool lock_try(struct lock *lock) {
    return !atomic_exchange_explicit(&lock->held, 1, memory_order_acquire);
}

static inline void lock_acquire(struct lock *lock) {
    if (__builtin_expect(!lock_try(lock), 0))
        lock_contend(lock);
}

static inline void lock_release(struct lock *lock) {
    atomic_store_explicit(&lock->held, 0, memory_order_release);
}
