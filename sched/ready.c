// Queueing a runnable G, and deciding whether another M should hear of it.
#include "sched/domain.h"
#include "sched/handoff.h"
#include "sched/m.h"
#include "sched/observe.h"
#include "sched/poller.h"
#include "sched/runq.h"

enum {
    // A G is prompt if it parks within this many CPU ticks of waking another, about 8 microseconds: roughly
    // what it takes a sleeping M to get there.
    PROMPT_TICKS = 20000,
    PROMPT_PENALTY = -6, // where a G starts again once it has lingered
    // One wake in so many is still timed. A prime, so as not to follow the program's cycles.
    PROMPT_SAMPLING = 31,
    DELAY_SAMPLING = 256,
};

// NOLINTNEXTLINE(misc-no-recursion): a tail call
APART void sched_wake_p(struct domain *domain) {
    atomic_thread_fence(memory_order_seq_cst); // pairs with the one in stop_spinning
    int none = 0;
    if (load_relaxed(&domain->spinning) || !(load_relaxed(&domain->polling) || load_relaxed(&domain->free)) ||
        !atomic_compare_exchange_strong(&domain->spinning, &none, 1))
        return;
    if (domain->polling) {
        count(m_self(), WEFT_COUNT_WAKEUPS);
        poller_signal(domain);
        return;
    }
    struct p *p = p_take_free(domain);
    if (p && m_start_for_p(domain, p, true))
        return;
    if (p)
        p_put_free(domain, p);
    domain->spinning--;
    // A waker may have relied on our count, and a P may have gone idle since. Failing that, the monitor
    // finds the work.
    if (domain->polling)
        sched_wake_p(domain);
    else
        domain_rouse_monitor(domain);
}

APART void sched_offer(struct m *m) {
    runq_offer_next(m->pub.p);
    if (load_relaxed(&m->pub.domain->pub.p_count) > 1)
        sched_wake_p(m->pub.domain);
}

static APART void ready_from_outside(struct g *g) {
    struct domain *domain = g->domain;
    domain->refs++; // the G may run, and end the domain, before we are done
    global_put(domain, &domain->woken, g);
    sched_wake_p(domain);
    domain->refs--;
}

// Most wakers park at once, and then the woken G is best run right here, with no kernel wake. Some go on
// computing, and then it should run elsewhere without delay. A G's own history says which. When that
// misleads, the monitor kicks the M, which then makes the offer.
static void ready_next(struct m *m, struct p *p, struct g *g) {
    struct g *waker = m->pub.g;
    struct g *displaced = runq_take_next(p);
    store_release(&p->pub.runnext, g);
    if (displaced)
        runq_put(g->domain, p, displaced);
    bool prompt = load_relaxed(&waker->promptness) >= PROMPT_STREAK;
    if (displaced || !prompt)
        sched_offer(m);
    if (!p->woke_at && (!prompt || p->wakes % PROMPT_SAMPLING == 0))
        p->woke_at = cpu_ticks();
}

void sched_note_lingering(struct g *g) {
    store_relaxed(&g->promptness, PROMPT_PENALTY);
}

void sched_judge_promptness(struct p *p, struct g *g) {
    if (cpu_ticks() - p->woke_at > PROMPT_TICKS)
        sched_note_lingering(g);
    else if (load_relaxed(&g->promptness) < PROMPT_STREAK)
        store_relaxed(&g->promptness, load_relaxed(&g->promptness) + 1);
}

void sched_ready(struct m *m, struct g *g) {
    struct p *p = m->pub.p;
    struct g *waker = m->pub.g;
    store_relaxed(&g->pub.state, WEFT_G_RUNNABLE);
    observe(m, p, WEFT_EVENT_WAKE, g, waker ? waker->pub.id : 0);
    if (unlikely(!p || g->domain != m->pub.domain)) {
        ready_from_outside(g);
        return;
    }
    if (++p->wakes % DELAY_SAMPLING == 1)
        g->ready_at = clock_now();
    if (waker && likely(!settings.chaos || m_random(m) % 2)) {
        ready_next(m, p, g);
        return;
    }
    runq_put(g->domain, p, g);
    if (waker) // otherwise the M is between Gs, and looks at its queue next
        sched_offer(m);
}

APART bool sched_run_timers(struct p *p, int64_t now) {
    bool any = false;
    store_relaxed(&p->now, now);
    for (struct timer *timer; (timer = timers_take_due(&p->timers, now)); any = true)
        g_rouse(container_of(timer, struct g, timer));
    return any;
}

void sched_poll(struct m *m) {
    struct domain *domain = m->pub.domain;
    struct poll_batch batch;
    poller_wait(m, 0, &batch);
    if (poller_dispatch(&batch)) { // that was meant for an idle M: send for one again
        domain->spinning--;
        sched_wake_p(domain);
    }
}
