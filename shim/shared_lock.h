// Locks in shared memory that record their owner. Other processes and the kernel compare that owner with
// real ids, so a thread stays on its M while it waits for or holds one, and glibc sees the M's id.
#pragma once

#include "shim/mutex.h"

static inline bool mutex_may_name_owner_to_others(const pthread_mutex_t *mutex) {
    int kind = mutex->__data.__kind, type = kind & MUTEX_TYPE_BITS;
    return kind & MUTEX_SHARED && type != 0 && type != MUTEX_ADAPTIVE;
}

// These bracket a call on such a lock. `change` is how many more the thread holds afterwards.
bool shared_lock_enter(const void *lock);
void shared_lock_leave(bool entered, int change);

// glibc's functions with that care taken, for direct.c.
int glibc_pthread_mutex_lock(pthread_mutex_t *mutex);
int glibc_pthread_mutex_trylock(pthread_mutex_t *mutex);
int glibc_pthread_mutex_unlock(pthread_mutex_t *mutex);
int glibc_pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex);
int glibc_pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *until);
int glibc_pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
                                 const struct timespec *until);
