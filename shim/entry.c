// The runtime's main loop: answer the G's call, attend to it, and return some G to the program.
#include "sched/m.h"
#include "shim/call.h"
#include "shim/request.h"
#include "shim/seccomp.h"
#include "shim/signal.h"

const size_t program_g_size = (sizeof(struct thread) + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
const size_t program_m_size = sizeof(struct machine);

const struct call calls[WEFT_CALLS] = {
#define CALL(number, name, treatment, handler) [number] = {#name, call_##handler},
#include "shim/calls.def"
#undef CALL
};

static call_handler *const functions[CALL_FUNCTIONS_END - CALL_FIRST_FUNCTION] = {
    call_settle, call_lock_to_m,    call_register_robust_list, call_is_shared,
    call_adopt,  call_condvar_wait, call_condvar_leave,        call_condvar_end,
};
_Static_assert(COUNT_OF(functions) <= CALL_MOST_FUNCTIONS, "the scheduler knows them by this range");

static inline __attribute__((always_inline)) long dispatch(struct thread *t) {
    unsigned long number = (unsigned long)call_number(t);
    t->g.pub.call = (int16_t)number;
    if (number == CALL_CONDVAR_WAIT) // the hottest, spared the indirect call
        return call_condvar_wait(t);
    if (number - CALL_FIRST_FUNCTION < COUNT_OF(functions))
        return functions[number - CALL_FIRST_FUNCTION](t);
    if (unlikely(load_relaxed(&t->g.domain->filter)) && !t->waiting) {
        long refusal = 0;
        if (seccomp_refuses(t, &refusal))
            return refusal;
    }
    if (likely(number < WEFT_CALLS && calls[number].handler))
        return calls[number].handler(t);
    t->g.pub.call = -1;
    return call_may_block(t);
}

static APART void finish_unusually(struct thread *t, long result) {
    if (t->call_pinned) {
        t->call_pinned = false;
        t->g.pins--;
        t->g.attention |= ATTEND_PLACE;
    }
    if (t->visiting)
        request_end_visit(t);
    if (result == -EPIPE || result == -EFBIG)
        signal_collect(t);
    if (result <= -ERESTARTSYS && result >= -ERESTARTNOHAND)
        t->restart = (int16_t)-result;
    else
        call_set_result(t, result);
    if (t->restart || t->has_saved_mask)
        t->g.attention |= ATTEND_SIGNAL;
}

inline __attribute__((always_inline)) void call_finish(struct thread *t, long result) {
    t->g.in_call = t->waiting = t->has_blocked = false;
    store_relaxed(&t->g.realtime, false);
    if (unlikely(result < 0 || t->call_pinned || t->visiting || t->has_saved_mask))
        finish_unusually(t, result);
    else
        call_set_result(t, result);
}

long call_needs_leader(struct thread *t) {
    struct m *m = m_self();
    if (!g_is_main(&t->g) || t->call_pinned)
        return 0;
    t->call_pinned = true;
    t->g.pins++;
    if (m->leader)
        return 0;
    sched_move_to_leader(m, &t->g);
    return CALL_SWITCHED;
}

long call_read_time(uintptr_t address, int64_t *time) {
    struct timespec spec;
    if (!user_read(&spec, address, sizeof spec))
        return -EFAULT;
    if (spec.tv_sec < 0 || (unsigned long)spec.tv_nsec >= SECOND)
        return -EINVAL;
    *time = time_from_spec(spec);
    return 0;
}

static bool takes_attention(struct g *g, enum attention why) {
    return load_relaxed(&g->attention) & why && atomic_fetch_and(&g->attention, ~why);
}

// What may be done in the middle of a call. Returns false if the M should start over, perhaps with another G.
static APART bool attend_m(struct m *m, struct g *g) {
    if (load_relaxed(&m->interrupted))
        program_serve_m(m);
    if (takes_attention(g, ATTEND_PLACE)) {
        signal_sync_mask(thread_of(sched_place(m, g)));
        return false;
    }
    if (takes_attention(g, ATTEND_REQUEST)) {
        request_serve(thread_of(g));
        return false;
    }
    return true;
}

static inline bool needs_attention(const struct m *m, const struct g *g) {
    return load_relaxed(&g->attention) | load_relaxed(&m->interrupted);
}

// Runs the M's G, and those that follow it, until one has no call to finish.
static inline __attribute__((always_inline)) struct g *answer_calls(struct m *m, struct g *g) {
    while (g->in_call) {
        if (unlikely(needs_attention(m, g)) && !attend_m(m, g)) {
            g = m->pub.g;
            continue;
        }
        long result = dispatch(thread_of(g));
        if (likely((unsigned long)(result - CALL_SWITCHED) > CALL_PARK - CALL_SWITCHED)) {
            call_finish(thread_of(g), result);
            break;
        }
        g = result == CALL_PARK ? sched_park(m, g) : m->pub.g;
    }
    return g;
}

// Left by a jump: after a real system call every `ret` is mispredicted.
void program_enter(struct g *g) {
    g->in_call = true;
    cpu_resume(answer_calls(m_self(), g));
}

struct g *program_attend(void) {
    struct m *m = m_self();
    for (;;) {
        struct g *g = answer_calls(m, m->pub.g);
        struct thread *t = thread_of(g);
        if (machine_self()->has_fault)
            signal_deliver_fault(t);
        if (!attend_m(m, g))
            continue;
        if (takes_attention(g, ATTEND_SIGNAL))
            signal_deliver(t);
        // Preempted, it may run elsewhere and come back here in the middle of a call.
        if (!g->in_call && sched_preempt(m, g) == g && !g->in_call && !needs_attention(m, g))
            return g;
    }
}

static void prefetch_lines(uintptr_t address) {
    __builtin_prefetch((const void *)address, 1);
    __builtin_prefetch((const void *)(address + CACHE_LINE), 1);
}

// Its innermost frames, glibc's record of it, and for a read the buffer, the frame around it and the file.
void program_prefetch(const struct g *g) {
    const struct thread *t = (const struct thread *)g;
    prefetch_lines(g->pub.regs.rsp);
    prefetch_lines(g->pub.tls);
    prefetch_lines(g->pub.tls + (uintptr_t)load_relaxed(&thread_id_offset));
    if (g->pub.reason != WEFT_WAIT_READ)
        return;
    prefetch_lines((uintptr_t)call_arg(t, 1));
    prefetch_lines((uintptr_t)(call_arg(t, 1) + call_arg(t, 2)));
    prefetch_lines((uintptr_t)t->wait.io.wait.file);
}

void program_serve_m(struct m *m) {
    atomic_exchange(&m->interrupted, 0);
    signal_serve_inbox();
}
