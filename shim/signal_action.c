// Dispositions. The kernel has the program's SIG_DFL and SIG_IGN, and Weft's handler in place of any other.
#include "preempt/handler.h"
#include "sched/m.h"
#include "shim/call.h"
#include "shim/condvar.h"
#include "shim/signal.h"

#include <unistd.h>

enum { RESTORER = 0x04000000, EXPOSE_TAG_BITS = 0x800 };
#define KNOWN_FLAGS                                                                                          \
    (SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | SA_RESETHAND |        \
     RESTORER | EXPOSE_TAG_BITS)
#define IGNORED_BY_DEFAULT                                                                                   \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))
#define STOPPING (SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

struct lock action_lock;
_Atomic uint64_t signals_handled;
static struct action actions[SIGNAL_COUNT + 1];

static long set_real(int number, const struct action *action) {
    return sys(SYS_rt_sigaction, number, action, 0, sizeof action->mask);
}

static bool needs_weft_handler(int number) {
    return actions[number].handler > HANDLER_IGNORE || SIGNAL_BIT(number) & SIGNALS_OPEN;
}

static void install(int number) {
    bool handled = actions[number].handler > HANDLER_IGNORE;
    if (number == SIGNAL_CANCEL && handled)
        condvar_expect_cancellation();
    signals_handled = (signals_handled & ~SIGNAL_BIT(number)) | (handled ? SIGNAL_BIT(number) : 0);
    // SA_RESTART makes the kernel rewind the calls that may restart, which is how we learn which they are.
    struct action weft = {
        .handler = (uintptr_t)handler_main,
        .flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | RESTORER |
                 (actions[number].flags & (SA_NOCLDSTOP | SA_NOCLDWAIT)),
        .restorer = (uintptr_t)context_restorer,
        .mask = ~UINT64_C(0),
    };
    set_real(number, needs_weft_handler(number) ? &weft : &actions[number]);
}

void action_adopt_all(void) {
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        sys(SYS_rt_sigaction, number, 0, &actions[number], sizeof(uint64_t));
        if (needs_weft_handler(number))
            install(number);
    }
}

void action_clear_handlers(void) {
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        actions[number] = (struct action){.handler = actions[number].handler == HANDLER_IGNORE};
        install(number);
    }
}

void action_go_native(bool without_handlers) {
    for (int number = 1; number <= SIGNAL_COUNT; number++)
        if (needs_weft_handler(number) && (!without_handlers || actions[number].handler == HANDLER_IGNORE))
            set_real(number, &actions[number]);
}

void action_expose_ignored(bool expose) {
    lock_acquire(&action_lock);
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        if (!(SIGNAL_BIT(number) & SIGNALS_OPEN) || actions[number].handler != HANDLER_IGNORE)
            continue;
        if (expose)
            set_real(number, &actions[number]);
        else
            install(number);
    }
    lock_release(&action_lock);
    // Ignoring SIGURG discarded any kick that was on its way.
    for (struct m *m = weft_root.ms; m && !expose && actions[SIGURG].handler == HANDLER_IGNORE;
         m = m->pub.next)
        if (atomic_exchange(&m->kicked, false))
            m_kick(m, true);
}

bool action_is_default(int number) {
    return __atomic_load_n(&actions[number].handler, __ATOMIC_RELAXED) == HANDLER_DEFAULT;
}

bool action_ignores(int number) {
    uintptr_t handler = __atomic_load_n(&actions[number].handler, __ATOMIC_RELAXED);
    // The first process of a pid namespace gets no signal that it has not asked for.
    return handler == HANDLER_IGNORE ||
           (handler == HANDLER_DEFAULT && (SIGNAL_BIT(number) & IGNORED_BY_DEFAULT || process_id == 1));
}

static void reset_locked(int number) {
    actions[number].handler = HANDLER_DEFAULT;
    if (!(SIGNAL_BIT(number) & IGNORED_BY_DEFAULT)) // that would discard those pending
        install(number);
}

struct action action_take(int number) {
    lock_acquire(&action_lock);
    struct action action = actions[number];
    if (action.handler > HANDLER_IGNORE && action.flags & SA_RESETHAND)
        reset_locked(number);
    lock_release(&action_lock);
    return action;
}

void action_set_default(int number) {
    lock_acquire(&action_lock);
    reset_locked(number);
    lock_release(&action_lock);
}

void action_perform_default(struct thread *t, const siginfo_t *info) {
    int number = info->si_signo;
    bool stops = SIGNAL_BIT(number) & STOPPING;
    uint64_t mask = m_set_real_mask(~UINT64_C(0));
    if (!stops)
        set_real(number, &(struct action){.handler = HANDLER_DEFAULT});
    if (sys(SYS_rt_tgsigqueueinfo, process_id, m_self()->pub.tid, number, info) < 0)
        sys(SYS_kill, process_id, number);
    if (t && !stops)
        frame_resume_to_die(t, number);
    m_set_real_mask(~SIGNAL_BIT(number));
    m_set_real_mask(mask);
}

long call_sigaction(struct thread *t) {
    int number = (int)call_arg(t, 0);
    uintptr_t new_address = (uintptr_t)call_arg(t, 1), old_address = (uintptr_t)call_arg(t, 2);
    struct action wanted;
    if (call_arg(t, 3) != sizeof(uint64_t))
        return -EINVAL;
    if (new_address && !user_read(&wanted, new_address, sizeof wanted))
        return -EFAULT;
    if (number < 1 || number > SIGNAL_COUNT || (new_address && SIGNAL_BIT(number) & SIGNALS_UNBLOCKABLE))
        return -EINVAL;
    lock_acquire(&action_lock);
    struct action old = actions[number];
    if (new_address) {
        wanted.flags &= KNOWN_FLAGS;
        wanted.mask &= ~SIGNALS_UNBLOCKABLE;
        actions[number] = wanted;
        install(number);
    }
    lock_release(&action_lock);
    if (new_address && action_ignores(number))
        queue_discard_everywhere(SIGNAL_BIT(number));
    signal_sync_mask(t);
    return old_address && !user_write(old_address, &old, sizeof old) ? -EFAULT : 0;
}

void program_take_foreign_signal(int number, siginfo_t *info, void *ucontext) {
    if (actions[number].handler > HANDLER_IGNORE)
        ((void (*)(int, siginfo_t *, void *))actions[number].handler)(number, info, ucontext);
    else if (!action_ignores(number))
        sys(SYS_kill, sys(SYS_getpid), SIGKILL); // resetting the shared handler would kill its parent too
}
