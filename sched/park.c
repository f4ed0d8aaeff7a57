// Parking and waking: the one way a G waits (test/model/park.pml).
//
// A G's `park` word is a token that a wake leaves for the next park:
//
//   AWAKE     running or queued
//   NOTIFIED  the same, and woken since: its next park returns at once
//   PARKED    off every M; the waker that changes this must queue it
//   SLEEPING  its M sleeps on this word; the waker that changes this must wake the M
//
// A waiter first lists itself wherever wakers will look, and then parks. Every change is a locked
// instruction, so whatever a waker wrote before its wake, the G sees when it tries its call again.
//
// A waiter and a waker that both hold their queue's lock need none of that. The G's `guard` word names that
// lock from just before the G takes it, and GUARDED in its low bit says that the G is parked: whoever clears
// the bit, under the lock, must queue it. `park` stays AWAKE meanwhile. Timers and signals, which do not have
// the lock, leave the token and then read `guard`, while the G takes the lock and then looks for a token. So
// one of them sees the other (test/model/guard.pml).
#include "sched/handoff.h"
#include "sched/m.h"
#include "sched/observe.h"
#include "sched/runq.h"
#include "sched/schedule.h"

enum { AWAKE, NOTIFIED, PARKED, SLEEPING };
enum { GUARDED = 1 };

static bool commit(struct g *g, unsigned state) {
    unsigned awake = AWAKE;
    if (likely(atomic_compare_exchange_strong(&g->park, &awake, state)))
        return true;
    atomic_exchange(&g->park, AWAKE);
    return false;
}

APART void g_wake(struct g *g) {
    unsigned old = PARKED;
    while (!atomic_compare_exchange_strong(&g->park, &old, old >= PARKED ? AWAKE : NOTIFIED))
        continue;
    if (likely(old == PARKED))
        sched_ready(m_self(), g);
    else if (old == SLEEPING)
        m_wake_sleeper(&g->park);
}

void g_take_guard(struct g *g, struct lock *guard) {
    store_relaxed(&g->guard, (uintptr_t)guard);
    cpu_fence_beside_atomic();
    lock_acquire(guard);
    cpu_fence_beside_atomic();
}

// Returns whether the G was parked under this lock. If so it is now the caller's to queue.
static bool claim_locked(struct g *g, struct lock *guard) {
    if (load_relaxed(&g->guard) != (uintptr_t)guard + GUARDED)
        return false;
    store_relaxed(&g->guard, 0);
    return true;
}

void g_wake_locked(struct g *g, struct lock *guard) {
    if (likely(claim_locked(g, guard)))
        sched_ready(m_self(), g);
    else
        g_wake(g);
}

void g_unguard_locked(struct g *g, struct lock *guard) {
    if (claim_locked(g, guard) && !commit(g, PARKED))
        sched_ready(m_self(), g);
}

void g_rouse(struct g *g) {
    g_wake(g);
    struct lock *guard = (struct lock *)(g->guard & ~(uintptr_t)GUARDED);
    if (!guard)
        return;
    lock_acquire(guard);
    bool claimed = claim_locked(g, guard);
    lock_release(guard);
    if (claimed)
        sched_ready(m_self(), g);
}

void g_alert(struct g *g, enum attention why, bool interrupt_call) {
    atomic_fetch_or(&g->attention, why);
    if (g == m_self()->pub.g)
        return;
    // A G that is just being mounted can miss both the word and the kick. The monitor kicks it again.
    struct m *m = g->pub.m;
    if (m && load_relaxed(&g->park) != SLEEPING)
        m_kick(m, interrupt_call);
    g_rouse(g);
}

static APART struct g *sleep_on_m(struct m *m, struct g *g) {
    handoff_now(m, g->pub.call);
    g->pub.since = clock_now();
    store_relaxed(&g->pub.state, WEFT_G_PARKED);
    if (commit(g, SLEEPING)) {
        m_sleep(m, &g->park, SLEEPING, g->deadline, load_relaxed(&g->realtime));
        atomic_exchange(&g->park, AWAKE);
    }
    store_relaxed(&g->pub.state, WEFT_G_RUNNING);
    if (!m->owned)
        atomic_fetch_or(&g->attention, ATTEND_PLACE);
    return g;
}

static APART int64_t monotonic_deadline(const struct g *g) {
    if (!load_relaxed(&g->realtime))
        return g->deadline;
    // The coarse clocks are as far apart as the exact ones. A tick between these reads only wakes the G
    // early.
    int64_t now = clock_read(CLOCK_MONOTONIC_COARSE);
    return time_add(now, g->deadline - clock_read(CLOCK_REALTIME_COARSE));
}

static bool stays_on_m(const struct m *m, const struct g *g) {
    return m->owned || load_relaxed(&g->pins);
}

bool sched_begin_park(struct m *m, struct g *g) {
    struct p *p = m->pub.p;
    if (unlikely(stays_on_m(m, g) || !p))
        return false;
    if (unlikely(p->woke_at))
        sched_judge_promptness(p, g);
    g->pub.since = load_relaxed(&p->now);
    store_relaxed(&g->hog, false);
    if (unlikely(!sched_unmount(m, g, WEFT_EVENT_PARK)))
        return false;
    if (g->deadline != NEVER)
        timer_arm(&p->timers, &g->timer, monotonic_deadline(g));
    const struct g *next = runq_own_next(p);
    if (likely(next)) // a locked instruction follows, and partly hides in the time that this takes
        context_load_tls(m, next);
    return true;
}

static APART struct g *end_park(struct m *m, struct g *g) {
    return commit(g, PARKED) ? sched_next(m) : sched_mount(m, g);
}

struct g *sched_end_park_unlock(struct m *m, struct g *g, struct lock *guard) {
    bool parks = load_relaxed(&g->park) == AWAKE;
    store_relaxed(&g->guard, parks ? (uintptr_t)guard + GUARDED : 0);
    lock_release(guard);
    return likely(parks) ? sched_next(m) : end_park(m, g);
}

APART struct g *sched_park(struct m *m, struct g *g) {
    if (likely(sched_begin_park(m, g)))
        return end_park(m, g);
    if (!m->pub.p && !stays_on_m(m, g))
        return sched_requeue(m, g); // it parks once it has a P for its timer
    return sleep_on_m(m, g);
}
