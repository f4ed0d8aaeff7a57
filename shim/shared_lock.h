// Locks in shared memory that record their owner. Other processes and the kernel compare that owner with
// real ids, so a thread stays on its M while it waits for or holds one, and glibc sees the M's id.
#pragma once

#include <pthread.h>
#include <stdbool.h>

// From glibc's public layout of a mutex: the bits of `__kind`.
enum { MUTEX_TYPE_BITS = 0x7f, MUTEX_SHARED = 0x80, MUTEX_ADAPTIVE = 3 };

static inline bool mutex_may_name_owner_to_others(const pthread_mutex_t *mutex) {
    int kind = mutex->__data.__kind, type = kind & MUTEX_TYPE_BITS;
    return kind & MUTEX_SHARED && type != 0 && type != MUTEX_ADAPTIVE;
}

// These bracket a call on such a lock. `change` is how many more the thread holds afterwards.
bool shared_lock_enter(const void *lock);
void shared_lock_leave(bool entered, int change);
