// Descriptors with their own rules for waiting: eventfd, timerfd, terminals, and a FIFO as it is opened.
#include "test/support/support.h"

#include <limits.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <termios.h>

static struct pair pair;

static long read_counter(long fd) {
    eventfd_t value = 0;
    OK(eventfd_read(fd, &value));
    return (long)value;
}

TEST(a_semaphore_eventfd_serves_each_waiter_once) {
    int fd = MUST(eventfd(0, EFD_SEMAPHORE));
    struct task *readers = start_all(5, read_counter, fd);
    settle();
    OK(eventfd_write(fd, 6));
    EXPECT_EQ(finish_all(readers, 5), 5);
    EXPECT_EQ(read_counter(fd), 1);
}

static long add_one(long fd) {
    return eventfd_write(fd, 1);
}

TEST(a_full_eventfd_blocks_its_writer) {
    int fd = MUST(eventfd(0, 0));
    OK(eventfd_write(fd, ULONG_MAX - 1));
    struct task *writer = start_blocked(add_one, fd);
    read_counter(fd);
    OK(finish(writer));
}

TEST(a_timerfd_counts_what_was_missed) {
    int fd = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
    OK(timerfd_settime(fd, 0, &(struct itimerspec){{0, MS}, {0, MS}}, NULL));
    EXPECT_GE(in_thread(read_counter, fd), 1);
    nap(20);
    EXPECT_GE(read_counter(fd), 19);
}

static void set_terminal(tcflag_t local, cc_t minimum, cc_t tenths) {
    struct termios mode;
    pair = terminal_pair();
    OK(tcgetattr(pair.near, &mode));
    mode.c_lflag = local;
    mode.c_cc[VMIN] = minimum;
    mode.c_cc[VTIME] = tenths;
    OK(tcsetattr(pair.near, TCSANOW, &mode));
}

TEST(a_terminal_waits_for_a_whole_line) {
    set_terminal(ICANON, 1, 0);
    put(pair.far, "a");
    struct task *reader = start_blocked(get_byte, pair.near);
    put(pair.far, "\n");
    EXPECT_EQ(finish(reader), 'a');
}

TEST(a_terminal_read_ends_by_its_own_timer, .rows = 2) {
    set_terminal(0, 0, row);
    OK(in_thread(get_byte, pair.near));
}

static long open_for_reading(long path) {
    return get_byte(MUST(open((const char *)path, O_RDONLY)));
}

TEST(opening_a_fifo_waits_for_its_other_end) {
    pair = fifo_pair();
    OK(close(pair.far));
    const char *path = descriptor_path(pair.near);
    struct task *reader = start_blocked(open_for_reading, (long)path);
    put(MUST(open(path, O_WRONLY)), "f");
    EXPECT_EQ(finish(reader), 'f');
}

static atomic_bool may_stop;

// With a child, a thread's calls all go straight to the kernel.
static long pass_bytes_without_blocking(long row) {
    pair = row ? unix_pair() : fifo_pair();
    pid_t child = row ? start_child(identity, 0) : 0;
    set_nonblocking(pair.near, true);
    set_nonblocking(pair.far, true);
    while (!may_stop)
        EXPECT(put_byte(pair.far) == 1 && get_byte(pair.near) == 'x');
    return child ? finish_child(child) : 0;
}

TEST(a_call_that_cannot_block_is_never_interrupted, .rows = 2) {
    record(SIGUSR1, 0);
    struct task *passer = start(pass_bytes_without_blocking, row);
    for (int sent = 1; sent <= 200; sent++) {
        OK(pthread_kill(passer->thread, SIGUSR1));
        AWAIT(deliveries(SIGUSR1) == sent);
    }
    may_stop = true;
    OK(finish(passer));
}
