// futex_waitv(2), and the newer single-purpose futex calls.
#include "sched/os/alloc.h"
#include "shim/futex.h"
#include "shim/mappings.h"
#include "shim/signal.h"

#include <linux/futex.h>

enum { WAITV_LIMIT = 128, SIZE_32 = 2 };
#define MIXED_SLICE MILLISECOND

struct entry { // struct futex_waitv
    uint64_t value, address;
    uint32_t flags, reserved;
};

// Withdraws every waiter. Returns the index of one that was woken, or else `otherwise`.
static long end_waitv(struct thread *t, long otherwise) {
    for (uint32_t i = 0; i < t->wait.futexes.count; i++)
        if (!futex_withdraw(&t->wait.futexes.waiters[i]))
            otherwise = i;
    alloc_free(t->wait.futexes.waiters, (uint32_t)call_arg(t, 1) * sizeof(struct futex_waiter));
    return otherwise;
}

// With words of both kinds the kernel waits, but hears nothing of the private ones. So it waits in slices,
// and notices at the start of each that a value has changed.
static long wait_mixed(struct thread *t) {
    int64_t left = call_time_left(t);
    struct timespec until = time_to_spec(clock_now() + time_min(left, MIXED_SLICE));
    long args[6] = {call_arg(t, 0), call_arg(t, 1), 0, (long)&until, CLOCK_MONOTONIC};
    long result = kernel_call(t, call_number(t), args, true);
    return result == -ETIMEDOUT && left > MIXED_SLICE ? CALL_AGAIN : result;
}

static long begin_waitv(struct thread *t) {
    struct entry entries[WAITV_LIMIT];
    uint32_t total = (uint32_t)call_arg(t, 1), shared = 0;
    int clock = (int)call_arg(t, 4);
    if (sys(call_number(t), 0, 0, 0, 0, 0) == -ENOSYS)
        return -ENOSYS;
    if (call_arg(t, 2) || !total || total > WAITV_LIMIT || !call_arg(t, 0) ||
        (call_arg(t, 3) && clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC))
        return -EINVAL;
    if (!user_read(entries, (uintptr_t)call_arg(t, 0), total * sizeof *entries))
        return -EFAULT;
    for (uint32_t i = 0; i < total; i++) {
        const struct entry *entry = &entries[i];
        if ((entry->flags & ~(unsigned)FUTEX_PRIVATE_FLAG) != SIZE_32 || entry->reserved ||
            entry->value >> 32 || entry->address % 4)
            return -EINVAL;
        shared += !(entry->flags & FUTEX_PRIVATE_FLAG) && mapping_is_shared(entry->address);
    }
    if (shared == total)
        return call_blocks(t);
    long error = futex_begin(t, true, clock == CLOCK_REALTIME);
    t->wait.futexes.waiters = NULL;
    t->wait.futexes.count = 0;
    if (error || shared)
        return error ? error : wait_mixed(t);
    if (!(t->wait.futexes.waiters = alloc(total * sizeof(struct futex_waiter))))
        return -ENOMEM;
    for (uint32_t i = 0; i < total; t->wait.futexes.count = ++i) {
        struct futex_waiter *waiter = &t->wait.futexes.waiters[i];
        *waiter = (struct futex_waiter){.g = &t->g, .bits = FUTEX_BITSET_MATCH_ANY};
        struct futex_bucket *bucket = futex_lock(entries[i].address);
        error = futex_enqueue_if_locked(waiter, entries[i].address, (uint32_t)entries[i].value);
        futex_unlock(bucket);
        if (error)
            return end_waitv(t, error);
    }
    return CALL_AGAIN;
}

long call_futex_waitv(struct thread *t) {
    if (!t->waiting)
        return begin_waitv(t);
    if (!t->wait.futexes.waiters)
        return wait_mixed(t);
    for (uint32_t i = 0; i < t->wait.futexes.count; i++)
        if (load_acquire(&t->wait.futexes.waiters[i].woken))
            return end_waitv(t, i);
    if (call_is_overdue(t))
        return end_waitv(t, -ETIMEDOUT);
    return signal_is_due(t) ? end_waitv(t, -ERESTARTSYS)
                            : call_park(t, WEFT_WAIT_FUTEX, t->wait.futexes.waiters->address);
}

// Answers the call as futex(2) with these arguments.
static long as_futex(struct thread *t, const long args[6]) {
    struct weft_registers saved = t->g.pub.regs;
    call_set_args(t, SYS_futex, args);
    long result = call_futex(t);
    t->g.pub.regs = saved;
    return result;
}

long call_futex2(struct thread *t) {
    enum { WAKE = 454, WAIT = 455 };
    long number = call_number(t);
    struct entry pair[2] = {{.flags = (uint32_t)call_arg(t, 3)}};
    if (!t->waiting && sys(number, 0, 0, 0, 0, 0) == -ENOSYS)
        return -ENOSYS;
    if (number != WAKE && number != WAIT &&
        (call_arg(t, 1) || !user_read(pair, (uintptr_t)call_arg(t, 0), sizeof pair)))
        return call_direct(t);
    long private = pair[0].flags & FUTEX_PRIVATE_FLAG;
    if (pair[0].flags - private != SIZE_32)
        return -EINVAL;
    if (number == WAKE)
        return (int)call_arg(t, 2) == 0 ? 0
                                        : as_futex(t, (long[6]){call_arg(t, 0), FUTEX_WAKE_BITSET | private,
                                                                call_arg(t, 2), 0, 0, call_arg(t, 1)});
    if (number == WAIT) {
        long clock = call_arg(t, 4) && call_arg(t, 5) == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0;
        return as_futex(t, (long[6]){call_arg(t, 0), FUTEX_WAIT_BITSET | private | clock, call_arg(t, 1),
                                     call_arg(t, 4), 0, call_arg(t, 2)});
    }
    return as_futex(t, (long[6]){(long)pair[0].address, FUTEX_CMP_REQUEUE | private, call_arg(t, 2),
                                 call_arg(t, 3), (long)pair[1].address, (long)pair[0].value});
}
