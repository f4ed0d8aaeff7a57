// fork, vfork, exec and wait.
//
// The kernel sends a child its parent-death signal when the thread that created it ends. So main creates
// children on the leader, and any other thread keeps its M for as long as it has some.
#include "sched/domain.h"
#include "sched/g.h"
#include "sched/m.h"
#include "sched/observe.h"
#include "sched/os/alloc.h"
#include "sched/stack.h"
#include "shim/children.h"
#include "shim/clone.h"
#include "shim/descriptor.h"
#include "shim/futex.h"
#include "shim/mappings.h"
#include "shim/patch/patch.h"
#include "shim/pin.h"
#include "shim/signal.h"
#include "shim/sleep.h"

#include <linux/sched.h>

#include <sys/prctl.h>
#include <sys/wait.h>

enum { CANNOT_START = 127 }; // the exit status that shells and posix_spawn give such a child

// What a child of fork goes on using, in lock order.
static struct lock *const inherited_locks[] = {&file_limit_lock, &action_lock, &mappings_lock, &stack_lock,
                                               &alloc_lock};

uintptr_t runtime_code_start, runtime_code_size;

static struct { int pid, id, real_id; } forker;

int process_real_id(int pid, int id) {
    return pid == forker.pid && id == forker.id ? forker.real_id : id;
}

void program_start_m(struct m *m) {
    struct machine *machine = (struct machine *)m;
    stack_t stack = {.ss_sp = m_signal_stack(m), .ss_size = M_SIGNAL_STACK_BYTES};
    machine->real_mask = machine->robust_list = 0;
    machine->inbox_pending = 0;
    machine->has_fault = false;
    sys(SYS_sigaltstack, &stack, 0);
    sys(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, runtime_code_start, runtime_code_size,
        0);
    if (m->pub.role != WEFT_M_MONITOR)
        signal_sync_mask(thread_of(m->pub.g));
}

bool runtime_start(struct thread *t, struct m *m, const struct domain *parent) {
    process_id = (int)sys(SYS_getpid);
    m_adopt_leader(m);
    g_table_init(&t->g);
    domain_table_init();
    struct domain *domain = domain_create(parent, &(struct change){.cause = WEFT_CAUSE_START});
    if (!domain)
        return false;
    domain->tid = t->g.pub.id = process_id;
    m_set_domain(m, domain);
    m->pub.cause = WEFT_CAUSE_START;
    m->pub.g = &t->g;
    t->g.pub.m = m;
    t->g.pub.state = WEFT_G_RUNNING;
    t->g.domain = domain;
    t->g.bonds = t->locks;
    t->g.pins = t->g.attention = 0;
    t->g.pub.cpu_ns = 0;
    t->tied = t->call_pinned = t->visiting = false;
    t->owns_pi = false;
    t->requests = NULL;
    return true;
}

// The last step of activation. It runs on the M's stack: the kernel would not replace an alternate stack that
// is in use.
long call_adopt(struct thread *t) {
    action_adopt_all();
    signal_adopt_pending(t);
    observe_charge(m_self(), &t->g);
    program_start_m(m_self());
    return 0;
}

// The other threads vanished in mid-stride, so all that they could have been changing starts afresh.
static void become_child(struct thread *t, const struct clone *clone) {
    struct m *m = m_self();
    forker.pid = process_id;
    forker.id = t->g.pub.id;
    forker.real_id = m->pub.tid;
    patch_after_fork();
    backoff_after_fork();
    observe_exact_cpu &= EXACT_ASKED;
    futex_table_reset();
    t->condvar_waiter.woken = true; // if a signal handler has forked in the middle of a wait
    file_table_reset(!(clone->flags & CLONE_FILES));
    queue_after_fork(t);
    signal_router_reset();
    sleep_reset();
    children_reset();
    if (!runtime_start(t, m, t->g.domain))
        sys(SYS_exit_group, CANNOT_START);
    t->g.domain->private_files = clone->flags & CLONE_FILES;
    t->clear_tid = clone->flags & CLONE_CHILD_CLEARTID ? clone->child_tid : 0;
    t->robust_list = 0;
    if (clone->flags & CLONE_SETTLS)
        t->g.pub.tls = clone->tls;
    if (clone->sp)
        t->g.pub.regs.rsp = clone->sp;
    if (clone->flags & CLONE_CLEAR_SIGHAND)
        action_clear_handlers();
    sys(SYS_prctl, PR_SET_NAME, t->g.pub.name);
    program_start_m(m);
}

static long fork_process(struct thread *t, const struct clone *clone, struct clone_args *arguments,
                         size_t size) {
    if (arguments)
        arguments->stack = arguments->stack_size = 0; // the child starts in the runtime, on our stack
    for (size_t i = 0; i < COUNT_OF(inherited_locks); i++)
        lock_acquire(inherited_locks[i]);
    long pid = arguments ? sys(SYS_clone3, arguments, size)
                         : sys(SYS_clone, clone->flags, 0, clone->parent_tid, clone->child_tid, clone->tls);
    for (size_t i = 0; i < COUNT_OF(inherited_locks); i++)
        lock_release(inherited_locks[i]);
    if (pid == 0)
        become_child(t, clone);
    return pid;
}

struct sharer {
    struct m *m;
    struct clone clone;
    struct weft_registers regs;
    uint64_t mask;
    stack_t alternate_stack;
};

static void sharer_main(void *argument) {
    struct sharer *sharer = argument;
    cpu_set_self(sharer->m);
    if (sharer->clone.flags & CLONE_SETTLS)
        cpu_set_tls(sharer->clone.tls);
    if (!(sharer->clone.flags & CLONE_SIGHAND))
        action_go_native(sharer->clone.flags & CLONE_CLEAR_SIGHAND);
    sys(SYS_sigaltstack, &sharer->alternate_stack, 0);
    m_set_real_mask(sharer->mask);
    context_jump(&sharer->regs);
}

// A child in our memory runs our patched code, but must go straight to the kernel. It gets a record that
// says so, and whose stack it starts on.
static long start_sharer(struct thread *t, const struct clone *clone, struct clone_args *arguments,
                         size_t size) {
    struct m *m = m_alloc();
    if (!m)
        return -ENOMEM;
    m->pub.entry = (void *)context_entry_native;
    bool brief = clone->flags & CLONE_VFORK;
    struct sharer *sharer = m_signal_stack(m);
    *sharer = (struct sharer){m, *clone, t->g.pub.regs, t->mask,
                              brief ? t->alternate_stack : (stack_t){.ss_flags = SS_DISABLE}};
    sharer->regs.rax = 0;
    sharer->regs.rsp = clone->sp ? clone->sp : sharer->regs.rsp;
    if (arguments) {
        arguments->stack = m->stack_top - M_STACK_BYTES;
        arguments->stack_size = M_STACK_BYTES;
    }
    futex_sharer_starts(brief);
    long pid = arguments
                   ? sys_clone3(arguments, size, sharer_main, sharer)
                   : sys_clone(clone->flags & ~(uint64_t)CLONE_SETTLS, (void *)m->stack_top,
                               (void *)clone->parent_tid, (void *)clone->child_tid, sharer_main, sharer);
    if (brief)
        futex_brief_sharer_ends(m->child_used_futex);
    if (brief || pid < 0)
        m_release(m);
    return pid;
}

long process_create(struct thread *t, const struct clone *clone, void *arguments, size_t size) {
    long verdict = call_needs_leader(t);
    if (verdict)
        return verdict;
    bool keeps_m = !g_is_main(&t->g);
    if (keeps_m)
        thread_bond(t, WEFT_CAUSE_CHILDREN);
    handoff_now(m_self(), call_number(t));
    descriptor_share_all();
    signal_set_real_mask(~UINT64_C(0));
    long pid = clone->flags & CLONE_VM ? start_sharer(t, clone, arguments, size)
                                       : fork_process(t, clone, arguments, size);
    descriptor_share_all(); // those that other threads opened meanwhile
    signal_sync_mask(t);
    if (keeps_m && pid < 0)
        thread_unbond(t);
    if (keeps_m && pid > 0)
        children_add(t, (int)pid);
    return pid;
}

// The new program gets the thread's mask and pending signals, and the dispositions that are SIG_IGN.
long call_exec(struct thread *t) {
    struct m *m = m_self();
    long args[6];
    long result = call_needs_leader(t);
    if (result)
        return result;
    if (signal_is_due(t))
        return -ERESTARTNOINTR;
    call_args(t, args);
    uint64_t lent = signal_lend(t);
    if (!lent)
        signal_bar_kicks(); // one would stay pending in the new program
    signal_set_real_mask(t->mask);
    action_expose_ignored(true);
    result = sys_interruptible(&m->interrupted, call_number(t), args);
    action_expose_ignored(false);
    signal_take_back(t, lent | SIGNAL_BIT(SIGKILL), 0);
    return result == -ERESTARTNOINTR || result == -ERESTARTSYS ? CALL_AGAIN : result;
}

long call_wait(struct thread *t) {
    bool by_id = call_number(t) == SYS_waitid;
    long result = call_arg(t, by_id ? 3 : 2) & WNOHANG ? call_direct(t) : call_blocks(t);
    uint32_t pid = (uint32_t)result;
    if (result < 0 && result != -ECHILD)
        return result;
    if (by_id && (result < 0 || !user_get32(&pid, (uintptr_t)call_arg(t, 2) + offsetof(siginfo_t, si_pid))))
        pid = 0;
    if (result != 0 || pid)
        signal_route(); // natively, what the child sent has been delivered by now
    if ((int)pid > 0)
        children_forget_if_gone((int)pid);
    return result;
}
