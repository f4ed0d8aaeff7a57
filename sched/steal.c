// Work stealing.
#include "sched/steal.h"

#include "sched/runq.h"

// About two microseconds. A G that wakes another and parks within them keeps that one on its P, and warm.
enum { RUNNEXT_GRACE_TICKS = 5000 };

bool steal_is_possible(const struct domain *domain, const struct p *thief) {
    for (uint32_t id = 0; id < load_relaxed(&domain->pub.p_count); id++) {
        const struct p *p = domain_p(domain, id);
        if (p != thief && (runq_length(p) || runq_offers_next(p)))
            return true;
    }
    return false;
}

static struct g *steal_next(struct p *victim) {
    if (!runq_offers_next(victim))
        return NULL;
    uint32_t switches = load_relaxed(&victim->switches);
    for (uint64_t start = cpu_ticks(); cpu_ticks() - start < RUNNEXT_GRACE_TICKS;)
        cpu_relax();
    return load_relaxed(&victim->switches) == switches ? runq_steal_next(victim) : NULL;
}

struct g *steal_work(struct m *m, int passes) {
    // Primes above WEFT_MAX_PROCS, and so coprime to any number of Ps: each stride visits them all.
    static const uint16_t strides[] = {1031, 1033, 1039, 1049, 1051, 1061, 1063, 1069};
    struct domain *domain = m->pub.domain;
    uint32_t total = load_relaxed(&domain->pub.p_count);
    while (passes-- > 0) {
        uint32_t id = m_random(m) % total;
        uint32_t stride = strides[m_random(m) % COUNT_OF(strides)];
        for (uint32_t i = 0; i < total; i++, id = (id + stride) % total) {
            struct p *victim = domain_p(domain, id);
            if (victim == m->pub.p)
                continue;
            struct g *g = runq_steal(m->pub.p, victim);
            if (!g && passes == 0 && (g = steal_next(victim)))
                m->expects_more = true;
            if (g) {
                count(m, WEFT_COUNT_STEALS);
                return g;
            }
        }
    }
    return NULL;
}
