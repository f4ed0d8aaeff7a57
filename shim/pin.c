// Threads that need an M of their own, and the calls that make them so.
#include "shim/pin.h"

#include "shim/request.h"

#include <linux/futex.h>

void thread_bond(struct thread *t, unsigned cause) {
    t->g.bound_for = (uint8_t)cause;
    t->g.bonds++;
    t->g.attention |= ATTEND_PLACE;
}

void thread_unbond(struct thread *t) {
    if (--t->g.bonds == 0)
        g_alert(&t->g, ATTEND_PLACE, false);
}

static long tie_self(struct thread *t, struct thread *caller) {
    (void)caller;
    if (!t->tied)
        thread_bond(t, WEFT_CAUSE_IDENTITY);
    t->tied = true;
    return CALL_AGAIN;
}

long thread_tie(struct thread *t, struct thread *target) {
    if (t->waiting)
        return request_await(t);
    if (!target->tied)
        return target == t ? tie_self(t, t) : request_make(t, target, tie_self);
    struct m *m = target->g.pub.m;
    return g_is_main(&target->g) ? process_id : m ? m->pub.tid : -ESRCH;
}

// For calls that leave state on the calling kernel thread, or that only the same one may follow up.
long call_ties(struct thread *t) {
    long tid = thread_tie(t, t);
    return tid < 0 ? tid : call_may_block(t);
}

long call_lock_to_m(struct thread *t) {
    if (call_arg(t, 0)) {
        t->locks++;
        thread_bond(t, WEFT_CAUSE_REQUESTED);
    } else if (t->locks) {
        t->locks--;
        thread_unbond(t);
    }
    return 0;
}

long call_settle(struct thread *t) {
    t->g.attention |= ATTEND_PLACE;
    return 0;
}

long call_register_robust_list(struct thread *t) {
    machine_self()->robust_list = t->robust_list;
    return sys(SYS_set_robust_list, t->robust_list, sizeof(struct robust_list_head));
}
