// prctl(2) and arch_prctl(2): a mixture of per-thread and per-process settings.
#include "shim/seccomp.h"
#include "shim/state.h"

#include <asm/prctl.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>

static long change(struct thread *t, enum weft_cause cause, int arity) {
    struct state_call call = state_call_from(t, cause, arity);
    return state_change(t, &call);
}

static long set_name(struct thread *t) {
    char name[sizeof t->g.pub.name] = "";
    long verdict = call_needs_leader(t); // main's name is the process's
    if (verdict)
        return verdict;
    if (!user_read_string(name, (uintptr_t)call_arg(t, 1), sizeof name))
        return -EFAULT;
    memcpy(t->g.pub.name, name, sizeof name);
    return g_is_main(&t->g) ? sys(SYS_prctl, PR_SET_NAME, name) : 0;
}

long call_prctl(struct thread *t) {
    long verdict = 0;
    switch ((int)call_arg(t, 0)) {
    case PR_SET_NAME:
        return set_name(t);
    case PR_GET_NAME:
        return user_write((uintptr_t)call_arg(t, 1), t->g.pub.name, sizeof t->g.pub.name) ? 0 : -EFAULT;
    case PR_GET_TID_ADDRESS:
        return user_put64((uintptr_t)call_arg(t, 1), t->clear_tid) ? 0 : -EFAULT;
    case PR_SET_PDEATHSIG:
    case PR_GET_PDEATHSIG:
        if (!g_is_main(&t->g) && call_arg(t, 0) == PR_SET_PDEATHSIG)
            return call_ties(t);
        verdict = call_needs_leader(t);
        return verdict ? verdict : call_direct(t);
    case PR_SET_SYSCALL_USER_DISPATCH:
        return -EINVAL;
    case PR_SET_SECCOMP:
        return seccomp_install(t, call_arg(t, 1) == SECCOMP_MODE_FILTER ? (uintptr_t)call_arg(t, 2) : 0, 0);
    case PR_CAP_AMBIENT:
        return call_arg(t, 1) == PR_CAP_AMBIENT_IS_SET ? call_direct(t)
                                                       : change(t, WEFT_CAUSE_CREDENTIALS, 5);
    case PR_SET_KEEPCAPS:
    case PR_CAPBSET_DROP:
    case PR_SET_SECUREBITS:
        return change(t, WEFT_CAUSE_CREDENTIALS, 2);
    case PR_SET_NO_NEW_PRIVS:
        return change(t, WEFT_CAUSE_SANDBOX, 5);
    case PR_SET_TIMERSLACK:
        return change(t, WEFT_CAUSE_THREAD_STATE, 2);
    case PR_SET_TSC:
    case PR_MCE_KILL:
    case PR_SET_SPECULATION_CTRL:
    case PR_SET_IO_FLUSHER:
        return change(t, WEFT_CAUSE_THREAD_STATE, 5);
    case PR_SCHED_CORE:
        return call_ties(t);
    default:
        return call_direct(t);
    }
}

long call_arch_prctl(struct thread *t) {
    enum { REQUEST_FEATURE = 0x1023, ENABLE_SHADOW_STACK = 0x5001 };
    long result = 0;
    switch ((int)call_arg(t, 0)) {
    case ARCH_SET_GS:
    case ENABLE_SHADOW_STACK:
        return -EPERM;
    case ARCH_GET_GS:
        return user_put64((uintptr_t)call_arg(t, 1), 0) ? 0 : -EFAULT;
    case ARCH_SET_FS:
        if ((result = call_direct(t)) == 0)
            m_self()->tls = t->g.pub.tls = (uint64_t)call_arg(t, 1);
        return result;
    case ARCH_SET_CPUID:
        return change(t, WEFT_CAUSE_THREAD_STATE, 2);
    case REQUEST_FEATURE:
        if ((result = call_direct(t)) == 0)
            context_measure();
        return result;
    default:
        return call_direct(t);
    }
}
