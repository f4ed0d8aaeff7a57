// Lending an idle P to a waiting G, and calling it back.
#include "sched/lend.h"

#include "sched/m.h"
#include "sched/runq.h"

// No shorter than the kernel's tick. An earlier timer has to be set in the hardware, which in a virtual
// machine costs as much as the sleep.
#define LONGEST_LOAN (10 * MILLISECOND)

bool lend_is_possible(const struct m *m) {
    const struct domain *domain = m->pub.domain;
    return m->pub.p && domain->polling && !runq_has_work(m->pub.p) && !load_relaxed(&domain->pub.queued);
}

bool lend_for_poll(struct m *m, struct pollfd *entry, int64_t timeout) {
    struct domain *domain = m->pub.domain;
    struct p *p = m->pub.p;
    int64_t wait = time_min(sched_time_to_next_timer(p), time_min(timeout, LONGEST_LOAN));
    struct timespec limit = time_to_spec(wait);
    store_relaxed(&p->lent, true);
    domain->lent++;
    bool ready = wait > 0 && lend_is_possible(m) &&
                 sys_interruptible(&m->interrupted, SYS_ppoll, (long[6]){(long)entry, 1, (long)&limit}) > 0;
    store_relaxed(&p->lent, false);
    domain->lent--;
    lend_recall_if_needed(domain); // this P may be too busy to poll
    return ready;
}

void lend_recall(struct domain *domain) {
    for (uint32_t id = 0; id < domain->pub.p_count; id++) {
        struct p *p = domain_p(domain, id);
        struct m *m = p->lent ? p->pub.m : NULL;
        if (m) {
            m_kick(m, false);
            return;
        }
    }
}
