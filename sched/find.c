// The search for a G to run, and the sleep in epoll when there is none.
#include "sched/find.h"

#include "sched/domain.h"
#include "sched/lend.h"
#include "sched/poller.h"
#include "sched/runq.h"
#include "sched/steal.h"

enum {
    GLOBAL_TURN = 61, // a prime, so as not to fall into step with the program
    STEAL_PASSES = 4,
    PREFETCH_GROUP = 8,
    LINGER_TICKS = 32000, // about 12 microseconds: what a sleep and a wake cost together
};

// Two Gs that keep a P busy must not starve the global queue. Its two halves take turns.
static struct g *take_global_turn(struct m *m, struct domain *domain, uint32_t tick) {
    bool odd = tick / GLOBAL_TURN % 2;
    struct g *g = global_get(domain, odd ? &domain->woken : &domain->preempted, NULL);
    if (!g)
        g = global_get(domain, odd ? &domain->preempted : &domain->woken, NULL);
    if (g)
        count(m, WEFT_COUNT_GLOBAL_TURNS);
    return g;
}

static struct g *take_woken(struct domain *domain, struct p *p) {
    struct g *g = runq_get(p);
    return g ? g : global_get(domain, &domain->woken, p);
}

// At most half the busy Ps' worth of Ms spin, so that a little work does not burn many cores.
static bool start_spinning(struct m *m, struct domain *domain) {
    int busy = (int)domain->pub.p_count - load_relaxed(&domain->polling) - load_relaxed(&domain->free);
    if (!m->spinning && 2 * load_relaxed(&domain->spinning) < busy) {
        m->spinning = true;
        domain->spinning++;
    }
    return m->spinning;
}

// Returns whether it was. The caller must then look for work again, or wake another M.
static bool stop_spinning(struct m *m, struct domain *domain) {
    if (!m->spinning)
        return false;
    m->spinning = false;
    domain->spinning--;
    return true;
}

// Spares a G that starts or wakes many others a kernel wake for each.
static void linger(struct m *m, struct domain *domain, const struct p *p) {
    m->expects_more = false;
    if (!start_spinning(m, domain))
        return;
    for (uint64_t start = cpu_ticks(); cpu_ticks() - start < LINGER_TICKS; cpu_relax())
        if (steal_is_possible(domain, p) || load_relaxed(&domain->pub.queued))
            return;
}

// Work that an M has to leave its own P for: the network first, then other Ps, then the hogs.
static struct g *take_distant(struct m *m, struct domain *domain, struct p *p) {
    if (m->expects_more)
        linger(m, domain, p);
    bool stealable = steal_is_possible(domain, p);
    if (!stealable && !load_relaxed(&domain->preempted.length))
        return NULL; // the wait that follows polls anyway
    struct g *g = NULL;
    if (!load_relaxed(&domain->polling) && poller_is_used(domain)) {
        sched_poll(m);
        g = runq_get(p);
    }
    if (!g && stealable && start_spinning(m, domain))
        g = steal_work(m, STEAL_PASSES);
    return g ? g : global_get(domain, &domain->preempted, NULL);
}

static void wait_for_work(struct m *m, struct domain *domain, struct p *p) {
    struct poll_batch batch;
    batch.length = 0;
    store_relaxed(&p->pub.state, WEFT_P_POLLING);
    domain->polling++;
    bool spun = stop_spinning(m, domain);
    // Those two updates pair with the fence in sched_wake_p. Work is safe to leave to another spinner.
    bool idle = !domain->pub.queued && (domain->spinning || !steal_is_possible(domain, p));
    if (idle)
        poller_wait(m, sched_time_to_next_timer(p), &batch);
    domain->polling--;
    store_relaxed(&p->pub.state, WEFT_P_RUNNING);
    domain_rouse_monitor(domain);
    lend_recall_if_needed(domain);
    store_relaxed(&p->now, clock_now());
    m->spinning = poller_dispatch(&batch); // the waker counted us already
    if (spun && !idle) {                   // wakers have relied on us, so we still owe them a successor
        m->spinning = true;
        domain->spinning++;
    }
}

static struct g *search(struct m *m, struct domain *domain, struct p *p) {
    for (;;) {
        sched_run_own_timers(p);
        struct g *g = take_woken(domain, p);
        if (!g)
            g = take_distant(m, domain, p);
        if (g)
            return g;
        if (unlikely(load_relaxed(&m->interrupted))) {
            program_serve_m(m);
            continue;
        }
        if (domain->ending)
            return NULL;
        wait_for_work(m, domain, p);
        if ((g = runq_get(p)))
            return g;
    }
}

// Among thousands of Gs each is out of the cache and the TLB when its turn comes. Misses overlap only if they
// are made together, so this fetches for a group at a time: its records, and one group later what they name.
static void prefetch_followers(const struct p *p) {
    const struct g *g = NULL;
    for (uint32_t i = PREFETCH_GROUP; i < 2 * PREFETCH_GROUP && (g = runq_peek(p, i)); i++)
        for (size_t at = 0; at < program_g_size; at += CACHE_LINE)
            __builtin_prefetch((const char *)g + at, 1);
    for (uint32_t i = 0; i < PREFETCH_GROUP && (g = runq_peek(p, i)); i++)
        program_prefetch(g);
}

APART struct g *find_runnable(struct m *m) {
    struct domain *domain = m->pub.domain;
    struct p *p = m->pub.p;
    uint32_t tick = load_relaxed(&p->tick) + 1;
    struct g *g = tick % GLOBAL_TURN == 0 ? take_global_turn(m, domain, tick) : NULL;
    if (!g)
        g = runq_get(p);
    bool searched = !g;
    if (searched)
        g = search(m, domain, p);
    store_relaxed(&p->tick, tick);
    if (searched || tick % PREFETCH_GROUP == 0)
        prefetch_followers(p);
    // The last spinner to find work starts another if there is more, and so do those who found several Gs.
    if (stop_spinning(m, domain) ? domain->pub.queued || steal_is_possible(domain, NULL)
                                 : searched && runq_length(p))
        sched_wake_p(domain);
    return g;
}
