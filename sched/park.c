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
#include "sched/handoff.h"
#include "sched/m.h"
#include "sched/observe.h"
#include "sched/schedule.h"

enum { AWAKE, NOTIFIED, PARKED, SLEEPING };

static bool commit(struct g *g, unsigned state) {
    unsigned awake = AWAKE;
    if (likely(atomic_compare_exchange_strong(&g->park, &awake, state)))
        return true;
    atomic_exchange(&g->park, AWAKE);
    return false;
}

void g_wake(struct g *g) {
    unsigned old = PARKED;
    while (!atomic_compare_exchange_strong(&g->park, &old, old >= PARKED ? AWAKE : NOTIFIED))
        continue;
    if (likely(old == PARKED))
        sched_ready(m_self(), g);
    else if (old == SLEEPING)
        m_wake_sleeper(&g->park);
}

void g_alert(struct g *g, enum attention why, bool interrupt_call) {
    atomic_fetch_or(&g->attention, why);
    if (g == m_self()->pub.g)
        return;
    // A G that is just being mounted can miss both the word and the kick. The monitor kicks it again.
    struct m *m = g->pub.m;
    if (m && load_relaxed(&g->park) != SLEEPING)
        m_kick(m, interrupt_call);
    g_wake(g);
}

static struct g *sleep_on_m(struct m *m, struct g *g) {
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

static int64_t monotonic_deadline(const struct g *g) {
    if (!load_relaxed(&g->realtime))
        return g->deadline;
    int64_t left = g->deadline - clock_read(CLOCK_REALTIME);
    return time_add(clock_now(), left);
}

struct g *sched_park(struct m *m, struct g *g) {
    struct p *p = m->pub.p;
    if (unlikely(m->owned || load_relaxed(&g->pins)))
        return sleep_on_m(m, g);
    if (unlikely(!p))
        return sched_requeue(m, g); // it parks once it has a P for its timer
    if (p->woke_at)
        sched_judge_promptness(p, g);
    g->pub.since = load_relaxed(&p->now);
    store_relaxed(&g->hog, false);
    if (unlikely(!sched_unmount(m, g, WEFT_EVENT_PARK)))
        return sleep_on_m(m, g);
    if (g->deadline != NEVER)
        timer_arm(&p->timers, &g->timer, monotonic_deadline(g));
    return commit(g, PARKED) ? sched_next(m) : sched_mount(m, g);
}
