// Each thread's mask and alternate stack, the Ms' real masks, and the calls that wait for a signal.
#include "sched/m.h"
#include "shim/call.h"
#include "shim/signal.h"

#define TERMINAL_ACCESS (SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))
#define USER_DEFINED (SIGNAL_BIT(SIGUSR1) | SIGNAL_BIT(SIGUSR2) | -SIGNAL_BIT(SIGNAL_CANCEL))

enum { SMALLEST_STACK = 2048 };

static _Atomic uint64_t aimed = SIGNAL_BIT(SIGIO); // see signal_note_aimed

void signal_set_real_mask(uint64_t mask) {
    struct machine *machine = machine_self();
    mask |= SIGNALS_UNBLOCKABLE; // so that it is never 0, which means unknown
    if (machine->real_mask == mask)
        return;
    machine->real_mask = mask; // first, as the handler may change both
    m_set_real_mask(mask);
}

static bool is_any_domain_shared(void) {
    const struct domain *domain = weft_root.domains;
    while (domain && !(domain->shared && domain->pub.g_count))
        domain = domain->pub.next;
    return domain;
}

static bool has_lasting_router(const struct thread *t) {
    struct g *main = weft_root.main_g;
    return t->g.domain->shared || (!thread_of(main)->exiting && main->domain->shared);
}

// The kernel wakes any thread that has a process signal open, and so cuts its call short even if the signal
// is ignored or goes to another G. So an owned M opens as few as it can.
uint64_t signal_left_to_router(const struct thread *t) {
    static const int often_ignored[] = {SIGCHLD, SIGWINCH, SIGHUP};
    if (!m_self()->owned)
        return ~UINT64_C(0);
    // A child can signal the thread that forked it; see process_real_id.
    if (!m_self()->leader && has_lasting_router(t))
        return ~(TERMINAL_ACCESS | (t->g.bonds ? USER_DEFINED : 0) | (t->tied ? aimed : 0));
    uint64_t ignored = 0;
    for (size_t i = 0; i < COUNT_OF(often_ignored); i++)
        ignored |= action_ignores(often_ignored[i]) ? SIGNAL_BIT(often_ignored[i]) : 0;
    return is_any_domain_shared() ? ignored : 0;
}

void signal_sync_owned_masks(void) {
    atomic_thread_fence(memory_order_seq_cst); // an M that becomes owned later sees main's change
    for (struct m *m = weft_root.ms; m; m = m->pub.next) {
        struct g *g = m->pub.g;
        if (g && m->owned && !m->leader)
            g_alert(g, ATTEND_PLACE, true);
    }
}

void signal_note_aimed(long number) {
    if (number > 0 && number <= SIGNAL_COUNT &&
        !(atomic_fetch_or(&aimed, SIGNAL_BIT(number)) & SIGNAL_BIT(number)))
        signal_sync_owned_masks();
}

void signal_sync_mask(struct thread *t) {
    // While the mirror is shut, what follows a pending signal stays in the kernel, in order.
    bool mirror = t && m_self()->owned && !machine_self()->inbox_pending && !(t->signals.pending & ~t->mask);
    signal_set_real_mask((mirror ? t->mask | signal_left_to_router(t) : ~UINT64_C(0)) & ~SIGNALS_OPEN);
}

void signal_show_terminal_bits(struct thread *t) {
    if (!m_self()->owned)
        signal_set_real_mask(~SIGNALS_OPEN & ~(TERMINAL_ACCESS & ~t->mask));
}

static APART void mask_changed_slowly(struct thread *t, uint64_t old, uint64_t mask, uint64_t shown) {
    uint64_t opened = old & ~mask;
    // A signal sent while it was blocked is due before the call returns, and the router may not have seen
    // it yet. Only glibc blocks the cancellation signal, and only for moments of its own.
    if (opened & signals_unwatched ||
        (opened & signal_left_to_router(t) && !(old & SIGNAL_BIT(SIGNAL_CANCEL))))
        signal_route();
    if (signal_pending(t) & ~mask)
        t->g.attention |= ATTEND_SIGNAL;
    signal_retarget(mask & ~shown);
    signal_sync_mask(t);
}

// pthread_create blocks everything for a moment, in both the parent and the child. The router is not shown
// that, which saves three fences: a signal that it gives either of them just waits for the moment to pass.
void signal_set_mask(struct thread *t, uint64_t mask) {
    mask &= ~SIGNALS_UNBLOCKABLE;
    uint64_t old = load_relaxed(&t->mask), shown = load_relaxed(&t->shown_mask);
    store_relaxed(&t->mask, mask);
    if (t->creating && mask & ~old & SIGNAL_BIT(SIGNAL_CANCEL) && !m_self()->owned)
        return;
    if (mask != shown)
        t->shown_mask = mask; // a fence: it pairs with the router, which looks after its own change
    signal_note_accepted(~mask);
    if (signal_pending(t) | signals_unwatched || m_self()->owned ||
        (old & ~mask && !(old & SIGNAL_BIT(SIGNAL_CANCEL))))
        mask_changed_slowly(t, old, mask, shown);
}

long signal_set_temporary_mask(struct thread *t, uintptr_t address, size_t size) {
    uint64_t mask = 0;
    if (!address || t->has_saved_mask)
        return 0;
    if (size != sizeof mask)
        return -EINVAL;
    if (!user_get64(&mask, address))
        return -EFAULT;
    t->saved_mask = t->mask;
    t->has_saved_mask = true;
    signal_set_mask(t, mask);
    return 0;
}

FLAT long call_sigprocmask(struct thread *t) {
    uintptr_t new_address = (uintptr_t)call_arg(t, 1), old_address = (uintptr_t)call_arg(t, 2);
    uint64_t old = load_relaxed(&t->mask), set = 0;
    int how = (int)call_arg(t, 0);
    if (call_arg(t, 3) != sizeof set)
        return -EINVAL;
    if (new_address) {
        if (!user_get64(&set, new_address))
            return -EFAULT;
        if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
            return -EINVAL;
        signal_set_mask(t, how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set);
    }
    return old_address && !user_put64(old_address, old) ? -EFAULT : 0;
}

long call_sigpending(struct thread *t) {
    uint64_t pending = 0;
    size_t size = (size_t)call_arg(t, 1);
    if (size > sizeof pending)
        return -EINVAL;
    sys(SYS_rt_sigpending, &pending, sizeof pending);
    pending = (pending | signal_pending(t)) & t->mask;
    return user_write((uintptr_t)call_arg(t, 0), &pending, size) ? 0 : -EFAULT;
}

long call_pause(struct thread *t) {
    call_wait_until(t, NEVER, false);
    return signal_is_due(t) ? -ERESTARTNOHAND : call_park(t, WEFT_WAIT_SIGNAL, 0);
}

long call_sigsuspend(struct thread *t) {
    long error = call_arg(t, 0)
                     ? signal_set_temporary_mask(t, (uintptr_t)call_arg(t, 0), (size_t)call_arg(t, 1))
                     : -EFAULT;
    return error ? error : call_pause(t);
}

static long begin_sigtimedwait(struct thread *t) {
    uint64_t set = 0;
    int64_t timeout = NEVER;
    if (call_arg(t, 3) != sizeof set)
        return -EINVAL;
    if (!user_get64(&set, (uintptr_t)call_arg(t, 0)))
        return -EFAULT;
    long error = call_arg(t, 2) ? call_read_time((uintptr_t)call_arg(t, 2), &timeout) : 0;
    if (error)
        return error;
    call_wait_until(t, time_add(clock_now(), timeout), false);
    t->awaited_signals = set & ~SIGNALS_UNBLOCKABLE;
    signal_note_accepted(set);
    signal_route();
    return 0;
}

static long await_signal(struct thread *t, siginfo_t *info) {
    uint64_t set = t->awaited_signals;
    int number = signal_take(t, set, info);
    if (number)
        return number;
    int64_t left = call_time_left(t);
    if (signal_is_due(t) && left > 0)
        return -EINTR;
    if (!(set & ~signal_left_to_router(t)))
        return left > 0 ? call_park(t, WEFT_WAIT_SIGNAL, 0) : -EAGAIN;
    // Timers and descriptors can aim signals at an owned M, where no router sees them.
    struct timespec limit = time_to_spec(left);
    set &= ~SIGNAL_BIT(SIGURG);
    long args[6] = {(long)&set, (long)info, left == NEVER ? 0 : (long)&limit, sizeof set};
    long result = kernel_call(t, SYS_rt_sigtimedwait, args, true);
    // A bare EINTR means that the router was quicker, and has the signal.
    return result == -EINTR || (result <= -ERESTARTSYS && result >= -ERESTARTNOHAND) ? CALL_AGAIN : result;
}

long call_sigtimedwait(struct thread *t) {
    siginfo_t info;
    long result = t->waiting ? 0 : begin_sigtimedwait(t);
    if (result == 0)
        result = await_signal(t, &info);
    if (call_is_unfinished(result))
        return result;
    signal_retarget(atomic_exchange(&t->awaited_signals, 0));
    return result > 0 && call_arg(t, 1) && !user_write((uintptr_t)call_arg(t, 1), &info, sizeof info)
               ? -EFAULT
               : result;
}

int signal_stack_flags(const struct thread *t, uintptr_t sp) {
    const stack_t *stack = &t->alternate_stack;
    if (!stack->ss_size)
        return SS_DISABLE;
    return !((unsigned)stack->ss_flags & STACK_AUTODISARM) &&
                   sp - (uintptr_t)stack->ss_sp - 1 < stack->ss_size
               ? SS_ONSTACK
               : 0;
}

long signal_set_alternate_stack(struct thread *t, const stack_t *stack) {
    unsigned mode = (unsigned)stack->ss_flags & ~STACK_AUTODISARM;
    if (signal_stack_flags(t, t->g.pub.regs.rsp) == SS_ONSTACK)
        return -EPERM;
    if (mode != 0 && mode != SS_DISABLE && mode != SS_ONSTACK)
        return -EINVAL;
    if (mode != SS_DISABLE && stack->ss_size < SMALLEST_STACK)
        return -ENOMEM;
    t->alternate_stack = mode == SS_DISABLE ? (stack_t){.ss_flags = stack->ss_flags} : *stack;
    return 0;
}

long call_sigaltstack(struct thread *t) {
    stack_t old = t->alternate_stack, wanted;
    old.ss_flags =
        signal_stack_flags(t, t->g.pub.regs.rsp) | (int)((unsigned)old.ss_flags & STACK_AUTODISARM);
    if (call_arg(t, 0)) {
        long error = user_read(&wanted, (uintptr_t)call_arg(t, 0), sizeof wanted)
                         ? signal_set_alternate_stack(t, &wanted)
                         : -EFAULT;
        if (error)
            return error;
    }
    return call_arg(t, 1) && !user_write((uintptr_t)call_arg(t, 1), &old, sizeof old) ? -EFAULT : 0;
}

void signal_bar_kicks(void) {
    handoff_enter(m_self());
    while (atomic_exchange(&m_self()->kicked, true)) // a kicker then takes one to be on its way already
        sys(SYS_sched_yield);
}

uint64_t signal_lend(struct thread *t) {
    uint64_t lent = signal_pending(t) & t->mask;
    if (likely(!lent))
        return 0;
    signal_bar_kicks(); // one would merge with a lent SIGURG
    signal_set_real_mask(~UINT64_C(0));
    for (uint64_t set = lent; set; set &= set - 1) {
        int number = __builtin_ffsl((long)set);
        siginfo_t info;
        if (!(queue_peek(&t->signals, number, &info) || queue_peek(&process_signals, number, &info)) ||
            sys(SYS_rt_tgsigqueueinfo, process_id, m_self()->pub.tid, number, &info) < 0)
            lent &= ~SIGNAL_BIT(number);
    }
    return lent | SIGNAL_BIT(SIGKILL); // which marks that there is something to undo
}

void signal_take_back(struct thread *t, uint64_t lent, int consumed) {
    siginfo_t info;
    if (likely(!lent))
        return;
    uint64_t gone = consumed ? lent & SIGNAL_BIT(consumed) : 0;
    for (uint64_t set = lent & ~gone & ~SIGNAL_BIT(SIGKILL); set; set &= set - 1)
        signal_take_from_kernel(set & -set, &info); // a thread's own queue comes first
    m_self()->kicked = false;
    signal_sync_mask(t);
    handoff_leave(m_self());
    if (gone)
        signal_take(t, gone, &info);
}
