// The real signal handler. It runs on the M's alternate stack with every signal blocked.
//
// If it interrupted the program, it copies the general registers into the G and returns to
// `context_reenter`: sigreturn puts the vector registers back, and the G is in the runtime just as after a
// system call. If it interrupted the runtime, it only sets a flag.
#include "preempt/handler.h"

#include "sched/handoff.h"
#include "sched/layout_x86_64.h"
#include "sched/m.h"
#include "sched/os/user_x86_64.h"

#include <errno.h>
#include <linux/audit.h>
#include <string.h>

enum { CODE_USER_DISPATCH = 2 };

extern const struct fixup __start_weft_fixups[], __stop_weft_fixups[];

static bool is_within(greg_t pc, const char *start, const char *end) {
    return (uintptr_t)pc >= (uintptr_t)start && (uintptr_t)pc < (uintptr_t)end;
}

static bool is_fault(int number, const siginfo_t *info) {
    return info->si_code > 0 && !(number == SIGBUS && info->si_code == BUS_MCEERR_AO) &&
           (number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
            number == SIGTRAP);
}

// The program's own tgkill never reaches the kernel. Past RLIMIT_SIGPENDING the sender is not recorded.
static bool is_kick(const struct m *m, int number, const siginfo_t *info) {
    return number == SIGURG && ((info->si_code == SI_TKILL && info->si_pid == process_id) ||
                                (info->si_code == SI_USER && info->si_pid == 0 && m->kicked));
}

static void survive_fault(int number, greg_t *registers) {
    for (const struct fixup *fixup = __start_weft_fixups; fixup < __stop_weft_fixups; fixup++) {
        if ((greg_t)&fixup->instruction + fixup->instruction == registers[REG_RIP]) {
            registers[REG_RIP] = (greg_t)&fixup->landing + fixup->landing;
            return;
        }
    }
    // Weft's own fault: let it happen again, and kill the process.
    sys(SYS_rt_sigaction, number, (long[4]){(long)SIG_DFL}, 0, sizeof(uint64_t));
}

static void count_trap(struct m *m, uint64_t pc) {
    count(m, WEFT_COUNT_TRAPS);
    for (size_t i = 0; i < WEFT_TRAP_SITES; i++) {
        uint64_t site = load_relaxed(&weft_root.traps[i].pc);
        if (site == pc ||
            (!site && (atomic_compare_exchange_strong(&weft_root.traps[i].pc, &site, pc) || site == pc))) {
            atomic_fetch_add_explicit(&weft_root.traps[i].count, 1, memory_order_relaxed);
            return;
        }
    }
}

// For the vDSO's fallbacks when the runtime called it, and for the 32-bit entry.
static void call_in_place(const siginfo_t *info, greg_t *r) {
    if (info->si_arch == AUDIT_ARCH_X86_64) {
        r[REG_RAX] =
            sys_call(r[REG_RAX], r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]);
        return;
    }
    register greg_t sixth __asm__("r12") = r[REG_RBP];
    __asm__ volatile("xchg %%r12, %%rbp; int $0x80; xchg %%r12, %%rbp"
                     : "+a"(r[REG_RAX])
                     : "b"(r[REG_RBX]), "c"(r[REG_RCX]), "d"(r[REG_RDX]), "S"(r[REG_RSI]), "D"(r[REG_RDI]),
                       "r"(sixth)
                     : "r8", "r9", "r10", "r11", "memory");
}

void handler_main(int number, siginfo_t *info, void *ucontext) {
    struct m *m = m_self();
    greg_t *registers = ((ucontext_t *)ucontext)->uc_mcontext.gregs;
    greg_t pc = registers[REG_RIP];
    if (m->pub.entry == context_entry_native) {
        program_take_foreign_signal(number, info, ucontext);
        return;
    }
    bool leaving = is_within(pc, context_leave_start, context_leave_end);
    bool in_program = !leaving && !m_is_in_runtime(m) && pc != (greg_t)context_entry;
    bool trapped = number == SIGSYS && info->si_code == CODE_USER_DISPATCH;
    bool fault = is_fault(number, info);

    if (trapped && (!in_program || info->si_arch != AUDIT_ARCH_X86_64)) {
        call_in_place(info, registers);
        return;
    }
    if (fault && number == SIGTRAP && pc == (greg_t)context_entry)
        return; // a single step into the entry, which clears the trap flag shortly
    if (fault && !in_program && !leaving) {
        if (number != SIGTRAP)
            survive_fault(number, registers);
        return;
    }

    struct g *g = m->pub.g;
    if (in_program) {
        g->pub.regs = *(struct weft_registers *)registers;
        g->in_call = trapped;
    }
    if (trapped)
        count_trap(m, (uint64_t)pc);
    else if (is_kick(m, number, info))
        m->kicked = false;
    else
        program_take_signal(m, info, ucontext, fault);
    m->interrupted = 1;
    handoff_answer(m);

    if (in_program || leaving) {
        m->pub.in_runtime = 1;
        registers[REG_RIP] = (greg_t)context_reenter;
        registers[REG_EFL] &= ~(greg_t)(FLAG_TRAP | FLAG_DIRECTION | FLAG_ALIGNMENT);
    } else if (is_within(pc, sys_window_start, sys_window_end)) {
        registers[REG_RIP] = (greg_t)sys_window_abort;
    }
}
