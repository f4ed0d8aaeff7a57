// The runtime's half of direct waits. direct.c has the program's half.
#include "shim/condvar.h"

#include "sched/runq.h"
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
static APART long await(struct thread *t, bool cancellable) {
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
    if (likely(direct && !call_is_overdue(t)))
        return call_park(t, WEFT_WAIT_CONDVAR, load_relaxed(&waiter->address) - 1);
    return futex_withdraw(waiter) && direct ? -ETIMEDOUT : 0;
}

// A signalled waiter that will run next here would only take the mutex again, so it may have it as it is. Not
// if others wait for the mutex: two threads could then keep it from them for ever.
static struct thread *find_heir(const struct m *m, const pthread_mutex_t *mutex) {
    struct g *g = m->pub.p ? runq_own_next(m->pub.p) : NULL;
    struct thread *heir = thread_of(g);
    bool fit = g && g->in_call && g->pub.call == CALL_CONDVAR_WAIT && heir->condvar_mutex == mutex &&
               load_acquire(&heir->condvar_waiter.woken) && !load_relaxed(&g->attention);
    return fit && !mutex_is_contended(mutex) ? heir : NULL;
}

static bool waits_are_simple(void) {
    return !load_relaxed(&cancellation_expected) && load_relaxed(&condvar_waits_are_direct);
}

// For a thread that has begun to park.
static long hand_over(struct m *m, struct thread *t, struct thread *heir, uintptr_t key) {
    struct futex_bucket *bucket = futex_lock_to_park(key, &t->g);
    futex_enqueue_locked(&t->condvar_waiter, key);
    t->condvar_mutex->__data.__owner = load_relaxed(&heir->g.pub.id);
    call_finish(heir, CONDVAR_HAS_MUTEX);
    if (unlikely(!waits_are_simple()))
        g_wake(&t->g); // it has to look again
    sched_end_park_unlock(m, &t->g, &bucket->lock);
    return CALL_SWITCHED;
}

// Otherwise the mutex goes back first, as another P may be spinning for it.
static APART void release(struct thread *t, uintptr_t key) {
    struct futex_bucket *bucket = futex_lock(key);
    futex_enqueue_locked(&t->condvar_waiter, key);
    futex_unlock(bucket);
    if (mutex_release(t->condvar_mutex))
        futex_wake_private((uintptr_t)t->condvar_mutex, 1);
}

static long begin(struct thread *t, const struct condvar_wait *wait, bool cancellable) {
    struct m *m = m_self();
    uintptr_t key = condvar_key(wait->condvar);
    t->condvar_mutex = wait->mutex;
    t->condvar_waiter.g = &t->g;
    t->condvar_waiter.bits = FUTEX_BITSET_MATCH_ANY;
    store_relaxed(&t->condvar_waiter.woken, false);
    struct thread *heir = waits_are_simple() ? find_heir(m, wait->mutex) : NULL;
    if (likely(heir && !call_is_overdue(t) && !signal_is_due(t) &&
               call_begin_park(t, WEFT_WAIT_CONDVAR, key - 1)))
        return hand_over(m, t, heir, key);
    release(t, key);
    return await(t, cancellable);
}

FLAT long call_condvar_wait(struct thread *t) {
    const struct condvar_wait *wait = (const struct condvar_wait *)call_arg(t, 0);
    if (!t->waiting)
        call_wait_until(t, wait->deadline, wait->realtime);
    return t->condvar_waiter.g ? await(t, call_arg(t, 1)) : begin(t, wait, call_arg(t, 1));
}

FLAT long condvar_wake(uintptr_t key, long limit) {
    struct futex_bucket *bucket = futex_lock(key);
    long woken = futex_wake_locked(key, limit, FUTEX_BITSET_MATCH_ANY);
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
        futex_nudge_locked(container_of(link, struct futex_waiter, link));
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
