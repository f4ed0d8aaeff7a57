// Running the program's handlers, and the restart of the calls that they interrupt.
#include "sched/stack.h"
#include "shim/call.h"
#include "shim/signal.h"

static void settle_restart(struct thread *t, const struct action *action) {
    if (t->restart == ERESTARTNOHAND || (t->restart == ERESTARTSYS && !(action->flags & SA_RESTART)))
        call_set_result(t, -EINTR);
    else if (t->restart)
        t->g.pub.regs.rip -= SYSCALL_INSTRUCTION_BYTES;
    t->restart = 0;
}

static bool run_handler(struct thread *t, const struct action *action, const struct fault *signal) {
    uint64_t bit = action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(signal->info.si_signo);
    settle_restart(t, action);
    if (!frame_push(t, action, signal, t->has_saved_mask ? t->saved_mask : t->mask))
        return false;
    t->has_saved_mask = false;
    signal_set_mask(t, t->mask | action->mask | bit);
    return true;
}

// A frame that does not fit raises SIGSEGV, and if that one's does not either, it is fatal.
static void act(struct thread *t, struct fault signal, bool forced) {
    for (;; forced = true) {
        int number = signal.info.si_signo;
        struct action action = action_take(number);
        if (action.handler <= HANDLER_IGNORE || (forced && t->mask & SIGNAL_BIT(number))) {
            if (forced || !action_ignores(number))
                action_perform_default(t, &signal.info);
            return;
        }
        if (run_handler(t, &action, &signal))
            return;
        if (number == SIGSEGV)
            action_set_default(number);
        signal = (struct fault){.info = {.si_signo = SIGSEGV, .si_code = SI_KERNEL}};
    }
}

void signal_force(struct thread *t, const struct fault *fault) {
    act(t, *fault, true);
}

void signal_deliver_fault(struct thread *t) {
    struct machine *machine = machine_self();
    siginfo_t *info = &machine->fault.info;
    machine->has_fault = false;
    // A native guard page is mapped but inaccessible, while the kernel reports ours as unmapped.
    if (info->si_signo == SIGSEGV && info->si_code == SEGV_MAPERR && stack_owns((uintptr_t)info->si_addr))
        info->si_code = SEGV_ACCERR;
    signal_force(t, &machine->fault);
}

static void restore_mask(struct thread *t) {
    if (!t->has_saved_mask)
        return;
    t->has_saved_mask = false;
    signal_set_mask(t, t->saved_mask);
}

void signal_deliver(struct thread *t) {
    // A call that was not interrupted gets its old mask back before any signal is considered.
    if (!t->restart && (long)t->g.pub.regs.rax != -EINTR)
        restore_mask(t);
    for (struct fault signal = {0}; signal_take(t, ~t->mask, &signal.info);)
        act(t, signal, false);
    restore_mask(t);
    if (t->restart) { // no handler ran after all
        t->restart = 0;
        t->g.in_call = true;
    }
    signal_sync_mask(t);
}
