// Direct waits: condition variables of one process, with plain mutexes, kept on Weft's own wait queues.
//
// A direct waiter writes nothing to the condvar, which stays glibc's, so the two kinds of waiter can mix:
// a signal that finds no direct waiter goes on to glibc. The waiter's record is in its thread, and stays
// queued while a signal handler runs.
#pragma once

#include "shim/mutex.h"
#include "shim/thread.h"

// Odd, and so never the address of a futex.
static inline uintptr_t condvar_key(const void *condvar) {
    return (uintptr_t)condvar | 1;
}

// What CALL_CONDVAR_WAIT is given. It queues the thread and releases the mutex, unless it has already. It
// gives 0, CONDVAR_HAS_MUTEX or -ETIMEDOUT; or, with the thread still queued, -EINTR, or -ECANCELED if it has
// to be cancellable.
struct condvar_wait {
    pthread_cond_t *condvar;
    pthread_mutex_t *mutex;
    int64_t deadline;
    bool realtime;
};

enum { CONDVAR_HAS_MUTEX = 1 }; // signalled, and the mutex is its own again

// Returns how many it woke.
long condvar_wake(uintptr_t key, long limit);

extern _Atomic bool condvar_waits_are_direct;

// For when code that bypasses the wrappers may signal. Those who are waiting wake up spuriously.
void condvar_end_direct_waits(void);

// pthread_cancel installs its handler before its first use. Until then no waiter needs to be cancellable.
void condvar_expect_cancellation(void);

// For a thread that exits inside a handler that interrupted its wait.
void condvar_abandon(struct thread *t);
