// WEFT_DEBUG=schedtrace: the scheduler's state in the words of Go's runtime.
#include "sched/g.h"
#include "sched/observe.h"

enum { QUEUES_BYTES = 3600 };

static long id_of_g(const struct g *g) {
    return g ? g->pub.id : -1;
}

static long id_of_m(const struct m *m) {
    return m ? m->pub.tid : -1;
}

static long queue_length(const struct p *p) {
    return tally_queue_length(&p->pub);
}

static void print_detail(const struct domain *domain) {
    static const char *const p_states[] = {"free", "running", "polling"};
    static const char *const roles[] = {"dead", "working", "blocked", "owned", "spare", "monitor", "leader"};
    static const char *const g_states[] = {"dead", "runnable", "running", "syscall", "waiting"};
    static const char *const reasons[] = {
#define X(constant, name) name,
        WEFT_WAIT_REASONS(X)
#undef X
    };
    for (uint32_t id = 0; id < domain->pub.p_count; id++) {
        const struct p *p = domain_p(domain, id);
        text_print("  P%ld: status=%s schedtick=%ld m=%ld runqsize=%ld\n", (long)id, p_states[p->pub.state],
                   (long)p->tick, id_of_m(p->pub.m), queue_length(p));
    }
    for (const struct m *m = weft_root.ms; m; m = m->pub.next) {
        const struct p *p = m->pub.p;
        if (m->pub.domain == domain)
            text_print("  M%ld: p=%ld curg=%ld role=%s spinning=%s\n", id_of_m(m), p ? (long)p->pub.id : -1,
                       id_of_g(m->pub.g), roles[m->pub.role], m->spinning ? "true" : "false");
    }
    const struct g *g = NULL;
    for (size_t at = 0; (g = g_each(&at));) {
        unsigned state = g->pub.state;
        if (g->domain == domain)
            text_print("  G%ld: status=%s(%s) m=%ld\n", id_of_g(g), g_states[state],
                       state == WEFT_G_PARKED ? reasons[g->pub.reason] : "", id_of_m(g->pub.m));
    }
}

void observe_print(const struct domain *domain, int64_t elapsed) {
    long threads = 0, idle = domain->polling;
    for (const struct m *m = weft_root.ms; m; m = m->pub.next) {
        threads += m->pub.domain == domain;
        idle += m->pub.domain == domain && m->pub.role == WEFT_M_SPARE;
    }
    char queues[QUEUES_BYTES] = "";
    size_t length = 0;
    for (uint32_t id = 0; id < domain->pub.p_count; id++)
        length += text_format(queues + length, sizeof queues - length, id ? " %ld" : "%ld",
                              queue_length(domain_p(domain, id)));
    text_print("SCHED %ldms: gomaxprocs=%ld idleprocs=%ld threads=%ld spinningthreads=%ld needspinning=0 "
               "idlethreads=%ld runqueue=%ld [%s]\n",
               (long)(elapsed / MILLISECOND), (long)domain->pub.p_count, (long)domain->polling + domain->free,
               threads, (long)domain->spinning, idle, (long)domain->pub.queued, queues);
    if (settings.scheddetail)
        print_detail(domain);
}
