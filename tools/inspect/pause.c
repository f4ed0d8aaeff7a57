// Stops and resumes kernel threads with ptrace.
//
// Three choices make it safe to kill this command at any point. PTRACE_SEIZE sends no SIGSTOP that could
// outlive it. Stops are only peeked at, so a signal that a thread was about to take stays with the thread.
// And the tracer is a short-lived thread, whose end also releases a thread that was too deep in the kernel
// to stop, and so could not be detached.
#include "tools/inspect/pause.h"

#include "tools/array.h"
#include "tools/measure/procfs.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>

enum {
    PATIENCE_NS = 100000000, // for a thread that cannot stop, because it waits for a disk or a vfork child
    POLL_NS = 20000,
};

struct tracee {
    pid_t tid, own_tid; // they differ if the target has its own pid namespace
    enum { FREE, SEIZED, STOPPED, GONE } state;
    bool wanted;
    long signal; // the one that it was about to take
};

struct pause {
    struct target *target;
    struct tracee *tracees; // by own_tid
    size_t count;
    void (*work)(struct pause *, void *);
    void *context;
    int64_t duration;
};

static int compare_tracees(const void *a, const void *b) {
    return COMPARE(((const struct tracee *)a)->own_tid, ((const struct tracee *)b)->own_tid);
}

static struct tracee *find_tracee(const struct pause *pause, pid_t own_tid) {
    struct tracee key = {.own_tid = own_tid};
    return pause->tracees ? bsearch(&key, pause->tracees, pause->count, sizeof key, compare_tracees) : NULL;
}

// The last of the ids that the thread has in nested namespaces.
static pid_t own_tid(pid_t tid) {
    char *status = procfs_read("/proc/%d/status", tid);
    char *line = status ? strstr(status, "\nNSpid:\t") : NULL;
    if (line) {
        *strchrnul(line + 1, '\n') = '\0';
        tid = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
    }
    free(status);
    return tid;
}

static void list_tracees(struct pause *pause) {
    pid_t *tids = procfs_threads(pause->target->pid);
    struct pause known = *pause;
    pause->tracees = NULL;
    pause->count = 0;
    for (const pid_t *tid = tids; *tid; tid++) {
        struct tracee fresh = {.tid = *tid, .own_tid = own_tid(*tid), .wanted = true};
        const struct tracee *old = find_tracee(&known, fresh.own_tid);
        *APPEND(pause->tracees, pause->count) = old ? *old : fresh;
    }
    if (pause->tracees)
        qsort(pause->tracees, pause->count, sizeof *pause->tracees, compare_tracees);
    free(known.tracees);
    free(tids);
}

static void seize(struct target *target, struct tracee *tracee) {
    if (ptrace(PTRACE_SEIZE, tracee->tid, NULL, NULL) == 0) {
        ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
        tracee->state = SEIZED;
        return;
    }
    int error = errno;
    tracee->state = GONE;
    if (procfs_status(tracee->tid, "VmSize:") < 0)
        return; // it has exited
    long tracer = procfs_status(tracee->tid, "TracerPid:");
    if (tracer > 0)
        target_fail(target, "cannot be paused: process %ld, a debugger perhaps, is already tracing it",
                    tracer);
    target_fail(target, "cannot be paused: ptrace failed: %s", strerror(error));
}

static void check_stopped(struct target *target, struct tracee *tracee) {
    siginfo_t info = {0};
    struct user_regs_struct registers;
    if (waitid(P_PID, tracee->tid, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 &&
        !info.si_pid)
        return;
    tracee->state = ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers) == 0 ? STOPPED : GONE;
    if (tracee->state == GONE)
        return;
    tracee->signal = info.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_status;
    *APPEND(target->threads, target->thread_count) = registers;
}

// A thread that is runnable stops as soon as it gets a CPU, so it is worth any wait.
static bool is_runnable(pid_t tid) {
    char *status = procfs_read("/proc/%d/status", tid);
    bool runnable = status && strstr(status, "\nState:\tR");
    free(status);
    return runnable;
}

static void stop_wanted(struct pause *pause) {
    struct tracee *end = pause->tracees + pause->count;
    for (struct tracee *tracee = pause->tracees; tracee < end; tracee++) {
        if (tracee->wanted && tracee->state == FREE)
            seize(pause->target, tracee);
    }
    int64_t deadline = target_now(pause->target) + PATIENCE_NS;
    for (struct tracee *tracee = pause->tracees; tracee < end; tracee++) {
        for (bool hopeful = true; hopeful && tracee->state == SEIZED;) {
            hopeful = target_now(pause->target) < deadline || is_runnable(tracee->tid);
            check_stopped(pause->target, tracee);
            if (tracee->state == SEIZED)
                nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
        }
    }
}

void pause_extend(struct pause *pause, const struct snapshot *snapshot) {
    bool extended = false;
    for (const struct m_copy *copy = snapshot->ms; copy < snapshot->ms + snapshot->m_count; copy++) {
        if (copy->m.role == WEFT_M_DEAD || !copy->m.g || copy->m.in_runtime)
            continue;
        if (!find_tracee(pause, copy->m.tid))
            list_tracees(pause);
        struct tracee *tracee = find_tracee(pause, copy->m.tid);
        if (tracee && tracee->state == FREE)
            extended = tracee->wanted = true;
    }
    if (extended)
        stop_wanted(pause);
}

static void *trace(void *argument) {
    struct pause *pause = argument;
    int64_t start = target_now(pause->target);
    stop_wanted(pause);
    pause->work(pause, pause->context);
    for (size_t i = 0; i < pause->count; i++) {
        if (pause->tracees[i].state == STOPPED)
            ptrace(PTRACE_DETACH, pause->tracees[i].tid, NULL, (void *)pause->tracees[i].signal);
    }
    pause->duration = target_now(pause->target) - start;
    return NULL;
}

int64_t pause_run(struct target *target, const struct snapshot *recent, void (*work)(struct pause *, void *),
                  void *context) {
    struct pause pause = {.target = target, .work = work, .context = context};
    list_tracees(&pause);
    for (const struct g_copy *copy = recent->gs; copy < recent->gs + recent->g_count; copy++) {
        const struct m_copy *m =
            copy->g.state == WEFT_G_IN_KERNEL ? snapshot_find_m(recent, copy->g.m) : NULL;
        struct tracee *tracee = m ? find_tracee(&pause, m->m.tid) : NULL;
        if (tracee)
            tracee->wanted = false;
    }

    // Ctrl-Z must not suspend this command while it holds the target.
    sigset_t suspending, before;
    sigemptyset(&suspending);
    sigaddset(&suspending, SIGTSTP);
    sigaddset(&suspending, SIGTTIN);
    sigaddset(&suspending, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &suspending, &before);
    pthread_t tracer;
    errno = pthread_create(&tracer, NULL, trace, &pause);
    if (errno)
        cli_fail(EXIT_FAILURE, "cannot start a thread: %m");
    pthread_join(tracer, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    free(pause.tracees);
    return pause.duration;
}
