// Putting Gs on Ms and taking them off.
#include "sched/schedule.h"
#include "sched/domain.h"
#include "sched/find.h"
#include "sched/g.h"
#include "sched/handoff.h"
#include "sched/m.h"
#include "sched/observe.h"
#include "sched/poller.h"
#include "sched/runq.h"
#include "sched/steal.h"

// A busy P reads the clock for its timers only this often. The monitor covers Gs that run long.
enum { SWITCHES_PER_TIMER_CHECK = 32 };

// Measured with MariaDB: fewer cost throughput, and more lengthen the tail.
enum { EXCHANGES_PER_TURN = 8 };

struct g *sched_mount(struct m *m, struct g *g) {
    observe(m, m->pub.p, WEFT_EVENT_RUN, g, 0);
    store_relaxed(&m->pub.g, g);
    store_relaxed(&g->pub.m, m);
    store_relaxed(&g->pub.state, WEFT_G_RUNNING);
    context_restore(m, g);
    timer_cancel(&g->timer);
    count(m, WEFT_COUNT_SWITCHES);
    if (unlikely(g->ready_at)) {
        m->pub.counters[WEFT_COUNT_DELAY_NS] += (uint64_t)(clock_now() - g->ready_at);
        count(m, WEFT_COUNT_DELAY_SAMPLES);
        g->ready_at = 0;
    }
    return g;
}

static void detach(struct m *m, struct g *g, enum weft_event_kind why, enum weft_g_state state) {
    observe(m, m->pub.p, why, g, g->pub.reason);
    store_relaxed(&g->pub.m, NULL);
    store_relaxed(&g->pub.state, state);
    store_relaxed(&m->pub.g, NULL);
}

bool sched_unmount(struct m *m, struct g *g, enum weft_event_kind why) {
    if (unlikely(!context_save(m, g, g)))
        return false;
    context_vacate(m, g);
    detach(m, g, why, why == WEFT_EVENT_PARK ? WEFT_G_PARKED : WEFT_G_RUNNABLE);
    return true;
}

static struct g *next_for_p(struct m *m, struct p *p) {
    uint32_t switches = load_relaxed(&p->switches) + 1;
    store_relaxed(&p->switches, switches);
    p->woke_at = p->exchanges = 0;
    if (unlikely(switches % SWITCHES_PER_TIMER_CHECK == 0) && load_relaxed(&p->timers.next) != NEVER &&
        sched_run_timers(p, clock_now()))
        sched_wake_p(m->pub.domain);
    struct g *g = likely(!m->spinning) ? runq_take_next(p) : NULL;
    if (g)
        return g;
    if ((g = runq_take_next(p)))
        runq_put(m->pub.domain, p, g);
    return find_runnable(m);
}

static APART struct g *next_without_p(struct m *m) {
    m->owned = false;
    for (;;) {
        struct g *g = atomic_exchange(&m->guest, NULL);
        if (g) {
            m_set_role(m, WEFT_M_OWNED);
            atomic_fetch_or(&g->attention, ATTEND_PLACE);
            return g;
        }
        struct domain *domain = m->pub.domain;
        struct p *p = m->leader || !domain->pub.queued ? NULL : p_take_free(domain);
        if (p)
            p_attach(m, p);
        else
            m_rest(m);
        if (m->pub.p)
            return next_for_p(m, m->pub.p);
    }
}

struct g *sched_next(struct m *m) {
    struct g *g = likely(m->pub.p) ? next_for_p(m, m->pub.p) : next_without_p(m);
    if (unlikely(!g))
        m_exit(m, 0);
    return sched_mount(m, g);
}

APART struct g *sched_requeue(struct m *m, struct g *g) {
    struct domain *domain = g->domain;
    if (!sched_unmount(m, g, WEFT_EVENT_YIELD))
        return g;
    domain->refs++;
    global_put(domain, &domain->woken, g);
    sched_wake_p(domain);
    domain->refs--;
    return sched_next(m);
}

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
    if (why == WEFT_EVENT_PREEMPT && load_relaxed(&p->timers.next) != NEVER)
        sched_run_timers(p, clock_now());
    if (runq_length(p) + load_relaxed(&domain->pub.queued) > 1)
        sched_wake_p(domain);
    return sched_next(m);
}

struct g *sched_preempt(struct m *m, struct g *g) {
    struct p *p = m->pub.p;
    if (!p)
        return g;
    if (load_relaxed(&p->preempt_tick) != load_relaxed(&p->tick)) {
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

// What a yielding G awaits may be anywhere, and while it keeps coming back its P never has to search.
static bool gather_others(struct m *m, struct domain *domain, struct p *p) {
    if (runq_has_work(p) && load_relaxed(&p->switches) % SWITCHES_PER_TIMER_CHECK)
        return true;
    if (load_relaxed(&p->timers.next) != NEVER)
        sched_run_timers(p, clock_now());
    if (!load_relaxed(&domain->polling) && poller_is_used(domain))
        sched_poll(m);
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
    if (!p || ++p->exchanges % EXCHANGES_PER_TURN || load_relaxed(&g->pins) ||
        !gather_others(m, g->domain, p))
        return false;
    step_aside(m, g, WEFT_EVENT_YIELD);
    return true;
}

struct g *sched_move_to_leader(struct m *m, struct g *g) {
    if (!sched_unmount(m, g, WEFT_EVENT_YIELD))
        return g;
    m_leader()->guest = g;
    m_kick(m_leader(), true);
    return sched_next(m);
}

struct g *sched_place(struct m *m, struct g *g) {
    struct domain *domain = g->domain;
    if (domain != m->pub.domain)
        return sched_requeue(m, g);
    if (g->bonds || !domain->shared) {
        if (g_is_main(g) && !m->leader)
            return sched_move_to_leader(m, g);
        handoff_now(m, -1);
        m->owned = true;
        m->pub.cause = g->bonds ? g->bound_for : domain->pub.cause;
        m_set_role(m, WEFT_M_OWNED);
        return g;
    }
    if (m->owned)
        observe_charge(m, g); // no monitor samples an owned M
    m->owned = false;
    if (m->pub.p)
        return g;
    struct p *p = m->leader ? NULL : p_take_free(domain);
    if (p) {
        p_attach(m, p);
        observe(m, p, WEFT_EVENT_RUN, g, 0);
        return g;
    }
    if (!g->pins)
        return sched_requeue(m, g);
    m->pub.cause = WEFT_CAUSE_SHARED_LOCK;
    m_set_role(m, WEFT_M_OWNED);
    return g;
}

struct g *sched_exit(struct m *m, struct g *g, int status) {
    // The kernel releases what is tied to the M's identity only when the M ends too.
    bool takes_m = m->owned || m->leader || g->pins || g->bonds;
    struct domain *domain = g->domain;
    context_vacate(m, NULL);
    detach(m, g, WEFT_EVENT_EXIT, WEFT_G_DEAD);
    count(m, WEFT_COUNT_EXITED);
    g_free(m, g);
    if (takes_m)
        handoff_now(m, -1);
    domain_leave(domain, status);
    if (takes_m)
        m_exit(m, status);
    return sched_next(m);
}
