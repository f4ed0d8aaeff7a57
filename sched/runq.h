// Run queues. Each P has a lock-free ring that only its owner fills and anyone may take from, plus
// `runnext`, a place for the G that the running one has just woken. A domain has a global queue besides.
#pragma once

#include "sched/sched.h"

// By the P's owner. A full ring spills half into the global queue.
void runq_put(struct domain *domain, struct p *p, struct g *g);
struct g *runq_get(struct p *p);

// The G that is this far from the front, or NULL. Another P may take it at any moment.
static inline struct g *runq_peek(const struct p *p, uint32_t depth) {
    uint32_t head = load_relaxed(&p->pub.head);
    return load_relaxed(&p->pub.tail) - head > depth ? load_relaxed(&p->ring[(head + depth) % RUNQ_SIZE])
                                                     : NULL;
}

// Moves half of the victim's ring to the thief's, which must be empty, and returns one of those Gs.
struct g *runq_steal(struct p *thief, struct p *victim);

// `runnext` is the owner's alone, and so costs no locked instruction, until the owner sets its low bit.
static inline bool runq_is_offer(const struct g *next) {
    return (uintptr_t)next & 1;
}

static inline bool runq_offers_next(const struct p *p) {
    return runq_is_offer(load_relaxed(&p->pub.runnext));
}

// `runnext`, if only the owner can take it.
static inline struct g *runq_own_next(const struct p *p) {
    struct g *next = load_relaxed(&p->pub.runnext);
    return runq_is_offer(next) ? NULL : next;
}

// By the P's owner.
static inline void runq_offer_next(struct p *p) {
    struct g *next = load_relaxed(&p->pub.runnext);
    if (next && !runq_is_offer(next))
        store_release(&p->pub.runnext, (struct g *)((uintptr_t)next + 1));
}

// By the P's owner.
static inline struct g *runq_take_next(struct p *p) {
    struct g *next = load_relaxed(&p->pub.runnext);
    if (runq_is_offer(next))
        return (struct g *)((uintptr_t)atomic_exchange(&p->pub.runnext, NULL) & ~(uintptr_t)1);
    store_relaxed(&p->pub.runnext, NULL);
    return next;
}

static inline struct g *runq_steal_next(struct p *victim) {
    struct g *next = load_relaxed(&victim->pub.runnext);
    bool stolen = runq_is_offer(next) && atomic_compare_exchange_strong(&victim->pub.runnext, &next, NULL);
    return stolen ? (struct g *)((uintptr_t)next - 1) : NULL;
}

static inline uint32_t runq_length(const struct p *p) {
    uint32_t head = load_acquire(&p->pub.head);
    return load_acquire(&p->pub.tail) - head;
}

static inline bool runq_has_work(const struct p *p) {
    return runq_length(p) || load_relaxed(&p->pub.runnext);
}

// `queue` is the domain's `woken` or `preempted`. They are apart so that a woken G never waits for hogs.
void global_put(struct domain *domain, struct g_queue *queue, struct g *g);
// Returns the first G. With `batch`, also moves a fair share of the rest to that P, whose ring must be empty.
struct g *global_get(struct domain *domain, struct g_queue *queue, struct p *batch);
