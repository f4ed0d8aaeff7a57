// Futexes that name their owner: priority-inheritance locks, and the robust list. The word holds the
// owner's id, under FUTEX_WAITERS and FUTEX_OWNER_DIED. An unlock hands it straight to the first waiter.
#include "sched/g.h"
#include "shim/futex.h"

#include <linux/futex.h>

enum { LONGEST_CHAIN = 1024, LONGEST_ROBUST_LIST = 2048 }; // the kernel's limits

// Whether `owner` waits, through any chain of these locks, for `waiter`.
static bool would_deadlock(const struct g *waiter, struct g *owner) {
    for (int length = 0; owner && length < LONGEST_CHAIN; length++) {
        const struct futex_waiter *its = &thread_of(owner)->wait.futex;
        uint32_t value = 0;
        if (owner == waiter)
            return true;
        if (owner->pub.call != SYS_futex || !thread_of(owner)->waiting || !its->pi || its->woken ||
            !user_get32(&value, its->address))
            return false;
        owner = g_find(value & FUTEX_TID_MASK);
    }
    return false;
}

// Returns 1 if `g` now has the lock, 0 if it must wait, or an error.
static long acquire_locked(uintptr_t address, struct g *g) {
    uint32_t value = 0, seen = 0;
    for (;; value = seen) {
        bool free = !(value & FUTEX_TID_MASK);
        uint32_t waiters = !free || futex_first_locked(address) ? FUTEX_WAITERS : 0;
        uint32_t wanted = (free ? (value & FUTEX_OWNER_DIED) | (uint32_t)g->pub.id : value) | waiters;
        if ((value & FUTEX_TID_MASK) == (uint32_t)g->pub.id)
            return -EDEADLK;
        if (!user_cas32(address, value, wanted, &seen))
            return -EFAULT;
        if (seen != value)
            continue;
        struct g *owner = free ? g : g_find(value & FUTEX_TID_MASK);
        if (owner && waiters)
            thread_of(owner)->owns_pi = true; // pairs with futex_release_owned, which looks after `exiting`
        if (free)
            return 1;
        if (owner && !thread_of(owner)->exiting)
            return would_deadlock(g, owner) ? -EDEADLK : 0;
        if (owner && g_is_alive(owner))
            return -EBUSY; // its robust list may yet release the lock
        if (user_get32(&seen, address) && seen == wanted)
            return -ESRCH;
    }
}

long futex_lock_pi(struct thread *t, uintptr_t address, bool try_only, bool realtime) {
    if (t->waiting)
        return futex_await(t, -ERESTARTNOINTR);
    long result = try_only ? 0 : futex_begin(t, true, realtime);
    if (result)
        return result;
    t->wait.futex = (struct futex_waiter){.g = &t->g, .pi = true};
    for (unsigned attempt = 0;; backoff(&attempt)) {
        struct futex_bucket *bucket = futex_lock(address);
        const struct futex_waiter *first = futex_first_locked(address);
        result = first && !first->pi ? -EINVAL : acquire_locked(address, &t->g);
        if (result == 0 && !try_only)
            futex_enqueue_locked(&t->wait.futex, address);
        futex_unlock(bucket);
        if (result != -EBUSY)
            break;
    }
    if (result != 0)
        return result < 0 ? result : 0;
    return try_only ? -EAGAIN : futex_await(t, -ERESTARTNOINTR);
}

static bool hand_over_locked(uintptr_t address, uint32_t flags) {
    struct futex_waiter *heir = futex_first_locked(address);
    if (!user_put32(address, heir ? (uint32_t)heir->g->pub.id | FUTEX_WAITERS | flags : flags))
        return false;
    if (heir) {
        thread_of(heir->g)->owns_pi = true;
        futex_release_locked(heir);
    }
    return true;
}

long futex_unlock_pi(struct thread *t, uintptr_t address) {
    uint32_t value = 0;
    struct futex_bucket *bucket = futex_lock(address);
    const struct futex_waiter *first = futex_first_locked(address);
    long result = !user_get32(&value, address)                        ? -EFAULT
                  : (value & FUTEX_TID_MASK) != (uint32_t)t->g.pub.id ? -EPERM
                  : first && !first->pi                               ? -EINVAL
                  : hand_over_locked(address, 0)                      ? 0
                                                                      : -EFAULT;
    futex_unlock(bucket);
    return result;
}

long futex_requeue_pi_locked(uintptr_t from, uintptr_t to, long limit) {
    long done = 0;
    for (struct futex_waiter *waiter; done < limit && (waiter = futex_first_locked(from)); done++) {
        long acquired = waiter->requeue_to == to && !waiter->pi ? acquire_locked(to, waiter->g) : -EINVAL;
        if (acquired < 0)
            return acquired == -EBUSY ? -EAGAIN : acquired;
        if (acquired) {
            futex_release_locked(waiter);
            continue;
        }
        waiter->pi = true;
        futex_move_locked(waiter, to);
    }
    return done;
}

// A lock in shared memory holds the M's id. The kernel passes on a PI one of those when the M exits.
static void release_robust(const struct thread *t, uintptr_t entry, long offset, bool pending) {
    uintptr_t address = (entry & ~1UL) + (uintptr_t)offset;
    bool pi = entry & 1;
    uint32_t value = 0, seen = 0;
    if (address % sizeof value || !user_get32(&seen, address))
        return;
    do {
        value = seen;
        int owner = (int)(value & FUTEX_TID_MASK);
        if (pending && !pi && !owner) // it died between unlocking and waking
            futex_wake_one(address);
        if (owner != t->g.pub.id && !(t->g.pins && owner == m_self()->pub.tid))
            return;
    } while (user_cas32(address, value, (value & FUTEX_WAITERS) | FUTEX_OWNER_DIED, &seen) && seen != value);
    if (!pi && value & FUTEX_WAITERS)
        futex_wake_one(address);
}

static void walk_robust_list(const struct thread *t) {
    struct robust_list_head head;
    if (!t->robust_list || !user_read(&head, t->robust_list, sizeof head))
        return;
    uint64_t entry = (uintptr_t)head.list.next, pending = (uintptr_t)head.list_op_pending, next = 0;
    for (int length = 0; (entry & ~1UL) != t->robust_list && length < LONGEST_ROBUST_LIST;
         length++, entry = next) {
        bool more = user_get64(&next, entry & ~1UL); // before the lock can have a new owner
        if (entry != pending)
            release_robust(t, entry, head.futex_offset, false);
        if (!more)
            return;
    }
    if (pending)
        release_robust(t, pending, head.futex_offset, true);
}

static bool pass_on_if_orphaned(struct futex_waiter *first, void *dying) {
    uint32_t value = 0;
    if (!first->pi || !user_get32(&value, first->address))
        return false;
    int owner = (int)(value & FUTEX_TID_MASK);
    return (owner == ((struct g *)dying)->pub.id || (!owner && value & FUTEX_OWNER_DIED)) &&
           hand_over_locked(first->address, FUTEX_OWNER_DIED);
}

void futex_release_owned(struct thread *t) {
    walk_robust_list(t);
    if (unlikely(t->owns_pi))
        futex_visit_all(pass_on_if_orphaned, &t->g);
}
