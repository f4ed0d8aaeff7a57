// The runtime's half of direct waits. direct.c has the program's half.
#include "shim/condvar.h"

#include "shim/futex.h"
#include "shim/signal.h"

#include <linux/futex.h>

_Atomic bool condvar_waits_are_direct;
static _Atomic bool cancellation_expected;

// A handler may run for long, and meanwhile signals are better spent on the others. A lone waiter stays put,
// because signallers look for an empty queue without the lock.
static void go_last(struct futex_waiter *waiter) {
    uintptr_t key = load_relaxed(&waiter->address);
    struct futex_bucket *bucket = futex_lock(key);
    if (!load_relaxed(&waiter->woken) && waiter->link.next != &waiter->link) {
        futex_dequeue_locked(waiter);
        futex_enqueue_locked(waiter, key);
    }
    futex_unlock(bucket);
}

// The flags are read once the waiter is queued, and whoever changes one visits the queues afterwards.
static long await(struct thread *t, bool cancellable) {
    struct futex_waiter *waiter = &t->condvar_waiter;
    if (unlikely(load_relaxed(&cancellation_expected)) && !cancellable)
        return -ECANCELED; // even if woken: the cancellation may have come first
    if (load_acquire(&waiter->woken))
        return 0;
    if (unlikely(signal_is_due(t))) {
        go_last(waiter);
        return -EINTR;
    }
    bool direct = load_relaxed(&condvar_waits_are_direct);
    if (likely(direct && call_time_left(t) > 0))
        return call_park(t, WEFT_WAIT_CONDVAR, load_relaxed(&waiter->address) - 1);
    return futex_withdraw(waiter) && direct ? -ETIMEDOUT : 0;
}

static void begin(struct thread *t, uintptr_t key, pthread_mutex_t *mutex) {
    struct futex_waiter *waiter = &t->condvar_waiter;
    waiter->g = &t->g;
    waiter->bits = FUTEX_BITSET_MATCH_ANY;
    store_relaxed(&waiter->woken, false);
    struct futex_bucket *bucket = futex_lock(key);
    futex_enqueue_locked(waiter, key);
    futex_unlock(bucket);
    if (mutex_release(mutex))
        futex_wake_one_private((uintptr_t)mutex);
}

long call_condvar_wait(struct thread *t) {
    const struct condvar_wait *wait = (const struct condvar_wait *)call_arg(t, 0);
    if (!t->waiting) {
        if (!t->condvar_waiter.g)
            begin(t, condvar_key(wait->condvar), wait->mutex);
        call_wait_until(t, wait->deadline, wait->realtime);
    }
    return await(t, call_arg(t, 1));
}

long call_condvar_wake(struct thread *t) {
    uintptr_t key = condvar_key((const void *)call_arg(t, 0));
    struct futex_bucket *bucket = futex_lock(key);
    long woken = futex_wake_locked(key, call_arg(t, 1), FUTEX_BITSET_MATCH_ANY);
    futex_unlock(bucket);
    return woken;
}

long call_condvar_leave(struct thread *t) {
    return futex_withdraw(&t->condvar_waiter);
}

void condvar_abandon(struct thread *t) {
    if (unlikely(t->condvar_waiter.g))
        futex_withdraw(&t->condvar_waiter);
    t->condvar_waiter.g = NULL;
}

static bool rouse_waiters(struct futex_waiter *first, void *unused) {
    (void)unused;
    struct link *ring = first->address % 2 ? &first->link : NULL;
    for (struct link *link = ring; link; link = ring_after(&ring, link))
        g_wake(container_of(link, struct futex_waiter, link)->g);
    return false;
}

void condvar_end_direct_waits(void) {
    if (atomic_exchange(&condvar_waits_are_direct, false))
        futex_visit_all(rouse_waiters, NULL);
}

long call_condvar_end(struct thread *t) {
    (void)t;
    condvar_end_direct_waits();
    return 0;
}

void condvar_expect_cancellation(void) {
    if (!atomic_exchange(&cancellation_expected, true))
        futex_visit_all(rouse_waiters, NULL);
}
