// Keeping and running the program's seccomp filters. The kernel has checked each one before it runs here.
#include "shim/seccomp.h"

#include "sched/domain.h"
#include "sched/os/alloc.h"
#include "shim/signal.h"
#include "shim/state.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

enum { CODE_SECCOMP = 1, LARGEST_ERRNO = 4095 };

struct filter {
    const struct filter *older;
    struct sock_filter code[];
};

long seccomp_install(struct thread *t, uintptr_t program, unsigned flags) {
    static const struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog given = {1, (struct sock_filter *)&allow}; // strict mode is left to the kernel
    long result = call_needs_leader(t);
    if (result)
        return result;
    if (program && (!user_read(&given, program, sizeof given) || !given.len || given.len > BPF_MAXINSNS))
        return call_direct(t);
    size_t size = sizeof(struct filter) + given.len * sizeof(struct sock_filter);
    struct filter *filter = alloc(size);
    if (!filter)
        return -ENOMEM;
    filter->older = t->g.domain->filter;
    struct state_call call = state_call_from(t, WEFT_CAUSE_SANDBOX, UNREPEATABLE);
    call.filter = filter;
    if (!user_read(filter->code, (uintptr_t)given.filter, size - sizeof *filter))
        result = -EFAULT;
    else
        result = flags & SECCOMP_FILTER_FLAG_TSYNC ? call_direct(t) : state_change(t, &call);
    if (result < 0 || (result > 0 && !(flags & SECCOMP_FILTER_FLAG_NEW_LISTENER)))
        alloc_free(filter, size);
    else if (flags & SECCOMP_FILTER_FLAG_TSYNC)
        for (struct domain *domain = weft_root.domains; domain; domain = domain->pub.next)
            domain->filter = filter;
    return result;
}

long call_seccomp(struct thread *t) {
    if ((unsigned)call_arg(t, 0) == SECCOMP_SET_MODE_STRICT)
        return seccomp_install(t, 0, 0);
    if ((unsigned)call_arg(t, 0) == SECCOMP_SET_MODE_FILTER && call_arg(t, 2))
        return seccomp_install(t, (uintptr_t)call_arg(t, 2), (unsigned)call_arg(t, 1));
    return call_direct(t);
}

static uint32_t compute(unsigned operation, uint32_t a, uint32_t b) {
    switch (operation) {
    case BPF_ADD:
        return a + b;
    case BPF_SUB:
        return a - b;
    case BPF_MUL:
        return a * b;
    case BPF_DIV:
        return b ? a / b : 0;
    case BPF_AND:
        return a & b;
    case BPF_OR:
        return a | b;
    case BPF_XOR:
        return a ^ b;
    case BPF_LSH:
        return a << (b & 31);
    case BPF_RSH:
        return a >> (b & 31);
    default:
        return -a;
    }
}

static bool holds(unsigned test, uint32_t a, uint32_t b) {
    return test == BPF_JEQ ? a == b : test == BPF_JGT ? a > b : test == BPF_JGE ? a >= b : a & b;
}

static uint32_t load(const struct sock_filter *step, const struct seccomp_data *data,
                     const uint32_t *memory) {
    uint32_t word = step->k;
    if (BPF_MODE(step->code) == BPF_ABS)
        __builtin_memcpy(&word, (const char *)data + step->k, sizeof word);
    return BPF_MODE(step->code) == BPF_MEM   ? memory[step->k]
           : BPF_MODE(step->code) == BPF_LEN ? sizeof *data
                                             : word;
}

static uint32_t run(const struct sock_filter *step, const struct seccomp_data *data) {
    for (uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = {0};; step++) {
        uint32_t operand = BPF_SRC(step->code) == BPF_X ? x : step->k;
        switch (BPF_CLASS(step->code)) {
        case BPF_LD:
            a = load(step, data, memory);
            break;
        case BPF_LDX:
            x = load(step, data, memory);
            break;
        case BPF_ST:
            memory[step->k] = a;
            break;
        case BPF_STX:
            memory[step->k] = x;
            break;
        case BPF_ALU:
            if (BPF_OP(step->code) == BPF_DIV && !operand)
                return SECCOMP_RET_KILL_THREAD;
            a = compute(BPF_OP(step->code), a, operand);
            break;
        case BPF_JMP:
            step += BPF_OP(step->code) == BPF_JA            ? step->k
                    : holds(BPF_OP(step->code), a, operand) ? step->jt
                                                            : step->jf;
            break;
        case BPF_RET:
            return BPF_RVAL(step->code) == BPF_A ? a : step->k;
        default:
            a = x = BPF_MISCOP(step->code) == BPF_TAX ? a : x;
        }
    }
}

// The strictest answer wins, and among equals the newest filter's.
static uint32_t judge(const struct thread *t) {
    struct seccomp_data data = {
        .nr = (int)call_number(t), .arch = AUDIT_ARCH_X86_64, .instruction_pointer = t->g.pub.regs.rip};
    uint32_t verdict = SECCOMP_RET_ALLOW;
    call_args(t, (long *)data.args);
    for (const struct filter *filter = t->g.domain->filter; filter; filter = filter->older) {
        uint32_t answer = run(filter->code, &data);
        if ((int32_t)(answer & SECCOMP_RET_ACTION_FULL) < (int32_t)(verdict & SECCOMP_RET_ACTION_FULL))
            verdict = answer;
    }
    return verdict;
}

bool seccomp_refuses(struct thread *t, long *result) {
    uint32_t verdict = judge(t), action = verdict & SECCOMP_RET_ACTION_FULL;
    int data = (int)(verdict & SECCOMP_RET_DATA);
    if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG || action == SECCOMP_RET_TRACE ||
        action == SECCOMP_RET_USER_NOTIF)
        return false; // the kernel does the rest, if the call gets there
    if (action == SECCOMP_RET_ERRNO) {
        *result = data > LARGEST_ERRNO ? -LARGEST_ERRNO : -data;
    } else if (action == SECCOMP_RET_TRAP) {
        struct fault signal = {.info = {.si_signo = SIGSYS, .si_code = CODE_SECCOMP, .si_errno = data}};
        signal.info.si_call_addr = (void *)t->g.pub.regs.rip;
        signal.info.si_syscall = (int)call_number(t);
        signal.info.si_arch = AUDIT_ARCH_X86_64;
        call_finish(t, call_number(t));
        signal_force(t, &signal);
        *result = CALL_SWITCHED;
    } else if (action == SECCOMP_RET_KILL_THREAD && domain_count_all_gs() > 1) {
        *result = call_exit(t);
    } else {
        *result = call_direct(t); // and the kernel kills us for it
    }
    return true;
}
