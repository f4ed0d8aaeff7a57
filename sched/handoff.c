// Passing Ps between Ms (test/model/handoff.pml).
//
// An M's `call_state` is a sequence number over two flags. The M advances it by exchange, and the monitor
// sets RETAKEN by compare-and-swap, so exactly one of them decides who has the P:
//
//   running --enter--> IN_CALL --leave--> running, next number
//      |                  |
//      | kick unanswered  | blocked
//      v                  v
//   RETAKEN          IN_CALL|RETAKEN      the M learns of it in its handler, or when it leaves
#include "sched/handoff.h"

#include "sched/domain.h"
#include "sched/m.h"
#include "sched/observe.h"
#include "sched/runq.h"

enum { IN_CALL = 1, RETAKEN = 2, FLAGS = IN_CALL | RETAKEN };

void p_attach(struct m *m, struct p *p) {
    m->pub.p = p;
    store_relaxed(&p->pub.m, m);
    store_relaxed(&p->tick, load_relaxed(&p->tick) + 1);
    store_release(&p->pub.state, WEFT_P_RUNNING);
    m_set_role(m, WEFT_M_WORKING);
}

struct p *p_take_free(struct domain *domain) {
    if (!load_relaxed(&domain->free))
        return NULL;
    lock_acquire(&domain->lock);
    struct p *p = domain->free_ps;
    if (p) {
        domain->free_ps = p->next_free;
        domain->free--;
    }
    lock_release(&domain->lock);
    if (p)
        domain_rouse_monitor(domain);
    return p;
}

void p_put_free(struct domain *domain, struct p *p) {
    lock_acquire(&domain->lock);
    store_relaxed(&p->pub.m, NULL);
    store_relaxed(&p->pub.state, WEFT_P_FREE);
    p->next_free = domain->free_ps;
    domain->free_ps = p;
    domain->free++;
    lock_release(&domain->lock);
}

static bool needs_m(const struct domain *domain, const struct p *p) {
    return runq_has_work(p) || load_relaxed(&domain->pub.queued) || load_relaxed(&p->timers.next) != NEVER ||
           !load_relaxed(&domain->polling);
}

static bool pass_on(struct domain *domain, struct p *p) {
    store_relaxed(&p->pub.m, NULL);
    if (needs_m(domain, p))
        return m_start_for_p(domain, p, false);
    p_put_free(domain, p);
    if (domain->pub.queued) // by a waker that saw no idle P
        sched_wake_p(domain);
    return true;
}

bool p_hand_off(struct domain *domain, struct p *p) {
    if (pass_on(domain, p))
        return true;
    runq_offer_next(p);
    p_put_free(domain, p);
    domain_rouse_monitor(domain); // which keeps trying
    return false;
}

void handoff_count(struct m *m, struct g *g, struct p *p, long call) {
    count(m, WEFT_COUNT_HANDOFFS);
    if (call >= 0 && call < WEFT_CALLS)
        atomic_fetch_add_explicit(&weft_root.handoffs[call], 1, memory_order_relaxed);
    if (g)
        observe(m, p, WEFT_EVENT_HANDOFF, g, (int)call);
}

void handoff_now(struct m *m, long call) {
    struct p *p = m->pub.p;
    if (!p)
        return;
    handoff_count(m, m->pub.g, p, call);
    m->pub.p = NULL;
    m_set_role(m, WEFT_M_OWNED);
    p_hand_off(m->pub.domain, p);
}

bool handoff_try(struct m *m, long call) {
    struct p *p = m->pub.p;
    if (!p)
        return true;
    m->pub.p = NULL;

    if (!pass_on(m->pub.domain, p)) {
        p_attach(m, p);
        return false;
    }
    m_set_role(m, WEFT_M_BLOCKED);
    handoff_count(m, m->pub.g, p, call);
    return true;
}

// Returns the flags that were set.
static unsigned advance(struct m *m, unsigned flags) {
    return atomic_exchange(&m->call_state, (load_relaxed(&m->call_state) | FLAGS) + 1 + flags) & FLAGS;
}

void handoff_enter(struct m *m) {
    struct g *g = m->pub.g;
    struct p *p = m->pub.p;
    if (p) {
        g->pub.since = load_relaxed(&p->now);
        if (unlikely(load_relaxed(&p->pub.runnext)))
            sched_offer(m);
    } else {
        g->pub.since = clock_now();
    }
    store_relaxed(&g->pub.state, WEFT_G_IN_KERNEL);
    advance(m, IN_CALL);
    while (unlikely(m->kicked)) // any system call lets the signal in
        sys(SYS_sched_yield);
}

static void lose_p(struct m *m) {
    m->pub.p = NULL;
    atomic_fetch_or(&m->pub.g->attention, ATTEND_PLACE);
}

void handoff_leave(struct m *m) {
    struct g *g = m->pub.g;
    bool retaken = advance(m, 0) & RETAKEN;
    store_relaxed(&g->pub.state, WEFT_G_RUNNING);
    if (likely(!retaken && m->pub.p) || m->owned)
        return;
    lose_p(m);
    stall_wake_first(g->domain);
}

bool handoff_is_in_call(const struct m *m) {
    return m->call_state & IN_CALL;
}

bool handoff_retake(struct m *m, uint64_t seen) {
    return !(seen & RETAKEN) && atomic_compare_exchange_strong(&m->call_state, &seen, seen | RETAKEN);
}

void handoff_answer(struct m *m) {
    if (!handoff_is_in_call(m) && advance(m, 0) & RETAKEN)
        lose_p(m);
}

void stall_join(struct stall *stall, struct g *g) {
    stall->g = g;
    stall->domain = g->domain;
    lock_acquire(&g->domain->lock);
    ring_append(&g->domain->stalled, &stall->link);
    lock_release(&g->domain->lock);
}

APART bool stall_is_waiting(const struct stall *stall) {
    lock_acquire(&stall->domain->lock);
    bool waiting = link_is_listed(&stall->link);
    lock_release(&stall->domain->lock);
    return waiting;
}

APART void stall_leave(struct stall *stall) {
    if (likely(!stall->domain))
        return;
    lock_acquire(&stall->domain->lock);
    if (link_is_listed(&stall->link))
        ring_remove(&stall->domain->stalled, &stall->link);
    lock_release(&stall->domain->lock);
    stall->domain = NULL;
}

APART void stall_wake_first(struct domain *domain) {
    if (!domain->stalled)
        return;
    lock_acquire(&domain->lock);
    struct g *g = domain->stalled ? container_of(domain->stalled, struct stall, link)->g : NULL;
    if (g)
        ring_remove(&domain->stalled, domain->stalled);
    lock_release(&domain->lock);
    if (g)
        g_wake(g);
}
