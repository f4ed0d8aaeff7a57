// Process signals beside threads that have a kernel thread to themselves.
#include "test/support/support.h"

// A runtime is likely to give a kernel thread of its own to a thread that has done one of these.
static void have_a_child(void) {
    start_child(sleep_forever, 0);
}

static void be_nice(void) {
    OK(setpriority(PRIO_PROCESS, gettid(), NICEST));
}

static void time_own_cpu(void) {
    OK(timer_create(CLOCK_THREAD_CPUTIME_ID, &(struct sigevent){.sigev_notify = SIGEV_NONE}, &(timer_t){0}));
}

static void (*const ways_apart[])(void) = {have_a_child, be_nice, time_own_cpu};
static struct pair stream;

static long poll_apart(long row) {
    int epoll = epoll_for(stream.near, EPOLLIN);
    ways_apart[row]();
    return epoll_wait(epoll, &(struct epoll_event){0}, 1, -1);
}

TEST(an_ignored_signal_interrupts_nobody, .rows = COUNT(ways_apart)) {
    stream = unix_pair();
    struct task *task = start_blocked(poll_apart, row);
    for (int i = 0; i < 10; i++, nap(2)) { // not while fork has it blocked, as from glibc 2.41
        pid_t child = start_child(sleep_forever, 0);
        OK(kill(child, SIGKILL));
        EXPECT_EQ(finish_child(child), -SIGKILL);
    }
    put(stream.far, "x");
    EXPECT_EQ(finish(task), 1);
}

static long write_apart(long row) {
    ways_apart[row]();
    return write_mebibyte(stream.far);
}

TEST(a_signal_that_main_takes_cuts_no_other_threads_write_short, .rows = COUNT(ways_apart)) {
    stream = pipe_pair();
    struct task *task = start_blocked(write_apart, row);
    for (int i = 0; i < 10; i++) {
        record(SIGALRM, 0);
        ualarm(1000, 0);
        AWAIT(deliveries(SIGALRM) > i);
    }
    set_nonblocking(stream.near, true);
    for (char buffer[MIB / 16]; !is_done(task);)
        if (read(stream.near, buffer, sizeof buffer) < 0)
            nap(1);
    EXPECT_EQ(finish(task), MIB);
}

// A tick that finds main busy with the last one may interrupt the read. It must not go on for ever.
static long read_apart(long row) {
    ways_apart[row]();
    EXPECT_EQ(get_byte(stream.near), -1);
    EXPECT(errno == EAGAIN || errno == EINTR);
    return 0;
}

TEST(signals_that_main_takes_put_off_no_other_threads_timeout, .rows = COUNT(ways_apart), .seconds = 3) {
    stream = unix_pair();
    set_timeout(stream.near, SO_RCVTIMEO, 200);
    start_ticking(SA_RESTART);
    OK(in_thread(read_apart, row));
}

static long pause_apart(long row) {
    ways_apart[row]();
    pause();
    _exit(deliveries(SIGALRM));
}

static long leave_a_thread_to_take_the_alarm(long row) {
    record(SIGALRM, 0);
    start_blocked(pause_apart, row / 2);
    block(SIGALRM);
    ualarm(100000, 0);
    if (row % 2)
        pthread_exit(NULL);
    OK(setpriority(PRIO_PROCESS, gettid(), NICEST - 1));
    return sleep_forever(0);
}

TEST(a_process_signal_finds_its_taker_once_main_has_changed_or_ended, .rows = 2 * COUNT(ways_apart)) {
    EXPECT_EQ(in_child(leave_a_thread_to_take_the_alarm, row), 1);
}
