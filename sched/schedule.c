// Putting Gs on Ms and taking them off.
#include "sched/schedule.h"
#include "sched/domain.h"
#include "sched/find.h"
#include "sched/g.h"
#include "sched/handoff.h"
#include "sched/m.h"
#include "sched/observe.h"
#include "sched/runq.h"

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
    if (unlikely(switches % SWITCHES_PER_TIMER_CHECK == 0) && sched_run_own_timers(p))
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

// The kernel releases what is tied to the M's identity only when the M ends too.
static bool takes_m_along(const struct m *m, const struct g *g) {
    return m->owned || m->leader || g->pins || g->bonds;
}

void sched_begin_exit(struct m *m, struct g *g, int status) {
    if (takes_m_along(m, g))
        handoff_now(m, -1);
    if (likely(m->pub.p && status == 0 && g->domain == m->pub.domain))
        m->pub.p->vacancies++;
    else
        domain_leave(g->domain, status);
}

struct g *sched_end_exit(struct m *m, struct g *g, int status) {
    bool takes_m = takes_m_along(m, g);
    context_vacate(m, NULL);
    detach(m, g, WEFT_EVENT_EXIT, WEFT_G_DEAD);
    count(m, WEFT_COUNT_EXITED);
    g_free(m, g);
    if (takes_m)
        m_exit(m, status);
    return sched_next(m);
}
