// The per-P rings and the global queue.
//
// `tail` is stored by the owner alone, with release, after the slot; takers load it with acquire. Takers
// read their slots and then advance `head` by compare-and-swap, with release, which pairs with the owner's
// acquire before it overwrites a slot.
#include "sched/runq.h"

enum { HALF = RUNQ_SIZE / 2 };

static struct g *slot(const struct p *p, uint32_t index) {
    return load_relaxed(&p->ring[index % RUNQ_SIZE]);
}

static void set_slot(struct p *p, uint32_t index, struct g *g) {
    store_relaxed(&p->ring[index % RUNQ_SIZE], g);
}

static bool advance_head(struct p *p, uint32_t head, uint32_t taken) {
    return atomic_compare_exchange_strong(&p->pub.head, &head, head + taken);
}

static void adjust_length(struct domain *domain, struct g_queue *queue, uint32_t change) {
    store_relaxed(&queue->length, load_relaxed(&queue->length) + change);
    store_relaxed(&domain->pub.queued, load_relaxed(&domain->pub.queued) + change);
}

static void global_append(struct domain *domain, struct g_queue *queue, struct g *first, struct g *last,
                          uint32_t length) {
    last->next = NULL;
    lock_acquire(&domain->lock);
    *(queue->first ? &queue->last->next : &queue->first) = first;
    queue->last = last;
    adjust_length(domain, queue, length);
    lock_release(&domain->lock);
}

void global_put(struct domain *domain, struct g_queue *queue, struct g *g) {
    global_append(domain, queue, g, g, 1);
}

struct g *global_get(struct domain *domain, struct g_queue *queue, struct p *batch) {
    if (!load_relaxed(&queue->length))
        return NULL;
    lock_acquire(&domain->lock);
    struct g *first = queue->first;
    if (first) {
        uint32_t more = batch ? (load_relaxed(&queue->length) - 1) / load_relaxed(&domain->pub.p_count) : 0;
        more = more < HALF ? more : HALF;
        queue->first = first->next;
        for (uint32_t i = 0; i < more; i++) {
            struct g *g = queue->first;
            queue->first = g->next;
            runq_put(domain, batch, g);
        }
        adjust_length(domain, queue, -(more + 1));
    }
    lock_release(&domain->lock);
    return first;
}

static bool spill(struct domain *domain, struct p *p, uint32_t head, struct g *last) {
    if (!advance_head(p, head, HALF))
        return false;
    for (uint32_t i = 0; i < HALF; i++) // only the owner overwrites slots, so they are still there
        slot(p, head + i)->next = i + 1 < HALF ? slot(p, head + i + 1) : last;
    global_append(domain, &domain->woken, slot(p, head), last, HALF + 1);
    return true;
}

APART void runq_put(struct domain *domain, struct p *p, struct g *g) {
    uint32_t tail = load_relaxed(&p->pub.tail);
    for (uint32_t head; tail - (head = load_acquire(&p->pub.head)) == RUNQ_SIZE;)
        if (spill(domain, p, head, g))
            return;
    set_slot(p, tail, g);
    store_release(&p->pub.tail, tail + 1);
}

struct g *runq_get(struct p *p) {
    uint32_t tail = load_relaxed(&p->pub.tail);
    for (uint32_t head; (head = load_acquire(&p->pub.head)) != tail;) {
        struct g *g = slot(p, head);
        if (advance_head(p, head, 1))
            return g;
    }
    return NULL;
}

struct g *runq_steal(struct p *thief, struct p *victim) {
    uint32_t tail = load_relaxed(&thief->pub.tail);
    for (;;) {
        uint32_t head = load_acquire(&victim->pub.head);
        uint32_t length = load_acquire(&victim->pub.tail) - head;
        uint32_t taken = length - length / 2;
        if (taken == 0)
            return NULL;
        if (taken > HALF)
            continue; // head and tail were read at different moments
        struct g *first = slot(victim, head);
        for (uint32_t i = 1; i < taken; i++)
            set_slot(thief, tail + i - 1, slot(victim, head + i));
        if (advance_head(victim, head, taken)) {
            store_release(&thief->pub.tail, tail + taken - 1);
            return first;
        }
    }
}
