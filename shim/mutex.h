// Plain mutexes: private, of the normal or adaptive type. Static initialisers fix their layout for good.
// The lock word is 0 (free), 1 (held) or 2 (held, and others may be waiting on it as a futex).
#pragma once

#include <pthread.h>
#include <stdbool.h>

// The bits of `__kind`.
enum { MUTEX_TYPE_BITS = 0x7f, MUTEX_ADAPTIVE = 3, MUTEX_SHARED = 0x80, MUTEX_NO_ELISION = 0x200 };

static inline bool mutex_is_plain(const pthread_mutex_t *mutex) {
    int kind = mutex->__data.__kind & ~MUTEX_NO_ELISION;
    return __builtin_expect(kind == 0, 1) || kind == MUTEX_ADAPTIVE;
}

static inline bool mutex_try_acquire(pthread_mutex_t *mutex, int owner) {
    int available = 0;
    if (!__atomic_compare_exchange_n(&mutex->__data.__lock, &available, 1, false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED))
        return false;
    mutex->__data.__owner = owner;
    return true;
}

// Returns whether a waiter must be woken.
static inline bool mutex_release(pthread_mutex_t *mutex) {
    mutex->__data.__owner = 0;
    return __atomic_exchange_n(&mutex->__data.__lock, 0, __ATOMIC_RELEASE) > 1;
}

// A thread that only tries the mutex leaves no sign in the lock word, so it leaves one in a field that only
// recursive mutexes use.
static inline void mutex_note_tried(pthread_mutex_t *mutex) {
    if (!__atomic_load_n(&mutex->__data.__count, __ATOMIC_RELAXED))
        __atomic_store_n(&mutex->__data.__count, 1, __ATOMIC_RELAXED);
}

static inline bool mutex_is_contended(const pthread_mutex_t *mutex) {
    return __atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED) > 1 ||
           __atomic_load_n(&mutex->__data.__count, __ATOMIC_RELAXED);
}
