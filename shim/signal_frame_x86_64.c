// Signal frames, laid out as the kernel's are, and rt_sigreturn.
#include "sched/layout_x86_64.h"
#include "sched/m.h"
#include "shim/call.h"
#include "shim/patch/patch.h"
#include "shim/signal.h"

#define USER_SEGMENTS (UINT64_C(0x2b) << 48 | 0x33)

enum {
    RED_ZONE = 128,
    CONTEXT_FLAGS = 7,        // UC_FP_XSTATE, UC_SIGCONTEXT_SS and UC_STRICT_RESTORE_SS
    RESTORED_FLAGS = 0x40dd5, // those that a handler may change
};

struct context {
    uint64_t flags, link;
    stack_t stack;
    struct weft_registers regs;
    uint64_t segments, error, trap, old_mask, address, vector_state, reserved[8];
    uint64_t mask;
};

struct frame {
    uintptr_t restorer;
    struct context context;
    siginfo_t info;
};

_Static_assert(offsetof(struct context, mask) == offsetof(ucontext_t, uc_sigmask), "the kernel's layout");

static struct context describe(const struct thread *t, uint64_t mask) {
    struct context context = {
        .flags = CONTEXT_FLAGS,
        .stack = t->alternate_stack,
        .regs = t->g.pub.regs,
        .segments = USER_SEGMENTS,
        .old_mask = mask,
        .mask = mask,
    };
    context.regs.rip = patch_original_pc(context.regs.rip); // unwinders stop in a stub
    return context;
}

bool frame_push(struct thread *t, const struct action *action, const struct fault *signal, uint64_t mask) {
    struct weft_registers *regs = &t->g.pub.regs;
    const stack_t *stack = &t->alternate_stack;
    uintptr_t sp = regs->rsp - RED_ZONE;
    bool alternate = signal_stack_flags(t, regs->rsp) == SS_ONSTACK;
    if (action->flags & SA_ONSTACK && signal_stack_flags(t, sp) == 0) {
        sp = (uintptr_t)stack->ss_sp + stack->ss_size;
        alternate = true;
    }
    struct frame frame = {action->restorer, describe(t, mask), signal->info};
    frame.context.error = signal->error;
    frame.context.trap = signal->trap;
    frame.context.address = signal->address;
    frame.context.vector_state = (sp - context_frame_size()) & -64UL;
    if (signal->trap && (uintptr_t)frame.info.si_addr == regs->rip)
        frame.info.si_addr = (void *)frame.context.regs.rip;
    sp = ((frame.context.vector_state - sizeof frame) & -16UL) - sizeof frame.restorer;
    if ((alternate && sp - (uintptr_t)stack->ss_sp - 1 >= stack->ss_size) ||
        !context_frame_save(frame.context.vector_state) || !user_write(sp, &frame, sizeof frame))
        return false;

    if ((unsigned)stack->ss_flags & STACK_AUTODISARM)
        t->alternate_stack = (stack_t){.ss_flags = SS_DISABLE};
    context_reset();
    regs->rdi = (uint64_t)signal->info.si_signo;
    regs->rsi = sp + offsetof(struct frame, info);
    regs->rdx = sp + offsetof(struct frame, context);
    regs->rax = 0;
    regs->rsp = sp;
    regs->rip = action->handler;
    regs->flags &= ~(uint64_t)(FLAG_TRAP | FLAG_DIRECTION);
    return true;
}

long call_sigreturn(struct thread *t) {
    struct weft_registers *regs = &t->g.pub.regs;
    struct context context;
    call_finish(t, 0);
    if (!user_read(&context, regs->rsp, sizeof context) || !context_frame_restore(context.vector_state)) {
        signal_force(t, &(struct fault){.info = {.si_signo = SIGSEGV, .si_code = SI_KERNEL}});
        return CALL_SWITCHED;
    }
    context.regs.flags = (regs->flags & ~(uint64_t)RESTORED_FLAGS) | (context.regs.flags & RESTORED_FLAGS);
    *regs = context.regs;
    signal_set_alternate_stack(t, &context.stack);
    signal_set_mask(t, context.mask);
    return CALL_SWITCHED;
}

void frame_resume_to_die(struct thread *t, int number) {
    _Alignas(64) char vector_state[M_SIGNAL_STACK_BYTES / 2];
    struct context context = describe(t, ~SIGNAL_BIT(number));
    context.stack = (stack_t){.ss_flags = SS_DISABLE};
    if (context_frame_save((uintptr_t)vector_state))
        context.vector_state = (uintptr_t)vector_state;
    context_sigreturn(&context);
}
