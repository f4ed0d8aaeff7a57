// Creating and ending threads, and their ids.
#include "sched/domain.h"
#include "sched/g.h"
#include "sched/m.h"
#include "sched/stack.h"
#include "shim/clone.h"
#include "shim/condvar.h"
#include "shim/futex.h"
#include "shim/poll.h"
#include "shim/request.h"
#include "shim/signal.h"

#include <linux/futex.h>
#include <linux/sched.h>
#include <string.h>

enum {
    SHARE_ALL = CLONE_FS | CLONE_FILES,
    NOT_FOR_THREADS = CLONE_NEWUSER | CLONE_NEWPID | CLONE_PIDFD | CLONE_VFORK | CLONE_NEWNS | CLONE_NEWNET |
                      CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP,
};

_Atomic long thread_id_offset;

struct thread *thread_find(struct thread *self, long id) {
    if (id == 0)
        return self;
    struct g *g = g_find(id);
    // While a thread holds a lock in shared memory, glibc has its M's id.
    for (struct m *m = weft_root.ms; !g && m && id < G_FIRST_ID; m = m->pub.next)
        if (m->pub.tid == id && !m->leader)
            g = m->pub.g;
    return g && !thread_of(g)->exiting ? thread_of(g) : NULL;
}

int thread_real_id(struct thread *self, struct thread *thread) {
    struct m *m = thread->g.pub.m;
    if (thread == self)
        return 0;
    if (g_is_main(&thread->g))
        return process_id;
    return m && m->owned ? m->pub.tid : thread->g.domain->tid;
}

static void inherit(struct thread *child, const struct thread *parent, const struct clone *clone) {
    struct g *g = &child->g;
    g->pub.regs = parent->g.pub.regs;
    g->pub.regs.rax = 0;
    g->pub.regs.rsp = clone->sp ? clone->sp : g->pub.regs.rsp;
    g->pub.tls = clone->flags & CLONE_SETTLS ? clone->tls : parent->g.pub.tls;
    memcpy(g->pub.name, parent->g.pub.name, sizeof g->pub.name);
    store_relaxed(&g->pub.cpu_ns, 0);
    store_relaxed(&g->attention, 0);
    store_relaxed(&g->pins, 0);
    store_relaxed(&g->bonds, 0);
    store_relaxed(&g->hog, false);
    g->domain = parent->g.domain;
    g->in_call = false;
    store_relaxed(&g->promptness, 0);
    store_relaxed(&child->mask, load_relaxed(&parent->mask));
    store_relaxed(&child->shown_mask, load_relaxed(&parent->shown_mask));
    store_relaxed(&child->owns_pi, false);
    child->tied = child->creating = false;
    child->locks = 0;
    child->alternate_stack = (stack_t){.ss_flags = SS_DISABLE};
    child->clear_tid = clone->flags & CLONE_CHILD_CLEARTID ? clone->child_tid : 0;
    child->robust_list = 0;
    stack_claim(&child->stack, g->pub.regs.rsp);
    store_release(&child->exiting, false);
}

// glibc's first clone shows where a thread's id and clear-tid word are, and so where main's are.
static void learn_layout(const struct clone *clone) {
    struct thread *main = thread_of(weft_root.main_g);
    if (!main->clear_tid && clone->flags & CLONE_CHILD_CLEARTID)
        main->clear_tid = main->g.pub.tls + (clone->child_tid - clone->tls);
    thread_id_offset = (long)(clone->parent_tid - clone->tls);
}

static bool share(struct domain *domain) {
    if (likely(load_acquire(&domain->shared)))
        return true;
    bool alone = weft_root.g_count <= 1 && !weft_root.ms->pub.next;
    if (alone)
        hidden_widen();
    bool shared = domain_share(domain);
    if (alone)
        hidden_narrow();
    return shared;
}

// For a thread that shares less than usual with its creator, or when the domain cannot be shared.
static bool start_apart(struct thread *child, uint64_t flags) {
    enum weft_cause cause = (flags & SHARE_ALL) == SHARE_ALL ? WEFT_CAUSE_RESOURCES : WEFT_CAUSE_NAMESPACES;
    struct domain *domain = domain_create(child->g.domain, &(struct change){.cause = cause});
    if (!domain)
        return false;
    domain->private_files |= !(flags & CLONE_FILES);
    child->g.domain = domain;
    store_release(&child->g.pub.state, WEFT_G_RUNNABLE);
    if (m_start_for_g(&child->g, flags))
        return true;
    store_release(&child->g.pub.state, WEFT_G_DEAD);
    domain_leave(domain, 0);
    return false;
}

long thread_create(struct thread *t, const struct clone *clone) {
    struct m *m = m_self();
    if (!(clone->flags & CLONE_SIGHAND) || !(clone->flags & CLONE_VM) || clone->flags & NOT_FOR_THREADS)
        return -EINVAL;
    struct thread *child = thread_of(g_alloc(m));
    if (!child)
        return -EAGAIN;
    if (unlikely(!load_relaxed(&thread_id_offset)) && clone->flags & CLONE_SETTLS)
        learn_layout(clone);
    int id = load_relaxed(&child->g.pub.id);
    inherit(child, t, clone);
    if (clone->flags & CLONE_PARENT_SETTID)
        user_put32(clone->parent_tid, (uint32_t)id);
    if (clone->flags & CLONE_CHILD_SETTID)
        user_put32(clone->child_tid, (uint32_t)id);

    bool saved = context_save(m, &t->g, &child->g);
    if (likely(saved && (clone->flags & SHARE_ALL) == SHARE_ALL && share(t->g.domain))) {
        domain_admit(t->g.domain, t->g.domain == m->pub.domain ? m->pub.p : NULL);
        sched_ready(m, &child->g);
    } else if (!saved || !start_apart(child, clone->flags)) {
        g_free(m, &child->g);
        return -EAGAIN;
    }
    count(m, WEFT_COUNT_CREATED);
    return id;
}

long call_clone(struct thread *t) {
    struct clone clone = {.flags = SIGCHLD};
    if (call_number(t) == SYS_vfork)
        clone.flags |= CLONE_VM | CLONE_VFORK;
    if (call_number(t) == SYS_clone)
        clone = (struct clone){
            .flags = (uint32_t)call_arg(t, 0),
            .sp = (uintptr_t)call_arg(t, 1),
            .parent_tid = (uintptr_t)call_arg(t, 2),
            .child_tid = (uintptr_t)call_arg(t, 3),
            .tls = (uintptr_t)call_arg(t, 4),
        };
    return clone.flags & CLONE_THREAD ? thread_create(t, &clone) : process_create(t, &clone, NULL, 0);
}

long call_clone3(struct thread *t) {
    struct clone_args args;
    size_t size = (size_t)call_arg(t, 1);
    if (size < CLONE_ARGS_SIZE_VER0 || size > PAGE_BYTES)
        return size > PAGE_BYTES ? -E2BIG : -EINVAL;
    if (!user_read(&args, (uintptr_t)call_arg(t, 0), CLONE_ARGS_SIZE_VER0))
        return -EFAULT;
    if (!args.stack != !args.stack_size)
        return -EINVAL;
    struct clone clone = {args.flags, args.stack + args.stack_size, args.tls, args.parent_tid,
                          args.child_tid};
    if (clone.flags & CLONE_THREAD)
        return args.exit_signal ? -EINVAL : thread_create(t, &clone);
    uint64_t whole[PAGE_BYTES / sizeof(uint64_t)];
    return user_read(whole, (uintptr_t)call_arg(t, 0), size) ? process_create(t, &clone, whole, size)
                                                             : -EFAULT;
}

long call_exit(struct thread *t) {
    struct m *m = m_self();
    long verdict = call_needs_leader(t);
    if (verdict)
        return verdict;
    request_close(t);
    if (unlikely(signal_pending(t))) {
        queue_discard(&t->signals, ~UINT64_C(0));
        signal_retarget(~UINT64_C(0));
    }
    futex_release_owned(t);
    condvar_abandon(t);
    if (unlikely(m->leader || machine_self()->robust_list)) { // the kernel must not do it all again
        sys(SYS_set_robust_list, 0, sizeof(struct robust_list_head));
        machine_self()->robust_list = 0;
    }
    if (unlikely(m->leader))
        sys(SYS_set_tid_address, 0);
    poll_release_memory(t);
    sched_begin_exit(m, &t->g, (int)call_arg(t, 0));
    store_relaxed(&t->g.promptness, PROMPT_STREAK); // its joiner can have this P at once
    // The runtime is on the M's stack and uses no TLS, so the joiner may free both from here on.
    if (t->clear_tid && user_put32(t->clear_tid, 0))
        futex_wake_one(t->clear_tid);
    sched_end_exit(m, &t->g, (int)call_arg(t, 0));
    return CALL_SWITCHED;
}

long call_gettid(struct thread *t) {
    return load_relaxed(&t->g.pub.id);
}

long call_set_tid_address(struct thread *t) {
    t->clear_tid = (uintptr_t)call_arg(t, 0);
    return t->g.pub.id;
}

long call_set_robust_list(struct thread *t) {
    if (call_arg(t, 1) != sizeof(struct robust_list_head))
        return -EINVAL;
    long verdict = call_needs_leader(t); // main has a real id, so the kernel can look after its locks
    if (verdict)
        return verdict;
    t->robust_list = (uintptr_t)call_arg(t, 0);
    return g_is_main(&t->g) ? call_direct(t) : 0;
}

long call_get_robust_list(struct thread *t) {
    const struct thread *target = thread_find(t, (int)call_arg(t, 0));
    if (!target)
        return call_direct(t);
    return user_put64((uintptr_t)call_arg(t, 2), sizeof(struct robust_list_head)) &&
                   user_put64((uintptr_t)call_arg(t, 1), target->robust_list)
               ? 0
               : -EFAULT;
}
