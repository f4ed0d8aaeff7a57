// futex(2), apart from priority inheritance.
#include "shim/futex.h"

#include "shim/condvar.h"
#include "shim/mappings.h"
#include "shim/signal.h"

#include <linux/futex.h>

static _Atomic unsigned sharers;
static _Atomic bool waits_in_kernel;

static bool is_in_kernel(uintptr_t address, bool private) {
    return !private && mapping_is_shared(address);
}

static long check_word(uintptr_t address, bool private) {
    uint32_t value = 0;
    if (address % sizeof value)
        return -EINVAL;
    return (long)address >= 0 && (private || user_get32(&value, address)) ? 0 : -EFAULT;
}

static long wake(uintptr_t address, long limit, uint32_t bits, bool private) {
    struct futex_bucket *bucket = futex_lock(address);
    long woken = futex_wake_locked(address, limit, bits);
    futex_unlock(bucket);
    if (unlikely(load_relaxed(&sharers)) && woken >= 0 && (woken == 0 || woken < limit)) {
        long more = sys(SYS_futex, address, FUTEX_WAKE_BITSET | (private ? FUTEX_PRIVATE_FLAG : 0),
                        limit - woken, 0, 0, bits);
        woken += more > 0 ? more : 0;
    }
    return woken;
}

void futex_wake_one(uintptr_t address) {
    if (is_in_kernel(address, false))
        sys(SYS_futex, address, FUTEX_WAKE, 1);
    else
        wake(address, 1, FUTEX_BITSET_MATCH_ANY, false);
}

APART long futex_wake_private(uintptr_t address, long limit) {
    return wake(address, limit, FUTEX_BITSET_MATCH_ANY, true);
}

static bool wake_if_stale(struct futex_waiter *first, void *everyone) {
    uint32_t value = 0;
    if (first->pi || first->requeue_to || first->address % sizeof value ||
        (!everyone && user_get32(&value, first->address) && value == first->expected))
        return false;
    futex_release_locked(first);
    return true;
}

void futex_sharer_starts(bool brief) {
    sharers++;
    if (!brief)
        condvar_end_direct_waits();
    if (!brief && !atomic_exchange(&waits_in_kernel, true))
        futex_visit_all(wake_if_stale, &waits_in_kernel);
}

void futex_brief_sharer_ends(bool used_futex) {
    sharers--;
    if (used_futex)
        futex_visit_all(wake_if_stale, NULL);
}

long futex_begin(struct thread *t, bool absolute, bool realtime) {
    int64_t time = NEVER;
    if (call_arg(t, 3)) {
        long error = call_read_time((uintptr_t)call_arg(t, 3), &time);
        if (error)
            return error;
        time = absolute ? time : time_add(clock_now(), time);
    }
    call_wait_until(t, time, realtime && time != NEVER);
    return 0;
}

long futex_enqueue_if_locked(struct futex_waiter *waiter, uintptr_t address, uint32_t expected) {
    uint32_t value = 0;
    long result = !user_get32(&value, address) ? -EFAULT : value != expected ? -EAGAIN : 0;
    waiter->expected = expected;
    if (result == 0)
        futex_enqueue_locked(waiter, address);
    return result;
}

static long why_not_park(const struct thread *t, long on_signal) {
    return call_is_overdue(t) ? -ETIMEDOUT : unlikely(signal_is_due(t)) ? on_signal : 0;
}

long futex_await(struct thread *t, long on_signal) {
    struct futex_waiter *waiter = &t->wait.futex;
    if (load_acquire(&waiter->woken))
        return 0;
    long why = why_not_park(t, on_signal);
    if (likely(!why))
        return call_park(t, WEFT_WAIT_FUTEX, load_relaxed(&waiter->address));
    return futex_withdraw(waiter) ? why : 0;
}

// Returns 0 if the thread is queued but has not parked.
static FLAT long begin_wait(struct thread *t, uintptr_t address, uint32_t expected) {
    uint32_t value = 0;
    // futex2.c has to put the thread's registers back before it parks.
    bool parks = t->g.pub.call == SYS_futex && user_get32(&value, address) && value == expected &&
                 !why_not_park(t, -EINTR) && call_begin_park(t, WEFT_WAIT_FUTEX, address);
    struct futex_bucket *bucket = futex_lock_to_park(address, &t->g);
    long error = futex_enqueue_if_locked(&t->wait.futex, address, expected);
    if (likely(parks && !error)) {
        sched_end_park_unlock(m_self(), &t->g, &bucket->lock);
        return CALL_SWITCHED;
    }
    futex_unlock(bucket);
    if (parks)
        sched_mount(m_self(), &t->g);
    return error;
}

static long wait(struct thread *t, uintptr_t address, uint32_t bits, uintptr_t requeue_to) {
    int operation = (int)call_arg(t, 1);
    if (!t->waiting) {
        long result =
            futex_begin(t, (operation & FUTEX_CMD_MASK) != FUTEX_WAIT, operation & FUTEX_CLOCK_REALTIME);
        t->wait.futex = (struct futex_waiter){.g = &t->g, .bits = bits, .requeue_to = requeue_to};
        if (result || (result = begin_wait(t, address, (uint32_t)call_arg(t, 2))))
            return result;
    }
    if (!requeue_to)
        return futex_await(t, call_arg(t, 3) ? -ERESTARTNOHAND : -ERESTARTSYS);
    long result = futex_await(t, -ERESTARTNOINTR);
    return result == -ERESTARTNOINTR && t->wait.futex.pi ? -EAGAIN : result;
}

static long requeue_locked(uintptr_t from, uintptr_t to, long wakes, long moves) {
    long done = wakes > 0 ? futex_wake_locked(from, wakes, FUTEX_BITSET_MATCH_ANY) : 0;
    struct futex_waiter *waiter = futex_first_locked(from);
    const struct link *last = waiter ? waiter->link.previous : NULL;
    for (; done >= 0 && waiter && moves-- > 0;
         waiter = &waiter->link == last ? NULL : futex_first_locked(from)) {
        if (waiter->pi || waiter->requeue_to)
            return -EINVAL;
        futex_move_locked(waiter, to);
        done++;
    }
    return done;
}

static long requeue(struct thread *t, int command, uintptr_t from, uintptr_t to) {
    int wakes = (int)call_arg(t, 2), moves = (int)call_arg(t, 3);
    bool pi = command == FUTEX_CMP_REQUEUE_PI;
    uint32_t value = (uint32_t)call_arg(t, 5);
    if (wakes < 0 || moves < 0 || (pi && (wakes != 1 || from == to)))
        return -EINVAL;
    futex_lock_two(from, to);
    long result = command != FUTEX_REQUEUE && !user_get32(&value, from) ? -EFAULT
                  : value != (uint32_t)call_arg(t, 5)                   ? -EAGAIN
                  : pi ? futex_requeue_pi_locked(from, to, 1L + moves)
                       : requeue_locked(from, to, wakes, moves);
    futex_unlock_two(from, to);
    return result;
}

// Applies FUTEX_WAKE_OP's operation. Returns whether its comparison holds, or an error.
static long apply_operation(uintptr_t address, uint32_t code) {
    unsigned operation = code >> 28 & 7, comparison = code >> 24 & 15;
    int operand = (int)(code << 8) >> 20, against = (int)(code << 20) >> 20;
    uint32_t argument = code >> 28 & FUTEX_OP_OPARG_SHIFT ? 1U << (operand & 31) : (uint32_t)operand;
    uint32_t old = 0, expected = 0;
    if (operation > FUTEX_OP_XOR)
        return -ENOSYS;
    do {
        expected = old;
        uint32_t results[] = {argument, old + argument, old | argument, old & ~argument, old ^ argument};
        if (!user_cas32(address, expected, results[operation], &old))
            return -EFAULT;
    } while (old != expected);
    int was = (int)old;
    bool outcomes[] = {was == against, was != against,  (was < against),
                       was <= against, (was > against), was >= against};
    return comparison < COUNT_OF(outcomes) ? outcomes[comparison] : -ENOSYS;
}

static long wake_either(uintptr_t address, int limit, bool private) {
    if (is_in_kernel(address, private))
        return sys(SYS_futex, address, FUTEX_WAKE, limit);
    return wake(address, limit, FUTEX_BITSET_MATCH_ANY, private);
}

// A waiter that arrives between the steps has seen the new value, and at worst is woken needlessly.
static long wake_op(struct thread *t, uintptr_t first, uintptr_t second, bool private) {
    long holds = apply_operation(second, (uint32_t)call_arg(t, 5));
    long woken = holds < 0 ? holds : wake_either(first, (int)call_arg(t, 2), private);
    long more = woken >= 0 && holds ? wake_either(second, (int)call_arg(t, 3), private) : 0;
    return more < 0 ? more : woken + more;
}

static bool is_pi(int command) {
    return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 || command == FUTEX_TRYLOCK_PI ||
           command == FUTEX_UNLOCK_PI || command == FUTEX_WAIT_REQUEUE_PI || command == FUTEX_CMP_REQUEUE_PI;
}

static long in_kernel(struct thread *t, int command) {
    long verdict = is_pi(command) ? call_needs_leader(t) : 0; // main's id is the leader's
    if (verdict)
        return verdict;
    bool waits = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
                 command == FUTEX_LOCK_PI2 || command == FUTEX_WAIT_REQUEUE_PI;
    if (!waits) {
        signal_catch_up(t);
        return call_direct(t);
    }
    long result = call_blocks(t);
    return result == -ERESTARTSYS && is_pi(command) ? -ERESTARTNOINTR : result;
}

static long two_words(struct thread *t, int command, uintptr_t first, bool private) {
    uintptr_t second = (uintptr_t)call_arg(t, 4);
    long error = check_word(second, private);
    if (error)
        return error;
    if (command == FUTEX_WAKE_OP)
        return wake_op(t, first, second, private);
    if (is_in_kernel(first, private) || (waits_in_kernel && !is_pi(command)))
        return in_kernel(t, command);
    if (command == FUTEX_WAIT_REQUEUE_PI)
        return first == second ? -EINVAL : wait(t, first, FUTEX_BITSET_MATCH_ANY, second);
    if (is_in_kernel(second, private)) // they cannot be moved there, but may be woken to go themselves
        return wake(first, (long)(int)call_arg(t, 2) + (int)call_arg(t, 3), FUTEX_BITSET_MATCH_ANY, private);
    return requeue(t, command, first, second);
}

long call_futex(struct thread *t) {
    uintptr_t address = (uintptr_t)call_arg(t, 0);
    int operation = (int)call_arg(t, 1), command = operation & FUTEX_CMD_MASK;
    bool private = operation & FUTEX_PRIVATE_FLAG, realtime = operation & FUTEX_CLOCK_REALTIME;
    bool has_bits = command == FUTEX_WAIT_BITSET || command == FUTEX_WAKE_BITSET;
    uint32_t bits = has_bits ? (uint32_t)call_arg(t, 5) : FUTEX_BITSET_MATCH_ANY;
    if (!t->waiting) {
        if (realtime && command != FUTEX_WAIT_BITSET && command != FUTEX_WAIT_REQUEUE_PI &&
            command != FUTEX_LOCK_PI2)
            return -ENOSYS;
        long error = bits ? check_word(address, private) : -EINVAL;
        if (error)
            return error;
        if (command != FUTEX_WAKE_OP && is_in_kernel(address, private))
            return in_kernel(t, command);
    }
    switch (command) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        return unlikely(load_relaxed(&waits_in_kernel)) && !t->waiting ? in_kernel(t, command)
                                                                       : wait(t, address, bits, 0);
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        return wake(address, (int)call_arg(t, 2), bits, private);
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
    case FUTEX_WAKE_OP:
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_CMP_REQUEUE_PI:
        return two_words(t, command, address, private);
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2:
    case FUTEX_TRYLOCK_PI:
        return futex_lock_pi(t, address, command == FUTEX_TRYLOCK_PI, realtime || command == FUTEX_LOCK_PI);
    case FUTEX_UNLOCK_PI:
        return futex_unlock_pi(t, address);
    default:
        return -ENOSYS;
    }
}
