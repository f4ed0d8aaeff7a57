// Gs that stop while they are still runnable: preempted, yielding, or taking turns.
#include "sched/handoff.h"
#include "sched/poller.h"
#include "sched/runq.h"
#include "sched/schedule.h"
#include "sched/steal.h"

// Measured with MariaDB: fewer cost throughput, and more lengthen the tail.
enum { EXCHANGES_PER_TURN = 16 };

// A preempted G waits until there is nothing else to do. One that yields waits only for what is runnable now:
// on a busy server there is always more to come.
static struct g *step_aside(struct m *m, struct g *g, enum weft_event_kind why) {
    struct domain *domain = g->domain;
    struct p *p = m->pub.p;
    if (!sched_unmount(m, g, why))
        return g;
    struct g *next = runq_take_next(p); // it must not inherit a spent slice
    if (next)
        runq_put(domain, p, next);
    if (why == WEFT_EVENT_PREEMPT && !(settings.chaos && m_random(m) % 2))
        global_put(domain, &domain->preempted, g);
    else if (load_relaxed(&domain->woken.length))
        global_put(domain, &domain->woken, g);
    else
        runq_put(domain, p, g);
    if (why == WEFT_EVENT_PREEMPT)
        sched_run_own_timers(p);
    if (runq_length(p) + load_relaxed(&domain->pub.queued) > 1)
        sched_wake_p(domain);
    return sched_next(m);
}

struct g *sched_preempt(struct m *m, struct g *g) {
    struct p *p = m->pub.p;
    if (!p)
        return g;
    if (!p_slice_is_over(p)) {
        if (load_relaxed(&p->pub.runnext) && load_relaxed(&p->reminded) &&
            atomic_exchange(&p->reminded, false)) {
            sched_note_lingering(g);
            sched_offer(m);
        }
        return g;
    }
    store_relaxed(&p->preempt_tick, load_relaxed(&p->tick) - 1);
    count(m, WEFT_COUNT_PREEMPTIONS);
    if (g->pins) {
        handoff_now(m, -1);
        return g;
    }
    store_relaxed(&g->hog, true);
    return step_aside(m, g, WEFT_EVENT_PREEMPT);
}

static void collect_wakes(struct m *m, struct domain *domain, struct p *p) {
    sched_run_own_timers(p);
    if (!load_relaxed(&domain->polling) && poller_is_used(domain))
        sched_poll(m);
}

// What a yielding G awaits may be anywhere, and while it keeps coming back its P never has to search.
static bool gather_others(struct m *m, struct domain *domain, struct p *p) {
    if (runq_has_work(p) && load_relaxed(&p->switches) % SWITCHES_PER_TIMER_CHECK)
        return true;
    collect_wakes(m, domain, p);
    struct g *other = global_get(domain, &domain->preempted, NULL);
    if (!other && !runq_has_work(p) && steal_is_possible(domain, p))
        other = steal_work(m, 1);
    if (other)
        runq_put(domain, p, other);
    return runq_has_work(p) || load_relaxed(&domain->pub.queued);
}

struct g *sched_yield_m(struct m *m, struct g *g) {
    struct p *p = m->pub.p;
    bool others = p && gather_others(m, g->domain, p);
    // What the G awaits may be on a kernel thread that needs our CPU.
    if (!others || load_relaxed(&p->switches) % SWITCHES_PER_TIMER_CHECK == 0)
        sys(SYS_sched_yield);
    if (others && g->pins)
        handoff_now(m, SYS_sched_yield);
    return others && !g->pins ? step_aside(m, g, WEFT_EVENT_YIELD) : g;
}

bool sched_note_exchange(struct m *m, struct g *g) {
    struct p *p = m->pub.p;
    if (!p || ++p->exchanges % EXCHANGES_PER_TURN || load_relaxed(&g->pins))
        return false;
    collect_wakes(m, g->domain, p);
    if (!runq_has_work(p) && !load_relaxed(&g->domain->woken.length)) // hogs wait for the end of its slice
        return false;
    step_aside(m, g, WEFT_EVENT_YIELD);
    return true;
}
