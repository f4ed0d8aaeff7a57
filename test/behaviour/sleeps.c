// Timeouts: never early, exact about what is left, and strict about their arguments.
#include "test/support/support.h"

#include <limits.h>
#include <poll.h>

enum { SPAN = 3300 * US }; // no whole number of milliseconds

static const struct timespec span = {0, SPAN};

enum timed_call { NANOSLEEP, RAW_NANOSLEEP, POLL, PPOLL, SELECT, RAW_SELECT, EPOLL_PWAIT2, SIGTIMEDWAIT };
enum { TIMED_CALLS = SIGTIMEDWAIT + 1 };

static void wait_briefly(int how) {
    sigset_t set = only(SIGUSR1);
    struct pollfd idle = {pipe_pair().near, POLLIN, 0};
    switch ((enum timed_call)how) {
    case NANOSLEEP:
        OK(nanosleep(&span, NULL));
        break;
    case RAW_NANOSLEEP:
        OK(syscall(SYS_nanosleep, &span, NULL));
        break;
    case POLL:
        OK(poll(&idle, 1, SPAN / MS + 1));
        break;
    case PPOLL:
        OK(ppoll(&idle, 1, &span, NULL));
        break;
    case SELECT:
        OK(select(0, NULL, NULL, NULL, &(struct timeval){0, SPAN / US}));
        break;
    case RAW_SELECT:
        OK(syscall(SYS_select, 0, NULL, NULL, NULL, &(struct timeval){0, SPAN / US}));
        break;
    case EPOLL_PWAIT2:
        OK(epoll_pwait2(MUST(epoll_create1(0)), &(struct epoll_event){0}, 1, &span, NULL));
        break;
    case SIGTIMEDWAIT:
        EXPECT_ERROR(sigtimedwait(&set, NULL, &span), EAGAIN);
    }
}

TEST(no_timeout_is_early, .rows = TIMED_CALLS) {
    for (int i = 0; i < 5; i++) {
        long began = now(CLOCK_MONOTONIC);
        wait_briefly(row);
        EXPECT_GE(now(CLOCK_MONOTONIC) - began, SPAN);
    }
}

static const clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME, CLOCK_TAI};

TEST(an_absolute_sleep_ends_by_its_own_clock, .rows = COUNT(clocks)) {
    long began = now(clocks[row]);
    struct timespec deadline = after(clocks[row], 5);
    OK(clock_nanosleep(clocks[row], TIMER_ABSTIME, &deadline, NULL));
    EXPECT_GE(now(clocks[row]) - began, 5 * MS);
    OK(clock_nanosleep(clocks[row], TIMER_ABSTIME, &(struct timespec){0, 0}, NULL));
}

TEST(a_sleep_can_wait_for_the_process_to_use_cpu) {
    start(spin, 0);
    long began = now(CLOCK_PROCESS_CPUTIME_ID);
    OK(clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, 0, &span, NULL));
    EXPECT_GE(now(CLOCK_PROCESS_CPUTIME_ID) - began, SPAN);
}

TEST(a_bad_time_gives_einval) {
    enum { NO_SUCH_CLOCK = 99 };
    EXPECT_ERROR(nanosleep(&(struct timespec){0, SECOND}, NULL), EINVAL);
    EXPECT_ERROR(nanosleep(&(struct timespec){-1, 0}, NULL), EINVAL);
    EXPECT_ERROR(ppoll(NULL, 0, &(struct timespec){0, -1}, NULL), EINVAL);
    EXPECT_ERROR(syscall(SYS_select, 0, NULL, NULL, NULL, &(struct timeval){-1, 0}), EINVAL);
    EXPECT_EQ(clock_nanosleep(NO_SUCH_CLOCK, 0, &span, NULL), EINVAL);
}

static long sleep_longest(long flags) {
    return clock_nanosleep(CLOCK_MONOTONIC, (int)flags, &(struct timespec){LONG_MAX, SECOND - 1}, NULL);
}

TEST(the_longest_sleep_does_not_overflow) {
    cancel(start_blocked(sleep_longest, 0));
    cancel(start_blocked(sleep_longest, TIMER_ABSTIME));
}

static long microseconds_left(long with_select) {
    struct timespec time = {FOREVER, 0};
    struct timeval value = {FOREVER, 0};
    EXPECT_ERROR(with_select ? select(0, NULL, NULL, NULL, &value) : nanosleep(&time, &time), EINTR);
    return with_select ? value.tv_sec * 1000000 + value.tv_usec : time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

TEST(an_interrupted_wait_reports_what_is_left, .rows = 2) {
    record(SIGUSR1, SA_RESTART);
    long began = now(CLOCK_MONOTONIC);
    struct task *task = start_blocked(microseconds_left, row);
    nap(5);
    interrupt(task, SIGUSR1);
    long slept = FOREVER * 1000000L - finish(task);
    EXPECT_GE(slept, 4000);
    EXPECT_LE(slept, (now(CLOCK_MONOTONIC) - began) / 1000 + 1);
}

static long sleep_checked(long milliseconds) {
    long began = now(CLOCK_MONOTONIC);
    OK(usleep(milliseconds * 1000));
    return now(CLOCK_MONOTONIC) - began >= milliseconds * MS;
}

TEST(a_short_sleep_is_not_held_up_by_a_long_one) {
    struct task *tasks[100];
    start_sleeper();
    for (size_t i = 0; i < COUNT(tasks); i++)
        tasks[i] = start(sleep_checked, i * 37 % 50);
    for (size_t i = 0; i < COUNT(tasks); i++)
        EXPECT(finish(tasks[i]));
}

TEST(ignored_signals_do_not_start_a_sleep_afresh) {
    signal(SIGUSR1, SIG_IGN);
    struct task *task = start(sleep_checked, 50);
    interrupt(task, SIGUSR1);
    EXPECT(finish(task));
}

// Tries until it succeeds once, so load only makes it slower.
TEST(timeouts_are_finer_than_a_millisecond) {
    start_blocked(get_byte, tcp_pair().near);
    for (long took = MS; took >= MS * 9 / 10;) {
        long began = now(CLOCK_MONOTONIC);
        OK(usleep(200));
        took = now(CLOCK_MONOTONIC) - began;
    }
}
