// System calls as the shim answers them.
//
// A handler reads its arguments from the thread's registers and returns the result, a restart code from
// sys.h, or one of the verdicts below. It keeps nothing on the stack while it waits: it is called again
// with `waiting` set, cleans up after itself, and must expect to have been woken for no reason.
#pragma once

#include "sched/os/user_x86_64.h"
#include "shim/abi_x86_64.h"
#include "shim/thread.h"

#include <errno.h>

enum verdict {
    CALL_PARK = -4000,     // call me again when the G is woken
    CALL_AGAIN = -4001,    // call me again once the G has been attended to
    CALL_SWITCHED = -4002, // I have dealt with the registers, and the M may have another G now
};

static inline bool call_is_unfinished(long result) {
    return result == CALL_PARK || result == CALL_AGAIN;
}

// Weft's own calls; see runtime_call.
enum {
    CALL_SETTLE = CALL_FIRST_FUNCTION,
    CALL_LOCK_TO_M,
    CALL_REGISTER_ROBUST_LIST,
    CALL_IS_SHARED,
    CALL_ADOPT,
    CALL_CONDVAR_WAIT,
    CALL_CONDVAR_LEAVE,
    CALL_CONDVAR_END,
    CALL_FUNCTIONS_END
};

typedef long call_handler(struct thread *t);

// Stores a finished call's result. Only handlers that return CALL_SWITCHED need this.
void call_finish(struct thread *t, long result);

// For a handler's last step. Goes straight back to the program with a result that is no verdict, unless the G
// is due to be preempted.
static inline long call_conclude(struct thread *t, long result) {
    const struct p *p = m_self()->pub.p;
    if (unlikely((result <= CALL_PARK && sys_failed(result)) || (p && p_slice_is_over(p))))
        return result;
    call_finish(t, result);
    cpu_resume(&t->g);
}

// Begins a wait that ends at `deadline`, on the realtime clock or else the monotonic one.
static inline void call_wait_until(struct thread *t, int64_t deadline, bool realtime) {
    t->waiting = true;
    t->deadline = deadline;
    if (unlikely(realtime))
        t->g.realtime = true; // before the clock is read, so that a step is never missed
}

static inline int64_t call_time_left(const struct thread *t) {
    if (t->deadline == NEVER)
        return NEVER;
    return t->deadline - clock_read(load_relaxed(&t->g.realtime) ? CLOCK_REALTIME : CLOCK_MONOTONIC);
}

// Whether no time is left. A distant deadline costs only a read of the coarse clock.
static inline bool call_is_overdue(const struct thread *t) {
    if (t->deadline == NEVER)
        return false;
    int64_t lately =
        clock_read(load_relaxed(&t->g.realtime) ? CLOCK_REALTIME_COARSE : CLOCK_MONOTONIC_COARSE);
    return t->deadline - lately < COARSE_CLOCK_LAG && call_time_left(t) <= 0;
}

static inline long call_park(struct thread *t, enum weft_wait_reason reason, uint64_t awaited) {
    t->has_blocked = true;
    t->g.pub.reason = reason;
    t->g.pub.awaited = awaited;
    t->g.deadline = t->deadline;
    return CALL_PARK;
}

// The first step of a park that the handler completes itself; see sched_begin_park.
static inline bool call_begin_park(struct thread *t, enum weft_wait_reason reason, uint64_t awaited) {
    call_park(t, reason, awaited);
    // Off its M, a thread's protection keys no longer open its memory to the handler.
    return !context_uses_keys() && sched_begin_park(m_self(), &t->g);
}

// Reads a timespec from the program. Returns 0, -EFAULT or -EINVAL.
long call_read_time(uintptr_t address, int64_t *time);

// For a call that must run on the leader if main makes it. Returns 0, or a verdict to pass on.
long call_needs_leader(struct thread *t);

// Whether the thread must leave descriptors alone and make its calls unchanged.
static inline bool call_stays_in_kernel(const struct thread *t) {
    return m_self()->owned || load_relaxed(&t->g.pins) || load_relaxed(&t->g.domain->filter);
}

// ---- Real calls (kernel.c) ----

// Runs a call that may block, or `blocks` for sure. Besides its result this may give a restart code, if a
// signal is due, or CALL_AGAIN or CALL_PARK if it has to be made again.
long kernel_call(struct thread *t, long number, const long args[6], bool blocks);

// The program's call, unchanged: with hand-off armed, or without.
call_handler call_may_block, call_direct;

// Every handler in the table.
#define CALL(number, name, treatment, handler) call_handler call_##handler;
#include "shim/calls.def"
#undef CALL
call_handler call_settle, call_lock_to_m, call_register_robust_list, call_is_shared, call_adopt,
    call_condvar_wait, call_condvar_leave, call_condvar_end;

struct call {
    char name[WEFT_CALL_NAME_SIZE];
    call_handler *handler;
};
extern const struct call calls[WEFT_CALLS];
