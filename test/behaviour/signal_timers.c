// Timers that notify by signal or by thread, and job control.
#include "test/support/support.h"

#include <sys/ioctl.h>
#include <sys/time.h>
#include <termios.h>

static timer_t arm(clockid_t clock, struct sigevent *event, long interval) {
    timer_t timer;
    OK(timer_create(clock, event, &timer));
    OK(timer_settime(timer, 0, &(struct itimerspec){{0, interval}, {0, 5 * MS}}, NULL));
    return timer;
}

TEST(an_interval_timer_interrupts_the_main_thread) {
    start_ticking(0);
    EXPECT_ERROR(get_byte(pipe_pair().near), EINTR);
}

static long spin_taking(long number) {
    unblock(number);
    return spin(0);
}

TEST(a_cpu_timer_signals_a_thread_that_computes, .rows = 2) {
    int number = row ? SIGPROF : SIGVTALRM;
    record(number, SA_RESTART);
    block(number);
    struct task *spinner = start(spin_taking, number);
    OK(setitimer(row ? ITIMER_PROF : ITIMER_VIRTUAL, &(struct itimerval){.it_value = {0, 5000}}, NULL));
    AWAIT(deliveries(number));
    EXPECT_EQ(last_taker(number), spinner->id);
}

TEST(a_posix_timer_carries_its_value) {
    record(SIGRTMIN, 0);
    arm(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGRTMIN, .sigev_value.sival_int = 7}, 0);
    AWAIT(deliveries(SIGRTMIN));
    EXPECT_EQ(last_info(SIGRTMIN)->si_code, SI_TIMER);
    EXPECT_EQ(last_info(SIGRTMIN)->si_value.sival_int, 7);
}

static struct sigevent aimed_at(pid_t id) {
    return (struct sigevent){.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN, ._sigev_un._tid = id};
}

TEST(a_blocked_timer_counts_overruns, .rows = 2) {
    sigset_t set = only(SIGRTMIN);
    struct sigevent event = row ? aimed_at(gettid()) : (struct sigevent){.sigev_signo = SIGRTMIN};
    siginfo_t info;
    block(SIGRTMIN);
    arm(CLOCK_MONOTONIC, &event, MS);
    nap(30);
    EXPECT_EQ(sigwaitinfo(&set, &info), SIGRTMIN);
    EXPECT_GE(info.si_overrun, 10);
}

TEST(a_timer_can_be_aimed_at_another_thread, .rows = 2) {
    record(SIGRTMIN, 0);
    struct task *target = start(row ? spin : sleep_forever, 0);
    struct sigevent event = aimed_at(target->id);
    arm(CLOCK_MONOTONIC, &event, 0);
    AWAIT(deliveries(SIGRTMIN));
    EXPECT_EQ(last_taker(SIGRTMIN), target->id);
    EXPECT_EQ(last_info(SIGRTMIN)->si_code, SI_TIMER);
}

static long profile_self(long unused) {
    struct sigevent event = aimed_at(gettid());
    timer_t timer = arm(CLOCK_THREAD_CPUTIME_ID, &event, 0);
    nap(50);
    EXPECT_EQ(deliveries(SIGRTMIN), 0);
    while (!deliveries(SIGRTMIN))
        continue;
    EXPECT_EQ(last_taker(SIGRTMIN), gettid());
    return timer_delete(timer);
}

TEST(a_thread_cpu_timer_counts_only_its_own_thread) {
    record(SIGRTMIN, 0);
    start(spin, 0);
    OK(in_thread(profile_self, 0));
}

TEST(a_timer_cannot_be_aimed_at_a_thread_that_has_ended) {
    struct task *task = start(identity, 0);
    struct sigevent event = aimed_at(task->id);
    finish(task);
    AWAIT(tgkill(getpid(), event._sigev_un._tid, 0) == -1);
    EXPECT_ERROR(timer_create(CLOCK_MONOTONIC, &event, &(timer_t){0}), EINVAL);
}

static void count_tick(union sigval value) {
    EXPECT(gettid() != getpid());
    ++*(atomic_int *)value.sival_ptr;
}

TEST(sigev_thread_runs_a_function_at_each_tick) {
    static atomic_int ticks;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD, .sigev_notify_function = count_tick, .sigev_value.sival_ptr = &ticks};
    timer_t timer = arm(CLOCK_MONOTONIC, &event, 2 * MS);
    AWAIT(ticks >= 5);
    OK(timer_delete(timer));
}

static void expect_stopped(pid_t child, int number) {
    int status = 0;
    EXPECT_EQ(waitpid(child, &status, WUNTRACED), child);
    EXPECT(WIFSTOPPED(status));
    EXPECT_EQ(WSTOPSIG(status), number);
}

static atomic_long *progress;

static long count_forever(long unused) {
    for (;;)
        ++*progress;
    return 0;
}

static long count_and_read(long fd) {
    record(SIGCONT, SA_RESTART);
    struct task *reader = start_blocked(get_byte, fd);
    start(count_forever, 0);
    EXPECT_EQ(finish(reader), 'x');
    AWAIT(deliveries(SIGCONT));
    return 0;
}

TEST(a_stop_halts_every_thread_and_sigcont_resumes_them, .rows = 2) {
    int number = row ? SIGTSTP : SIGSTOP;
    struct pair pair = tcp_pair();
    progress = shared_memory(PAGE);
    pid_t child = start_child(count_and_read, pair.near);
    AWAIT(*progress);
    OK(kill(child, number));
    expect_stopped(child, number);
    long before = *progress;
    nap(20);
    EXPECT_EQ(*progress, before);
    OK(kill(child, SIGCONT));
    AWAIT(*progress > before);
    put(pair.far, "x");
    OK(finish_child(child));
}

static long stop_from_thread(long number) {
    return in_thread(raise_signal, number);
}

TEST(a_thread_can_stop_its_process, .rows = 2) {
    int number = row ? SIGTSTP : SIGSTOP;
    pid_t child = start_child(stop_from_thread, number);
    expect_stopped(child, number);
    OK(kill(child, SIGCONT));
    OK(finish_child(child));
}

TEST(sigcont_discards_a_pending_stop) {
    block(SIGTSTP);
    OK(raise(SIGTSTP));
    OK(raise(SIGCONT));
    EXPECT(!is_pending(SIGTSTP));
}

static struct pair terminal;

static long set_mode(long fd) {
    struct termios mode;
    OK(tcgetattr(fd, &mode));
    return tcsetattr(fd, TCSANOW, &mode);
}

static long read_blocking_sigttin(long fd) {
    block(SIGTTIN);
    EXPECT_ERROR(get_byte(fd), EIO);
    return 0;
}

static long set_mode_blocking_sigttou(long fd) {
    block(SIGTTOU);
    return set_mode(fd);
}

static long set_mode_catching_sigttou(long fd) {
    record(SIGTTOU, 0);
    EXPECT_ERROR(set_mode(fd), EINTR);
    AWAIT(deliveries(SIGTTOU));
    return 0;
}

static const struct {
    job *use;
    int stop; // or 0 if the job runs to its end
} background[] = {
    {get_byte, SIGTTIN},
    {set_mode, SIGTTOU},
    {read_blocking_sigttin, 0},
    {set_mode_blocking_sigttou, 0},
};

static long use_from_background(long use) {
    OK(setpgid(0, 0));
    return in_thread((job *)use, terminal.near);
}

static long use_from_background_main(long unused) {
    OK(setpgid(0, 0));
    in_thread(identity, 0);
    return set_mode_catching_sigttou(terminal.near);
}

static void take_terminal(void) {
    MUST(setsid());
    OK(ioctl(terminal.near, TIOCSCTTY, 0));
}

static long act_as_shell(long row) {
    take_terminal();
    pid_t child = start_child(use_from_background, (long)background[row].use);
    if (!background[row].stop)
        return finish_child(child);
    expect_stopped(child, background[row].stop);
    OK(kill(child, SIGKILL));
    return finish_child(child) != -SIGKILL;
}

TEST(a_background_job_is_stopped_unless_its_thread_blocks_the_signal, .rows = COUNT(background)) {
    terminal = terminal_pair();
    OK(in_child(act_as_shell, row));
}

static long run_catching_job(long unused) {
    take_terminal();
    return in_child(use_from_background_main, 0);
}

TEST(a_background_job_can_catch_sigttou) {
    terminal = terminal_pair();
    OK(in_child(run_catching_job, 0));
}

static long type_control_c(long unused) {
    struct termios mode;
    take_terminal();
    OK(tcgetattr(terminal.near, &mode));
    mode.c_lflag |= ISIG;
    OK(tcsetattr(terminal.near, TCSANOW, &mode));
    struct task *reader = start_blocked(get_byte, terminal.near);
    put(terminal.far, "\003");
    return finish(reader);
}

TEST(control_c_ends_the_foreground_job) {
    terminal = terminal_pair();
    EXPECT_EQ(in_child(type_control_c, 0), -SIGINT);
}
