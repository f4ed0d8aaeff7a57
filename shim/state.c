// Per-thread kernel state: credentials, namespaces, sandboxes, affinity and priority.
#include "shim/state.h"

#include "sched/domain.h"
#include "sched/m.h"
#include "sched/os/alloc.h"
#include "shim/descriptor.h"
#include "shim/pin.h"
#include "shim/request.h"
#include "shim/signal.h"

#include <linux/capability.h>
#include <linux/keyctl.h>
#include <linux/sched.h>
#include <string.h>
#include <sys/resource.h>

enum { LONGEST_DATA = 1 << 18, IOPRIO_ONE_THREAD = 1 };
enum { SCHED_ATTR_POLICY = 4, SCHED_ATTR_FLAGS = 8, SCHED_ATTR_BYTES = 48 }; // offsets in struct sched_attr

struct state_call state_call_from(const struct thread *t, enum weft_cause cause, int arity) {
    struct state_call call = {.number = call_number(t), .cause = cause, .arity = arity};
    call_args(t, call.args);
    return call;
}

static struct change describe(const struct state_call *call) {
    long head[7] = {call->number};
    size_t size = sizeof head + call->data_size;
    char *signature = call->arity != UNREPEATABLE && call->data_size <= LONGEST_DATA ? alloc(size) : NULL;
    if (!signature ||
        !user_read(signature + sizeof head, (uintptr_t)call->args[call->data_arg], call->data_size)) {
        alloc_free(signature, size);
        return (struct change){.cause = call->cause};
    }
    for (int i = 0; i < call->arity; i++)
        head[1 + i] = call->data_size && i == call->data_arg ? 0 : call->args[i];
    memcpy(signature, head, sizeof head);
    return (struct change){.cause = call->cause, .size = size, .signature = signature};
}

static void move(struct thread *t, struct domain *to) {
    struct domain *from = t->g.domain;
    t->g.domain = to;
    t->g.attention |= ATTEND_PLACE;
    if (g_is_main(&t->g) && from->shared && !to->shared)
        signal_sync_owned_masks();
    bool confines = to->pub.cause != WEFT_CAUSE_AFFINITY && to->pub.cause != WEFT_CAUSE_PRIORITY;
    if (domain_leave(from, 0) && confines) { // no thread with the old credentials may outlive the call
        t->ended_domain = true;
        t->g.attention |= ATTEND_REQUEST;
    }
}

// The M makes the call, and goes along into the new domain.
static long change_m(struct thread *t, const struct state_call *call, struct domain *to, bool joined) {
    struct m *m = m_self();
    handoff_now(m, -1); // while it can still clone threads for the old one
    t->g.attention |= ATTEND_PLACE;
    long result = sys_args(call->number, call->args);
    if (result < 0) {
        domain_leave(to, 0);
        return result;
    }
    if (!to->shared) {
        to->change.result = result;
        to->tid = m->pub.tid;
        to->filter = call->filter ? call->filter : to->filter;
        to->private_files |= call->unshares_files;
    }
    m_set_domain(m, to);
    move(t, to);
    if (joined)
        domain_share(to); // failing that, each of its threads keeps an M
    return result;
}

// On the leader, if `t` is main.
static long change(struct thread *t, const struct state_call *call) {
    struct change described = describe(call);
    struct domain *to = domain_join(t->g.domain, &described);
    bool joined = to;
    if (!to)
        to = domain_create(t->g.domain, &described);
    alloc_free(described.signature, described.size);
    if (!to)
        return -ENOMEM;
    if (!to->shared || m_self()->owned || m_self()->leader || t->g.pins || t->g.bonds ||
        !context_reserve(&t->g))
        return change_m(t, call, to, joined);
    move(t, to);
    return to->change.result;
}

long state_change(struct thread *t, const struct state_call *call) {
    long verdict = call_needs_leader(t);
    return verdict ? verdict : change(t, call);
}

long call_set_ids(struct thread *t) {
    long number = call_number(t);
    int arity = number == SYS_setresuid || number == SYS_setresgid ? 3
                : number == SYS_setreuid || number == SYS_setregid ? 2
                                                                   : 1;
    struct state_call call = state_call_from(t, WEFT_CAUSE_CREDENTIALS, arity);
    if (number == SYS_setgroups) {
        call.data_arg = 1;
        call.data_size = (uint32_t)call.args[0] * sizeof(gid_t);
    }
    return state_change(t, &call);
}

long call_capabilities(struct thread *t) {
    struct __user_cap_header_struct header;
    if (!user_read(&header, (uintptr_t)call_arg(t, 0), sizeof header))
        return -EFAULT;
    struct thread *target = thread_find(t, header.pid);
    uint32_t version = header.version;
    header.pid = target ? thread_real_id(t, target) : header.pid;
    struct state_call call =
        state_call_from(t, WEFT_CAUSE_CREDENTIALS, version == _LINUX_CAPABILITY_VERSION_3 ? 0 : UNREPEATABLE);
    call.args[0] = (long)&header;
    call.data_arg = 1;
    call.data_size = sizeof(struct __user_cap_data_struct) * (version == _LINUX_CAPABILITY_VERSION_1 ? 1 : 2);
    long result =
        call.number == SYS_capset && target == t ? state_change(t, &call) : sys_args(call.number, call.args);
    if (header.version != version) // the kernel names the version that it prefers
        user_put32((uintptr_t)call_arg(t, 0), header.version);
    return result;
}

// Which argument names a thread, or -1 if the call is about a group or a user.
static int thread_argument(const struct thread *t) {
    long number = call_number(t);
    if (number == SYS_setpriority || number == SYS_getpriority)
        return (int)call_arg(t, 0) == PRIO_PROCESS ? 1 : -1;
    if (number == SYS_ioprio_set || number == SYS_ioprio_get)
        return (int)call_arg(t, 0) == IOPRIO_ONE_THREAD ? 1 : -1;
    return 0;
}

// A policy that children do not inherit cannot be shared with Ms cloned later.
static bool is_not_inherited(const struct state_call *call) {
    uint32_t policy = (uint32_t)call->args[1];
    uint64_t flags = 0;
    if (call->number == SYS_sched_setattr)
        return user_get32(&policy, (uintptr_t)call->args[1] + SCHED_ATTR_POLICY) &&
               user_get64(&flags, (uintptr_t)call->args[1] + SCHED_ATTR_FLAGS) &&
               (policy == SCHED_DEADLINE || flags);
    return call->number == SYS_sched_setscheduler && policy & SCHED_RESET_ON_FORK;
}

static long serve_scheduling(struct thread *t, struct thread *caller) {
    struct state_call call = state_call_from(caller, WEFT_CAUSE_PRIORITY, 3);
    call.args[thread_argument(caller)] = 0;
    if (call.number == SYS_sched_setaffinity) {
        call.cause = WEFT_CAUSE_AFFINITY;
        call.data_arg = 2;
        call.data_size = (uint32_t)call.args[1];
    } else if (call.number != SYS_setpriority && call.number != SYS_ioprio_set) {
        call.data_arg = call.number == SYS_sched_setscheduler ? 2 : 1;
        call.data_size = call.number == SYS_sched_setattr ? SCHED_ATTR_BYTES : sizeof(int);
        call.arity = call.number == SYS_sched_setparam ? 2 : 3;
    }
    if (is_not_inherited(&call)) {
        call.arity = UNREPEATABLE;
        thread_bond(t, WEFT_CAUSE_PRIORITY);
    }
    return change(t, &call);
}

long call_set_scheduling(struct thread *t) {
    if (t->waiting)
        return request_await(t);
    int index = thread_argument(t);
    struct thread *target = index < 0 ? NULL : thread_find(t, (int)call_arg(t, index));
    if (!target)
        return call_direct(t);
    if (target != t)
        return request_make(t, target, serve_scheduling);
    long verdict = call_needs_leader(t);
    return verdict ? verdict : serve_scheduling(t, t);
}

// For calls that only read what a domain's threads have in common, or that act on the whole process.
long call_about_thread(struct thread *t) {
    long args[6];
    int index = thread_argument(t);
    call_args(t, args);
    struct thread *target = index < 0 || !(int)args[index] ? NULL : thread_find(t, (int)args[index]);
    if (target)
        args[index] = thread_real_id(t, target);
    return sys_args(call_number(t), args);
}

// For calls that take any thread's id to mean its process.
long call_about_process(struct thread *t) {
    long args[6];
    call_args(t, args);
    for (int i = 0; i <= (call_number(t) == SYS_kcmp); i++)
        if ((int)args[i] && (int)args[i] != process_id && thread_find(t, (int)args[i]))
            args[i] = m_self()->pub.tid;
    return kernel_call(t, call_number(t), args, false);
}

long call_namespaces(struct thread *t) {
    struct state_call call = state_call_from(t, WEFT_CAUSE_NAMESPACES, UNREPEATABLE);
    call.unshares_files = call.number == SYS_unshare && call.args[0] & CLONE_FILES &&
                          (t->g.domain->shared || t->g.domain->pub.next);
    if (call.unshares_files)
        descriptor_share_all();
    return call.number == SYS_unshare && !call.args[0] ? 0 : state_change(t, &call);
}

long call_sandbox(struct thread *t) {
    struct state_call call = state_call_from(t, WEFT_CAUSE_SANDBOX, UNREPEATABLE);
    return state_change(t, &call);
}

long call_thread_state(struct thread *t) {
    if (call_number(t) == SYS_personality && (uint32_t)call_arg(t, 0) == UINT32_MAX)
        return call_direct(t); // only a question
    struct state_call call =
        state_call_from(t, WEFT_CAUSE_THREAD_STATE, call_number(t) == SYS_personality ? 1 : UNREPEATABLE);
    return state_change(t, &call);
}

// Keyrings hang from a thread's credentials, and come into being when first named.
long call_keys(struct thread *t) {
    int operation = (int)call_arg(t, 0);
    if (call_number(t) == SYS_keyctl &&
        (operation == KEYCTL_JOIN_SESSION_KEYRING || operation == KEYCTL_SET_REQKEY_KEYRING ||
         operation == KEYCTL_ASSUME_AUTHORITY))
        return call_thread_state(t);
    return call_ties(t);
}
