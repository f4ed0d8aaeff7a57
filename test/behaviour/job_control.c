// Stopping and continuing a process, by signal and from its terminal.
#include "test/support/support.h"

#include <sys/ioctl.h>
#include <termios.h>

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
