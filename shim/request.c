// Requests between threads.
#include "shim/request.h"

#include "sched/domain.h"
#include "shim/pin.h"
#include "shim/signal.h"

long request_make(struct thread *t, struct thread *target, long (*serve)(struct thread *, struct thread *)) {
    lock_acquire(&target->signals.lock);
    bool alive = !target->exiting;
    t->wait.request = (struct request){.next = target->requests, .caller = t, .serve = serve};
    if (alive)
        target->requests = &t->wait.request;
    lock_release(&target->signals.lock);
    if (!alive)
        return -ESRCH;
    call_wait_until(t, NEVER, false);
    t->g.pub.awaited = (uint64_t)target->g.pub.id;
    g_alert(&target->g, ATTEND_REQUEST, true);
    return CALL_AGAIN;
}

long request_await(struct thread *t) {
    if (!t->wait.request.done)
        return call_park(t, WEFT_WAIT_THREAD, t->g.pub.awaited);
    t->waiting = false;
    return t->wait.request.result;
}

static void complete(struct request *request, long result) {
    struct thread *caller = request->caller;
    request->result = result;
    request->done = true;
    g_wake(&caller->g);
}

static struct request *take(struct thread *t) {
    lock_acquire(&t->signals.lock);
    struct request *request = t->requests;
    if (request)
        t->requests = request->next;
    lock_release(&t->signals.lock);
    return request;
}

void request_serve(struct thread *t) {
    if (t->ended_domain) {
        domain_await_ends();
        t->ended_domain = false;
    }
    bool has_work = t->requests;
    if (has_work && !t->visiting && g_is_main(&t->g)) { // main serves them on the leader
        t->visiting = true;
        thread_bond(t, WEFT_CAUSE_THREAD_STATE);
    } else if (has_work) {
        struct request *request = take(t);
        complete(request, request->serve(t, request->caller));
    }
    if (has_work)
        t->g.attention |= ATTEND_REQUEST; // one at a time, as each may move the thread
}

void request_end_visit(struct thread *t) {
    t->visiting = false;
    thread_unbond(t);
}

void request_close(struct thread *t) {
    lock_acquire(&t->signals.lock);
    store_relaxed(&t->exiting, true);
    struct request *request = t->requests;
    t->requests = NULL;
    lock_release(&t->signals.lock);
    if (g_is_main(&t->g))
        signal_sync_owned_masks();
    for (struct request *next; request; request = next) {
        next = request->next;
        complete(request, -ESRCH);
    }
}
