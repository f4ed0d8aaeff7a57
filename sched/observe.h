// What is recorded about Gs for others to see: trace events, CPU time, and the SCHED lines.
#pragma once

#include "sched/sched.h"

// Why switches may have to be measured: the program has asked, or a monitor is sampling too rarely.
enum { EXACT_ASKED = 1, EXACT_PER_MONITOR = 2 };
extern _Atomic unsigned observe_exact_cpu;

void observe_slowly(struct m *m, const struct p *p, enum weft_event_kind kind, struct g *g, int detail);

// Costs two loads unless someone is watching.
static inline __attribute__((always_inline)) void
observe(struct m *m, const struct p *p, enum weft_event_kind kind, struct g *g, int detail) {
    if (unlikely(load_relaxed(&weft_root.trace_until) | load_relaxed(&observe_exact_cpu)))
        observe_slowly(m, p, kind, g, detail);
}

// Gives `g` (if not NULL) the CPU time that the M has used since it was last charged. Returns the M's total.
int64_t observe_charge(struct m *m, struct g *g);

// The monitor samples CPU time until the program first asks for it. From then on every switch is measured.
int64_t observe_cpu_time(struct g *g);

// Prints WEFT_DEBUG=schedtrace's report.
void observe_print(const struct domain *domain, int64_t elapsed);
