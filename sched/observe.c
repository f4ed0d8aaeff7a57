// Trace events and CPU time.
#include "sched/observe.h"

#include "sched/os/alloc.h"

__attribute__((visibility("default"))) struct weft_root weft_root = {.magic = WEFT_MAGIC,
                                                                     .layout = WEFT_LAYOUT};
struct settings settings;
int process_id;
_Atomic unsigned observe_exact_cpu;

static void trace(struct m *m, const struct p *p, enum weft_event_kind kind, const struct g *g, int detail) {
    int64_t until = load_relaxed(&weft_root.trace_until);
    int64_t now = until ? clock_now() : 0;
    if (now >= until) {
        if (until)
            atomic_compare_exchange_strong(&weft_root.trace_until, &until, 0);
        return;
    }
    if (!m->pub.ring)
        m->pub.ring = alloc_pages(sizeof(struct weft_trace_ring));
    struct weft_trace_ring *ring = m->pub.ring;
    if (!ring)
        return;
    uint64_t written = load_relaxed(&ring->written);
    ring->events[written % WEFT_TRACE_EVENTS] = (struct weft_event){
        .time = now,
        .g = g->pub.id,
        .detail = detail,
        .kind = kind,
        .p = (int16_t)(p ? p->pub.id : -1),
        .domain = g->domain->pub.id,
    };
    store_release(&ring->written, written + 1);
}

APART void observe_slowly(struct m *m, const struct p *p, enum weft_event_kind kind, struct g *g,
                          int detail) {
    trace(m, p, kind, g, detail);
    unsigned why = load_relaxed(&observe_exact_cpu);
    bool exact = why & EXACT_ASKED || (why && load_relaxed(&m->pub.domain->monitor_asleep));
    if (exact && kind != WEFT_EVENT_WAKE && kind != WEFT_EVENT_HANDOFF)
        observe_charge(m, kind == WEFT_EVENT_RUN && m->pub.g != g ? NULL : g);
}

int64_t observe_charge(struct m *m, struct g *g) {
    int64_t charged = m->cpu_charged;
    int64_t used = clock_thread_cpu(m->pub.tid);
    while (used > charged) {
        if (atomic_compare_exchange_weak(&m->cpu_charged, &charged, used)) {
            if (g)
                g->pub.cpu_ns += used - charged;
            break;
        }
    }
    return used;
}

int64_t observe_cpu_time(struct g *g) {
    if (!(load_relaxed(&observe_exact_cpu) & EXACT_ASKED))
        observe_exact_cpu |= EXACT_ASKED;
    struct m *m = g->pub.m;
    if (m)
        observe_charge(m, g);
    return g->pub.cpu_ns;
}
