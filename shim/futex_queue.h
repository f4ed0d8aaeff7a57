// The waiters on each futex word of private memory, first come first served.
#pragma once

#include "sched/sched.h"

struct futex_waiter {
    struct link link;              // among the waiters on its word
    struct futex_waiter *child[2]; // in the bucket's tree, if it is the first of them
    _Atomic uintptr_t address;     // changes on a requeue, with both buckets locked
    struct g *g;
    uintptr_t requeue_to; // the priority-inheritance futex that it expects to be moved to
    uint32_t bits;
    uint32_t expected; // the value that it went to sleep on
    _Atomic bool woken;
    bool pi;
};

struct futex_bucket {
    _Alignas(CACHE_LINE) struct lock lock;
    struct futex_waiter *root;
};

struct futex_bucket *futex_lock(uintptr_t address);
struct futex_bucket *futex_lock_to_park(uintptr_t address, struct g *g); // as its guard
void futex_lock_two(uintptr_t a, uintptr_t b);
void futex_unlock_two(uintptr_t a, uintptr_t b);

static inline void futex_unlock(struct futex_bucket *bucket) {
    lock_release(&bucket->lock);
}

// Without the lock. Good only for waiters whose arrival the caller is ordered after.
bool futex_may_have_waiters(uintptr_t address);

struct futex_waiter *futex_first_locked(uintptr_t address);
void futex_enqueue_locked(struct futex_waiter *waiter, uintptr_t address);
void futex_dequeue_locked(struct futex_waiter *waiter);

// With both buckets locked.
void futex_move_locked(struct futex_waiter *waiter, uintptr_t to);
// Wakes its G, and leaves it queued.
void futex_nudge_locked(struct futex_waiter *waiter);

// Dequeues the waiter and wakes its G. The record may be reused as soon as this returns.
void futex_release_locked(struct futex_waiter *waiter);
// Wakes up to `limit` of the waiters whose bits match. Returns how many, or -EINVAL at a PI waiter.
long futex_wake_locked(uintptr_t address, long limit, uint32_t bits);

// Takes the waiter off whichever queue it is on, if any. Returns false if it was woken first.
bool futex_withdraw(struct futex_waiter *waiter);

// Calls `visit` with the first waiter on each word, with its bucket locked. It returns whether it changed
// the queue.
void futex_visit_all(bool (*visit)(struct futex_waiter *first, void *argument), void *argument);

void futex_table_reset(void);
