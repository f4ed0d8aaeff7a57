// Making processes, and replacing this one, from any thread.
#include "test/support/support.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

static struct pair pair;
static _Thread_local int mine;

static const char *thread_name(int row) {
    return row ? "another thread" : "the main thread";
}

#define FROM_ANY_THREAD .rows = 2, .row_name = thread_name

// Runs the job beside a blocked and a busy thread.
static long from_thread(int row, job *run, long argument) {
    start(get_byte, tcp_pair().near);
    start(spin, 0);
    return row ? in_thread(run, argument) : run(argument);
}

static long inspect_child(long unused) {
    EXPECT(mine == 7 && gettid() == getpid());
    EXPECT(is_blocked(SIGUSR1) && !is_pending(SIGUSR1) && !is_blocked(SIGUSR2));
    nap(2);
    EXPECT_EQ(kernel_threads(), 1);
    OK(raise(SIGUSR2));
    return deliveries(SIGUSR2);
}

static long fork_with_state(long unused) {
    mine = 7;
    record(SIGUSR2, 0);
    block(SIGUSR1);
    OK(raise(SIGUSR1));
    return in_child(inspect_child, 0);
}

TEST(a_child_has_one_thread_with_its_makers_state, FROM_ANY_THREAD) {
    EXPECT_EQ(from_thread(row, fork_with_state, 0), 1);
}

static long use_threads_and_fork(long generations) {
    struct pair own = tcp_pair();
    struct task *reader = start(get_byte, own.near);
    if (generations > 0)
        OK(in_child(use_threads_and_fork, generations - 1));
    put(own.far, "a");
    return finish(reader) != 'a';
}

TEST(children_and_their_children_can_use_threads, FROM_ANY_THREAD) {
    OK(from_thread(row, use_threads_and_fork, 3));
}

static long outwait_parent(long unused) {
    in_thread(identity, 0);
    nap(30);
    return 0;
}

static long sleep_then_report(long fd) {
    nap(10);
    return put_byte(fd);
}

TEST(the_parents_other_threads_do_not_wake_in_the_child) {
    pair = pipe_pair();
    struct task *sleeper = start(sleep_then_report, pair.far);
    OK(in_child(outwait_parent, 0));
    EXPECT_EQ(finish(sleeper), 1);
    OK(close(pair.far));
    EXPECT_EQ(get_byte(pair.near), 'x');
    OK(get_byte(pair.near));
}

static long wait_for_signal(long fd) {
    put(fd, "r");
    AWAIT(deliveries(SIGUSR1));
    return 0;
}

TEST(a_child_with_no_threads_takes_signals, .rows = 2) {
    int number = row ? SIGTERM : SIGUSR1;
    pair = pipe_pair();
    record(SIGUSR1, 0);
    pid_t child = start_child(wait_for_signal, pair.far);
    EXPECT_EQ(get_byte(pair.near), 'r');
    OK(kill(child, number));
    EXPECT_EQ(finish_child(child), row ? -SIGTERM : 0);
}

static long fork_repeatedly(long unused) {
    for (int i = 0; i < 15; i++) {
        EXPECT_EQ(in_child(identity, i), i);
        free(malloc(MIB));
        EXPECT_EQ(in_thread(identity, i), i);
    }
    return 0;
}

TEST(many_threads_can_fork_at_once) {
    OK(finish_all(start_all(8, fork_repeatedly, 0), 8));
}

static long fork_reader(long fd) {
    return start_child(get_byte, fd);
}

TEST(any_thread_can_wait_for_a_child_whose_maker_has_ended) {
    pair = pipe_pair();
    pid_t child = (pid_t)in_thread(fork_reader, pair.near);
    put(pair.far, "a");
    EXPECT_EQ(finish_child(child), 'a');
}

static long vfork_and_share(long unused) {
    static volatile int shared;
    pid_t id = gettid(), child = vfork();
    if (child == 0) {
        usleep(5000);
        shared = gettid() == getpid();
        block(SIGUSR1);
        signal(SIGUSR2, SIG_IGN);
        close(pair.near);
        _exit(5);
    }
    EXPECT(shared && gettid() == id && !is_blocked(SIGUSR1));
    OK(raise(SIGUSR2));
    EXPECT_EQ(deliveries(SIGUSR2), 1);
    return finish_child(child);
}

TEST(a_vfork_child_shares_memory_but_not_signals_or_descriptors, FROM_ANY_THREAD) {
    pair = tcp_pair();
    record(SIGUSR2, 0);
    struct task *reader = start_blocked(get_byte, pair.near);
    EXPECT_EQ(from_thread(row, vfork_and_share, 0), 5);
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
}

static long vfork_reader(long fd) {
    pid_t child = vfork();
    if (child == 0)
        _exit((int)get_byte(fd));
    return finish_child(child);
}

TEST(other_threads_run_while_a_vfork_child_waits) {
    pair = pipe_pair();
    struct task *task = start(vfork_reader, pair.near);
    nap(20);
    put(pair.far, "a");
    EXPECT_EQ(finish(task), 'a');
}

static int return_seven(void *unused) {
    return 7;
}

static long clone_process(long flags) {
    static char stack[16 * PAGE];
    return finish_child(MUST(clone(return_seven, stack + sizeof stack, (int)flags | SIGCHLD, NULL)));
}

TEST(clone_makes_processes_with_or_without_shared_memory, FROM_ANY_THREAD) {
    EXPECT_EQ(from_thread(row, clone_process, 0), 7);
    EXPECT_EQ(from_thread(row, clone_process, CLONE_VM), 7);
}

static char *const show_signals[] = {"grep", "^Sig\\(Pnd\\|Blk\\|Ign\\)", "/proc/self/status", NULL};

static void set_signal_state(void) {
    block(SIGUSR1);
    block(SIGURG);
    signal(SIGSYS, SIG_IGN);
    record(SIGUSR2, 0);
}

static unsigned long bit(int number) {
    return 1UL << (number - 1);
}

// Reads what `show_signals` printed. posix_spawn leaves glibc's own two signals ignored.
static void expect_signal_state(unsigned long pending) {
    char text[256] = "";
    unsigned long sets[3];
    OK(close(pair.far));
    EXPECT(fread(text, 1, sizeof text - 1, fdopen(pair.near, "r")) > 0);
    char *rest = text;
    for (size_t i = 0; i < COUNT(sets); i++)
        sets[i] = strtoul(strchr(rest, ':') + 1, &rest, 16);
    EXPECT_EQ(sets[0], pending);
    EXPECT_EQ(sets[1], bit(SIGUSR1) | bit(SIGURG));
    EXPECT_EQ(sets[2] & ~(bit(__SIGRTMIN) | bit(__SIGRTMIN + 1)), bit(SIGSYS));
}

static long spawn_with_state(long unused) {
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    set_signal_state();
    OK(posix_spawn_file_actions_init(&actions));
    OK(posix_spawn_file_actions_adddup2(&actions, pair.far, STDOUT_FILENO));
    EXPECT_EQ(posix_spawn(&child, "/nonexistent", NULL, NULL, show_signals, environ), ENOENT);
    OK(posix_spawnp(&child, "grep", &actions, NULL, show_signals, environ));
    return finish_child(child);
}

TEST(posix_spawn_passes_on_its_threads_mask_and_reports_failure, FROM_ANY_THREAD) {
    pair = pipe_pair();
    OK(from_thread(row, spawn_with_state, 0));
    expect_signal_state(0);
}

static long exec_with_state(long unused) {
    set_signal_state();
    OK(raise(SIGUSR1));
    MUST(dup2(pair.far, STDOUT_FILENO));
    return execvp("grep", show_signals);
}

static long exec_from(long row) {
    return from_thread((int)row, exec_with_state, 0);
}

TEST(exec_passes_on_its_threads_mask_and_pending_signals, FROM_ANY_THREAD) {
    pair = pipe_pair();
    OK(in_child(exec_from, row));
    expect_signal_state(bit(SIGUSR1));
}

static long fail_to_exec(long unused) {
    set_signal_state();
    OK(raise(SIGUSR1));
    EXPECT_ERROR(execv("/nonexistent", show_signals), ENOENT);
    EXPECT(is_blocked(SIGUSR1) && is_pending(SIGUSR1));
    OK(raise(SIGUSR2));
    burn(30);
    return deliveries(SIGUSR2);
}

TEST(a_failed_exec_changes_nothing, FROM_ANY_THREAD) {
    EXPECT_EQ(from_thread(row, fail_to_exec, 0), 1);
}

static long list_descriptors(long with_threads) {
    OK(close_range(FIRST_FREE_FD, ~0U, 0));
    if (with_threads)
        start_sleeper();
    return execlp("sh", "sh", "-c", "set -- /proc/self/fd/*; exit $#", NULL);
}

TEST(exec_passes_on_no_extra_descriptor) {
    int without = in_child(list_descriptors, false);
    EXPECT_LE(without, FIRST_FREE_FD + 1); // the shell opens the directory
    EXPECT_EQ(in_child(list_descriptors, true), without);
}

static long use_shell(long unused) {
    char line[16];
    FILE *output = popen("sleep 0.01; echo hello", "r");
    EXPECT(output && fgets(line, sizeof line, output));
    EXPECT_TEXT(line, "hello\n");
    OK(pclose(output));
    return WEXITSTATUS(system("exit 3"));
}

TEST(system_and_popen_work, FROM_ANY_THREAD) {
    EXPECT_EQ(from_thread(row, use_shell, 0), 3);
}

static long become_daemon(long unused) {
    OK(daemon(true, true));
    alarm(60); // it has left the process group that Check cleans up
    _exit(in_thread(put_byte, pair.far) != 1);
}

static long daemon_from(long row) {
    return from_thread((int)row, become_daemon, 0);
}

TEST(a_daemon_carries_on_with_threads, FROM_ANY_THREAD) {
    pair = pipe_pair();
    OK(in_child(daemon_from, row));
    EXPECT_EQ(get_byte(pair.near), 'x');
}

TEST(ignoring_sigchld_reaps_children) {
    signal(SIGCHLD, SIG_IGN);
    start_child(identity, 0);
    EXPECT_ERROR(wait(NULL), ECHILD);
}

static long die_with_parent(long by_exec) {
    OK(prctl(PR_SET_PDEATHSIG, SIGTERM));
    put(pair.far, "r");
    return by_exec ? execlp("sleep", "sleep", "60", NULL) : sleep_forever(0);
}

static _Atomic pid_t dependant;
static atomic_bool may_end;

static long fork_dependant(long by_exec) {
    dependant = start_child(die_with_parent, by_exec);
    AWAIT(may_end);
    return 0;
}

static long run_command(long unused) {
    return system("sleep 0.02");
}

TEST(the_parent_death_signal_comes_when_the_forking_thread_ends_and_not_before, .rows = 2) {
    pair = pipe_pair();
    struct task *maker = start(fork_dependant, row);
    EXPECT_EQ(get_byte(pair.near), 'r');
    AWAIT(dependant);
    OK(finish_all(start_all(12, run_command, 0), 12)); // kernel threads come and go
    nap(200);
    OK(waitpid(dependant, NULL, WNOHANG));
    may_end = true;
    OK(finish(maker));
    EXPECT_EQ(finish_child(dependant), -SIGTERM);
}

static long be_traced(long unused) {
    OK(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
    OK(raise(SIGSTOP));
    return mine;
}

// Only the thread that a child attached to may trace it.
static long trace_child(long unused) {
    int status = 0;
    pid_t child = start_child(be_traced, 0);
    EXPECT_EQ(waitpid(child, &status, 0), child);
    for (int i = 0; i < 20; i++) {
        OK(run_command(0));
        OK(ptrace(PTRACE_POKEDATA, child, &mine, (long)i));
    }
    OK(ptrace(PTRACE_DETACH, child, NULL, NULL));
    return finish_child(child);
}

TEST(a_tracer_keeps_its_tracee_across_waits) {
    EXPECT_EQ(finish_all(start_all(3, trace_child, 0), 3), 3 * 19);
}
