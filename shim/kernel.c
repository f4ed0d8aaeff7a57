// Calls that the kernel really makes, and may block in.
#include "shim/call.h"
#include "shim/signal.h"

// With no M to take over its P, a G waits for one to come back. It tries anyway when its turn comes, and
// the monitor evicts it if it does block.
static long await_turn(struct thread *t) {
    call_park(t, WEFT_WAIT_KERNEL_THREAD, 0);
    t->g.deadline = NEVER;
    return CALL_PARK;
}

static APART long after_interruption(struct thread *t, long result) {
    struct m *m = m_self();
    bool interrupted = load_relaxed(&m->interrupted);
    program_serve_m(m);
    t->has_blocked |= result != -ERESTARTNOINTR;
    bool evicted = atomic_exchange(&m->evicted, false);
    if (signal_is_due(t))
        return result == -EINTR ? -ERESTARTNOHAND : t->has_blocked ? -ERESTARTSYS : result;
    if (result == -EINTR && !interrupted)
        return result; // the kernel's own, as after SIGSTOP
    if (!evicted || t->g.pins)
        return CALL_AGAIN;
    stall_join(&t->stall, &t->g);
    return await_turn(t);
}

long kernel_call(struct thread *t, long number, const long args[6], bool blocks) {
    struct m *m = m_self();
    if (unlikely(t->stall.domain)) {
        if (stall_is_waiting(&t->stall) && !signal_is_due(t))
            return await_turn(t);
        stall_leave(&t->stall);
    }
    if (blocks)
        handoff_try(m, number);
    handoff_enter(m);
    bool signalled = unlikely(load_relaxed(&t->g.attention)) && signal_is_due(t);
    long result = -ERESTARTNOINTR;
    if (likely(!signalled && !(t->g.attention & ATTEND_REQUEST)))
        result = sys_interruptible(&m->interrupted, number, args);
    handoff_leave(m);
    if (blocks || unlikely(!m->pub.p))
        signal_catch_up(t);
    if (likely(result >= 0) || (result != -EINTR && result != -ERESTARTSYS && result != -ERESTARTNOINTR))
        return result;
    return after_interruption(t, result);
}

static long call_unchanged(struct thread *t, bool blocks) {
    long args[6];
    call_args(t, args);
    return kernel_call(t, call_number(t), args, blocks);
}

long call_may_block(struct thread *t) {
    return call_unchanged(t, false);
}

long call_blocks(struct thread *t) {
    return call_unchanged(t, true);
}

long call_direct(struct thread *t) {
    long args[6];
    call_args(t, args);
    return sys_args(call_number(t), args);
}

// The two above, for a caller with nothing more to do. After a real call every `ret` is mispredicted, so
// these go straight back to the program.
FLAT long call_plain(struct thread *t) {
    return call_conclude(t, call_may_block(t));
}

FLAT long call_quick(struct thread *t) {
    return call_conclude(t, call_direct(t));
}

long call_refuse(struct thread *t) {
    (void)t;
    return -ENOSYS;
}
