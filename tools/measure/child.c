// Starts, keeps and stops a measured command.
#include "tools/measure/child.h"

#include "tools/cli.h"
#include "tools/executable.h"
#include "tools/measure/procfs.h"
#include "tools/measure/watch.h"
#include "tools/preload.h"
#include "tools/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// Written by the keeper, in shared memory.
struct outcome {
    int status;
    double seconds;
    atomic_bool exited; // publishes the two above
};

static void signal_descendants(pid_t root, int number) {
    pid_t *family = procfs_family(root);
    for (const pid_t *pid = family + 1; *pid; pid++)
        kill(*pid, number);
    free(family);
}

static void set_signal_mask(int (*fill)(sigset_t *)) {
    sigset_t mask;
    fill(&mask);
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

// If the command exhausts memory, the kernel should kill it and not those who measure it.
static void volunteer_for_oom_killer(void) {
    FILE *score = fopen("/proc/self/oom_score_adj", "we");
    if (score) {
        fputs("1000", score);
        fclose(score);
    }
}

static _Noreturn void become_command(const struct child_plan *plan, const struct child *child) {
    struct stat input;
    if (plan->replay_input && fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode))
        lseek(STDIN_FILENO, 0, SEEK_SET);
    else
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(fileno(child->output), STDOUT_FILENO);
    dup2(fileno(child->errors), STDERR_FILENO);
    setpgid(0, 0); // a server that signals its whole group must not reach the keeper
    volunteer_for_oom_killer();
    signal(SIGTERM, SIG_DFL);
    set_signal_mask(sigemptyset);
    preload_set(plan->library);
    if (plan->library)
        setenv("WEFT_REQUIRE", "1", 1);
    execvp(plan->command[0], plan->command);
    executable_fail(plan->command[0], errno);
}

// SIGTERM tells the keeper to kill everything. It exits when it has no children left.
static _Noreturn void keep(const struct child_plan *plan, const struct child *child, pid_t parent) {
    set_signal_mask(sigfillset);
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    double begin = watch_now();
    pid_t command = getppid() == parent ? fork() : -1;
    if (command == 0)
        become_command(plan, child);
    if (command < 0) {
        dprintf(fileno(child->errors), "cannot start a process: %s\n", strerror(errno));
        _exit(EXIT_FAILURE);
    }

    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    for (bool killing = false;;) {
        int status = 0;
        pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
        if (pid < 0)
            _exit(EXIT_SUCCESS);
        if (pid == command) {
            child->outcome->status = status;
            child->outcome->seconds = watch_now() - begin;
            atomic_store_explicit(&child->outcome->exited, true, memory_order_release);
        }
        if (pid > 0)
            continue;
        if (killing)
            signal_descendants(getpid(), SIGKILL);
        // While killing, look again soon: something may have forked since the last look.
        struct timespec soon = {.tv_nsec = 100000000};
        killing |= sigtimedwait(&awaited, NULL, killing ? &soon : NULL) == SIGTERM;
    }
}

static FILE *temporary_file(void) {
    FILE *file = tmpfile();
    if (!file)
        cli_fail(EXIT_FAILURE, "cannot make a temporary file for the command's output: %m");
    fcntl(fileno(file), F_SETFD, FD_CLOEXEC);
    fcntl(fileno(file), F_SETFL, O_APPEND);
    return file;
}

struct child child_start(const struct child_plan *plan) {
    struct child child = {.tree.only_below = true, .output = temporary_file()};
    child.errors = plan->separate_errors ? temporary_file() : child.output;
    child.outcome =
        mmap(NULL, sizeof *child.outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int ends[2];
    if (child.outcome == MAP_FAILED || pipe2(ends, O_CLOEXEC) != 0)
        cli_fail(EXIT_FAILURE, "cannot start %s: %m", plan->command[0]);
    child.outcome->status = W_EXITCODE(EXIT_CANNOT_RUN, 0);
    fflush(NULL);
    pid_t parent = getpid();
    child.tree.root = fork();
    if (child.tree.root < 0)
        cli_fail(EXIT_FAILURE, "cannot start %s: %m", plan->command[0]);
    if (child.tree.root == 0)
        keep(plan, &child, parent);
    close(ends[1]);
    child.lifeline = ends[0];
    return child;
}

static double in_seconds(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void reap(struct child *child) {
    struct rusage used = {0};
    wait4(child->tree.root, NULL, 0, &used);
    child->cpu_seconds = in_seconds(used.ru_utime) + in_seconds(used.ru_stime);
    child->context_switches = used.ru_nvcsw + used.ru_nivcsw;
    child->ended = true;
    child->tree.root = 0;
}

bool child_wait(struct child *child, double seconds) {
    if (!child->ended && watch_wait(child->lifeline, seconds))
        reap(child);
    return child->ended;
}

bool child_exited(const struct child *child) {
    return atomic_load_explicit(&child->outcome->exited, memory_order_acquire) || child->ended;
}

int child_status(const struct child *child) {
    return child->outcome->status;
}

double child_seconds(const struct child *child) {
    return child->outcome->seconds;
}

static void kill_all(struct child *child) {
    if (child->ended)
        return;
    kill(child->tree.root, SIGTERM);
    reap(child);
}

bool child_stop(struct child *child, double seconds) {
    if (!child_wait(child, 0))
        signal_descendants(child->tree.root, SIGTERM);
    bool obeyed = child_wait(child, seconds);
    kill_all(child);
    return obeyed;
}

void child_free(struct child *child) {
    kill_all(child);
    if (child->errors != child->output)
        fclose(child->errors);
    fclose(child->output);
    close(child->lifeline);
    munmap(child->outcome, sizeof *child->outcome);
}

char *child_describe_status(const struct child *child) {
    int status = child_status(child);
    if (WIFEXITED(status))
        return text_format("exited with status %d", WEXITSTATUS(status));
    const char *name = sigabbrev_np(WTERMSIG(status));
    return name ? text_format("was killed by SIG%s", name)
                : text_format("was killed by signal %d", WTERMSIG(status));
}
