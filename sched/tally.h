// Adds up inspection records, so that weft.h and `weft stat` count alike. Each function takes a live record
// or a copy of one, whose enums must be in range.
#pragma once

#include "sched/inspect.h"

enum { WEFT_G_STATES = WEFT_G_PARKED + 1, WEFT_M_ROLES = WEFT_M_LEADER + 1 };

struct tally {
    uint64_t threads, states[WEFT_G_STATES], reasons[WEFT_WAIT_COUNT];
    uint64_t kernel_threads, roles[WEFT_M_ROLES], owned[WEFT_CAUSE_COUNT];
    uint64_t domains, domain_causes[WEFT_CAUSE_COUNT];
    uint64_t queued_local, queued_global;
    uint64_t counters[WEFT_COUNTER_COUNT];
};

static inline void tally_g(struct tally *tally, const struct weft_g *g) {
    uint8_t state = atomic_load_explicit(&g->state, memory_order_relaxed);
    tally->threads += state != WEFT_G_DEAD;
    tally->states[state]++;
    tally->reasons[g->reason] += state == WEFT_G_PARKED;
}

static inline void tally_m(struct tally *tally, const struct weft_m *m) {
    uint8_t role = atomic_load_explicit(&m->role, memory_order_relaxed);
    tally->kernel_threads += role != WEFT_M_DEAD;
    tally->roles[role]++;
    tally->owned[m->cause] += role == WEFT_M_OWNED;
    for (int i = 0; i < WEFT_COUNTER_COUNT; i++)
        tally->counters[i] += m->counters[i];
}

// For a domain that is in use.
static inline void tally_domain(struct tally *tally, const struct weft_domain *domain) {
    tally->domains++;
    tally->domain_causes[domain->cause]++;
    tally->queued_global += atomic_load_explicit(&domain->queued, memory_order_relaxed);
}

// The two ends are read at different moments, so the head may seem to have passed the tail.
static inline uint32_t tally_queue_length(const struct weft_p *p) {
    uint32_t tail = atomic_load_explicit(&p->tail, memory_order_acquire);
    int32_t length = (int32_t)(tail - atomic_load_explicit(&p->head, memory_order_relaxed));
    return (length > 0 ? length : 0) + (atomic_load_explicit(&p->runnext, memory_order_relaxed) != 0);
}

static inline void tally_p(struct tally *tally, const struct weft_p *p) {
    tally->queued_local += tally_queue_length(p);
}
