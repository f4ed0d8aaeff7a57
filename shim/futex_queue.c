// A hash table of wait queues. Each bucket is a digital search tree with one node per word, steered by the
// hash's remaining bits: it needs no balancing, and a crowd on one word is a single node to its neighbours.
#include "shim/futex_queue.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum { BUCKET_BITS = 10 };

static _Alignas(PAGE_BYTES) struct futex_bucket buckets[1 << BUCKET_BITS];

// One to one, so that two words part ways within 64 steps.
static uint64_t hash(uintptr_t address) {
    return address * 0x9e3779b97f4a7c15;
}

static struct futex_bucket *bucket_for(uintptr_t address) {
    return &buckets[hash(address) >> (64 - BUCKET_BITS)];
}

// Touching every page would cost a fault for each.
void futex_table_reset(void) {
    if (sys(SYS_madvise, buckets, sizeof buckets, MADV_DONTNEED) < 0)
        memset(buckets, 0, sizeof buckets);
}

struct futex_bucket *futex_lock(uintptr_t address) {
    struct futex_bucket *bucket = bucket_for(address);
    lock_acquire(&bucket->lock);
    return bucket;
}

struct futex_bucket *futex_lock_to_park(uintptr_t address, struct g *g) {
    struct futex_bucket *bucket = bucket_for(address);
    g_take_guard(g, &bucket->lock);
    return bucket;
}

bool futex_may_have_waiters(uintptr_t address) {
    return __atomic_load_n(&bucket_for(address)->root, __ATOMIC_RELAXED);
}

void futex_lock_two(uintptr_t a, uintptr_t b) {
    struct futex_bucket *x = bucket_for(a), *y = bucket_for(b);
    lock_acquire(x < y ? &x->lock : &y->lock);
    if (x != y)
        lock_acquire(x < y ? &y->lock : &x->lock);
}

void futex_unlock_two(uintptr_t a, uintptr_t b) {
    futex_unlock(bucket_for(a));
    if (bucket_for(a) != bucket_for(b))
        futex_unlock(bucket_for(b));
}

// Where the word's node is, or would go.
static inline struct futex_waiter **place_of(uintptr_t address) {
    struct futex_waiter **place = &bucket_for(address)->root;
    for (uint64_t path = hash(address) << BUCKET_BITS; *place && load_relaxed(&(*place)->address) != address;
         path <<= 1)
        place = &(*place)->child[path >> 63];
    return place;
}

struct futex_waiter *futex_first_locked(uintptr_t address) {
    return *place_of(address);
}

void futex_enqueue_locked(struct futex_waiter *waiter, uintptr_t address) {
    struct futex_waiter **place = place_of(address);
    struct link *ring = *place ? &(*place)->link : NULL;
    store_relaxed(&waiter->address, address);
    waiter->child[0] = waiter->child[1] = NULL;
    ring_append(&ring, &waiter->link);
    if (!*place)
        *place = waiter;
}

// Any leaf below a node shares its path, and so may take its place.
static struct futex_waiter *pluck_leaf(struct futex_waiter *node) {
    struct futex_waiter **place = NULL;
    while (node->child[0] || node->child[1]) {
        place = &node->child[!node->child[0]];
        node = *place;
    }
    if (place)
        *place = NULL;
    return place ? node : NULL;
}

// `place` stays the word's for as long as it has waiters.
static void dequeue_at(struct futex_waiter **place, struct futex_waiter *waiter) {
    struct link *ring = &(*place)->link;
    ring_remove(&ring, &waiter->link);
    if (*place != waiter)
        return;
    struct futex_waiter *heir = ring ? container_of(ring, struct futex_waiter, link) : pluck_leaf(waiter);
    if (heir) {
        heir->child[0] = waiter->child[0];
        heir->child[1] = waiter->child[1];
    }
    *place = heir;
}

void futex_dequeue_locked(struct futex_waiter *waiter) {
    dequeue_at(place_of(load_relaxed(&waiter->address)), waiter);
}

static struct lock *lock_of(const struct futex_waiter *waiter) {
    return &bucket_for(load_relaxed(&waiter->address))->lock;
}

void futex_move_locked(struct futex_waiter *waiter, uintptr_t to) {
    g_unguard_locked(waiter->g, lock_of(waiter));
    futex_dequeue_locked(waiter);
    futex_enqueue_locked(waiter, to);
}

void futex_nudge_locked(struct futex_waiter *waiter) {
    g_wake_locked(waiter->g, lock_of(waiter));
}

static void release_at(struct futex_waiter **place, struct futex_waiter *waiter, uintptr_t address) {
    struct g *g = waiter->g;
    dequeue_at(place, waiter);
    store_release(&waiter->woken, true);
    g_wake_locked(g, &bucket_for(address)->lock);
}

void futex_release_locked(struct futex_waiter *waiter) {
    uintptr_t address = load_relaxed(&waiter->address);
    release_at(place_of(address), waiter, address);
}

long futex_wake_locked(uintptr_t address, long limit, uint32_t bits) {
    struct futex_waiter **place = place_of(address);
    struct futex_waiter *waiter = *place;
    const struct link *last = waiter ? waiter->link.previous : NULL;
    long woken = 0;
    while (waiter) {
        struct futex_waiter *next =
            &waiter->link == last ? NULL : container_of(waiter->link.next, struct futex_waiter, link);
        if (unlikely(waiter->pi || waiter->requeue_to))
            return -EINVAL;
        if (waiter->bits & bits) {
            release_at(place, waiter, address);
            if (++woken >= limit)
                break;
        }
        waiter = next;
    }
    return woken;
}

bool futex_withdraw(struct futex_waiter *waiter) {
    while (!load_acquire(&waiter->woken)) {
        uintptr_t address = load_relaxed(&waiter->address);
        struct futex_bucket *bucket = futex_lock(address);
        bool queued = load_relaxed(&waiter->address) == address && !load_relaxed(&waiter->woken);
        if (queued && link_is_listed(&waiter->link))
            futex_dequeue_locked(waiter);
        futex_unlock(bucket);
        if (queued)
            return true;
    }
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the hash has bits
static void visit_tree(struct futex_waiter **place, bool (*visit)(struct futex_waiter *, void *),
                       void *argument) {
    while (*place && visit(*place, argument))
        continue;
    for (int side = 0; side < 2 && *place; side++)
        visit_tree(&(*place)->child[side], visit, argument);
}

void futex_visit_all(bool (*visit)(struct futex_waiter *first, void *argument), void *argument) {
    for (size_t i = 0; i < COUNT_OF(buckets); i++) {
        lock_acquire(&buckets[i].lock);
        visit_tree(&buckets[i].root, visit, argument);
        lock_release(&buckets[i].lock);
    }
}
