// kill, tgkill and their relatives.
#include "sched/g.h"
#include "shim/clone.h"
#include "shim/signal.h"

#define TERMINAL_STOPS (SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

static void cancel_opposites(int number) {
    if (number == SIGCONT)
        queue_discard_everywhere(TERMINAL_STOPS);
    else if (SIGNAL_BIT(number) & TERMINAL_STOPS)
        queue_discard_everywhere(SIGNAL_BIT(SIGCONT));
}

long signal_thread(struct thread *target, int id, const siginfo_t *info) {
    uint64_t bit = SIGNAL_BIT(info->si_signo);
    if (!(target->mask & bit) && action_ignores(info->si_signo))
        return 0;
    lock_acquire(&target->signals.lock);
    bool alive = !target->exiting && target->g.pub.id == id;
    long result = alive ? queue_add_locked(&target->signals, info) : -ESRCH;
    lock_release(&target->signals.lock);
    // It looks at what is pending after changing its mask or starting a call, so a stale view is harmless.
    if (result == 0)
        g_alert(&target->g, ATTEND_SIGNAL,
                (~target->mask | target->awaited_signals) & bit || target->any_signal_wakes);
    return result;
}

static siginfo_t from_us(int number, int code) {
    siginfo_t info = {.si_signo = number, .si_code = code};
    info.si_pid = process_id;
    info.si_uid = (uid_t)sys(SYS_getuid);
    return info;
}

static bool read_info(siginfo_t *info, uintptr_t address, int number) {
    bool readable = user_read(info, address, sizeof *info);
    info->si_signo = number;
    return readable;
}

// Only the thread itself may pass a signal off as the kernel's or as kill's.
static bool is_forged(const siginfo_t *info) {
    return info->si_code >= 0 || info->si_code == SI_TKILL;
}

// These act on the whole process. Sent to this M, they do so before the call returns.
static long stop_or_kill(int number) {
    return sys(SYS_tgkill, process_id, m_self()->pub.tid, number);
}

static long send_to_thread(struct thread *t, int id, const siginfo_t *info) {
    int number = info->si_signo;
    struct thread *target = id > 0 ? thread_find(t, id) : NULL;
    if (!target)
        return call_direct(t); // another process's thread, or the kernel's own error
    if (number < 0 || number > SIGNAL_COUNT)
        return -EINVAL;
    if (number == 0)
        return 0;
    if (SIGNAL_BIT(number) & SIGNALS_UNBLOCKABLE)
        return stop_or_kill(number);
    cancel_opposites(number);
    return signal_thread(target, id < G_FIRST_ID ? target->g.pub.id : id, info);
}

long call_tkill(struct thread *t) {
    siginfo_t info = from_us((int)call_arg(t, 1), SI_TKILL);
    return send_to_thread(t, (int)call_arg(t, 0), &info);
}

long call_tgkill(struct thread *t) {
    if ((int)call_arg(t, 0) != process_id)
        return sys(SYS_tgkill, call_arg(t, 0), process_real_id((int)call_arg(t, 0), (int)call_arg(t, 1)),
                   call_arg(t, 2));
    siginfo_t info = from_us((int)call_arg(t, 2), SI_TKILL);
    return send_to_thread(t, (int)call_arg(t, 1), &info);
}

long call_tgsigqueueinfo(struct thread *t) {
    siginfo_t info;
    int id = (int)call_arg(t, 1);
    if ((int)call_arg(t, 0) != process_id || id <= 0 ||
        !read_info(&info, (uintptr_t)call_arg(t, 3), (int)call_arg(t, 2)))
        return call_direct(t);
    return is_forged(&info) && id != t->g.pub.id ? -EPERM : send_to_thread(t, id, &info);
}

// A signal to ourselves must have been delivered when the call returns. Through the kernel it could go to
// another M's handler and arrive late, so it skips the kernel whenever that keeps its order.
static long send_to_process(struct thread *t, int pid, const siginfo_t *info) {
    int number = info->si_signo;
    bool ours = pid == process_id || (pid >= G_FIRST_ID && thread_find(t, pid));
    long args[6];
    if (ours && (number == SIGSTOP || number == SIGKILL))
        return stop_or_kill(number);
    if (ours && number > 0 && number <= SIGNAL_COUNT &&
        !(SIGNAL_BIT(number) & (SIGNALS_UNBLOCKABLE | SIGNAL_BIT(SIGCONT)))) {
        cancel_opposites(number);
        signal_route();
        if (SIGNAL_BIT(number) & SIGNALS_OPEN ||
            (!(signals_unwatched & SIGNAL_BIT(number)) && signal_has_taker(number)))
            return signal_process(info);
    }
    call_args(t, args);
    args[0] = ours ? process_id : pid;
    long result = sys_args(call_number(t), args);
    if (ours || pid <= 0)
        signal_route();
    return result;
}

long call_kill(struct thread *t) {
    siginfo_t info = from_us((int)call_arg(t, 1), SI_USER);
    return send_to_process(t, (int)call_arg(t, 0), &info);
}

long call_sigqueueinfo(struct thread *t) {
    siginfo_t info;
    int pid = (int)call_arg(t, 0);
    if (!read_info(&info, (uintptr_t)call_arg(t, 2), (int)call_arg(t, 1)))
        return -EFAULT;
    if (!is_forged(&info))
        return send_to_process(t, pid, &info);
    long verdict = pid == t->g.pub.id ? call_needs_leader(t) : -EPERM;
    return verdict ? verdict : send_to_process(t, pid, &info);
}

long call_pidfd_send_signal(struct thread *t) {
    long result = call_direct(t);
    signal_route(); // it may have been for us
    return result;
}
