// Descriptors that are closed, replaced or reused while a call waits on them.
#include "test/support/support.h"

#include <poll.h>
#include <sys/sendfile.h>

static void by_close(int old, int new) {
    OK(close(old));
    EXPECT_EQ(dup(new), old);
}

static void by_close_range(int old, int new) {
    OK(close_range(old, old, 0));
    EXPECT_EQ(fcntl(new, F_DUPFD, old), old);
}

static void by_dup2(int old, int new) {
    EXPECT_EQ(dup2(new, old), old);
}

static void by_dup3(int old, int new) {
    EXPECT_EQ(dup3(new, old, O_CLOEXEC), old);
}

static const struct {
    const char *name;
    void (*replace)(int old, int new);
} ways[] = {{"close", by_close}, {"close_range", by_close_range}, {"dup2", by_dup2}, {"dup3", by_dup3}};

static const char *way_name(int row) {
    return ways[row].name;
}

#define EVERY_WAY .rows = COUNT(ways), .row_name = way_name

static void expect_read_keeps_old_file(int way, struct pair old) {
    struct pair new = unix_pair();
    struct task *reader = start_blocked(get_byte, old.near);
    ways[way].replace(old.near, new.near);
    put(new.far, "n");
    settle();
    EXPECT(!is_done(reader));
    put(old.far, "o");
    EXPECT_EQ(finish(reader), 'o');
    EXPECT_EQ(get_byte(old.near), 'n');
}

TEST(a_read_keeps_its_socket, EVERY_WAY) {
    expect_read_keeps_old_file(row, unix_pair());
}

TEST(a_read_keeps_its_pipe, EVERY_WAY) {
    expect_read_keeps_old_file(row, pipe_pair());
}

// A terminal's other side gets EIO where the rest get the end of the file.
static long count_until_closed(int fd) {
    char buffer[PAGE];
    long total = 0, size = 0;
    while ((size = read(fd, buffer, sizeof buffer)) > 0)
        total += size;
    EXPECT(size == 0 || errno == EIO);
    return total;
}

// `send` writes MIB bytes. It is caught half done and before its first byte, each with and without a change
// of priority, which natively does not wake it.
static void expect_write_keeps_old_file(int way, struct pair (*open_pair)(void), job *send) {
    for (int round = 0; round < 4; round++) {
        bool starts_full = round % 2, reniced = round / 2;
        struct pair old = open_pair(), new = open_pair();
        long ahead = starts_full ? fill(old.far) : 0;
        struct task *writer = start_blocked(send, old.far);
        ways[way].replace(old.far, new.far);
        if (reniced)
            OK(setpriority(PRIO_PROCESS, writer->id, NICEST));
        EXPECT_EQ(count_until_closed(old.near), ahead + MIB);
        EXPECT_EQ(finish(writer), MIB);
        put(old.far, "n");
        EXPECT_EQ(get_byte(new.near), 'n'); // and none of the writer's zeros before it
    }
}

TEST(a_write_keeps_its_socket_and_then_lets_it_close, EVERY_WAY) {
    expect_write_keeps_old_file(row, unix_pair, write_mebibyte);
}

TEST(a_write_keeps_its_pipe_and_then_lets_it_close, EVERY_WAY) {
    expect_write_keeps_old_file(row, pipe_pair, write_mebibyte);
}

TEST(a_write_keeps_its_fifo_and_then_lets_it_close, EVERY_WAY) {
    expect_write_keeps_old_file(row, fifo_pair, write_mebibyte);
}

static struct pair terminal_output(void) {
    struct pair pair = terminal_pair();
    return (struct pair){.near = pair.far, .far = pair.near};
}

TEST(a_write_keeps_its_terminal_and_then_lets_it_close, EVERY_WAY) {
    expect_write_keeps_old_file(row, terminal_output, write_mebibyte);
}

static int mebibyte_file;

static long send_mebibyte_file(long fd) {
    return sendfile(fd, mebibyte_file, &(off_t){0}, MIB);
}

static void expect_sendfile_keeps_old_socket(int way, struct pair (*open_pair)(void)) {
    mebibyte_file = temporary_file();
    OK(ftruncate(mebibyte_file, MIB));
    expect_write_keeps_old_file(way, open_pair, send_mebibyte_file);
}

static struct pair narrow_tcp_pair(void) {
    struct pair pair = tcp_pair();
    set_option(pair.far, SOL_SOCKET, SO_SNDBUF, MIB / 16);
    // This takes the number that the listener left, so that the next one closed is the lowest.
    MUST(dup(STDERR_FILENO));
    return pair;
}

TEST(sendfile_keeps_its_socket_and_then_lets_it_close, EVERY_WAY) {
    expect_sendfile_keeps_old_socket(row, unix_pair);
    expect_sendfile_keeps_old_socket(row, narrow_tcp_pair);
}

static struct pair once_shared_pair(void) {
    struct pair pair = unix_pair();
    OK(in_child(identity, 0));
    return pair;
}

TEST(sendfile_keeps_a_socket_that_another_process_has_had, EVERY_WAY) {
    expect_sendfile_keeps_old_socket(row, once_shared_pair);
}

TEST(an_accept_keeps_its_listener, EVERY_WAY) {
    int old = tcp_listener(), twin = MUST(dup(old)), new = tcp_listener();
    struct task *acceptor = start_blocked(serve_one, old);
    ways[row].replace(old, new);
    put(dial(new), "n");
    put(dial(twin), "o");
    EXPECT_EQ(finish(acceptor), 'o');
    EXPECT_EQ(serve_one(old), 'n');
}

TEST(a_number_takes_on_the_nature_of_its_new_file, EVERY_WAY) {
    struct pair (*const kinds[])(void) = {pipe_pair, udp_pair, terminal_pair, unix_pair};
    int fd = unix_pair().near;
    set_timeout(fd, SO_RCVTIMEO, 1);
    EXPECT_ERROR(get_byte(fd), EAGAIN);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        struct pair new = kinds[i]();
        ways[row].replace(fd, new.near);
        struct task *reader = start_blocked(get_byte, fd);
        put(new.far, "n");
        EXPECT_EQ(finish(reader), 'n');
    }
}

TEST(a_failed_or_idle_dup2_disturbs_nothing) {
    struct pair pair = tcp_pair();
    struct task *reader = start_blocked(get_byte, pair.near);
    EXPECT_ERROR(dup2(-1, pair.near), EBADF);
    EXPECT_EQ(dup2(pair.near, pair.near), pair.near);
    OK(close_range(pair.near, pair.near, CLOSE_RANGE_CLOEXEC));
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
}

TEST(the_peer_sees_the_end_only_when_the_last_call_has_left) {
    struct pair pair = unix_pair();
    struct task *reader = start_blocked(get_byte, pair.near);
    OK(close(pair.near));
    struct task *peer = start_blocked(get_byte, pair.far);
    cancel(reader);
    OK(finish(peer));
}

TEST(a_restarted_call_looks_its_number_up_again) {
    struct pair old = unix_pair(), new = unix_pair();
    record(SIGUSR1, SA_RESTART);
    struct task *reader = start_blocked(get_byte, old.near);
    by_dup2(old.near, new.near);
    put(new.far, "n");
    interrupt(reader, SIGUSR1);
    EXPECT_EQ(finish(reader), 'n');
}

TEST(closing_one_duplicate_leaves_the_other_waiting) {
    struct pair pair = tcp_pair();
    int twin = MUST(dup(pair.near));
    cancel(start_blocked(get_byte, pair.near));
    struct task *reader = start_blocked(get_byte, twin);
    OK(close(pair.near));
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
}

TEST(events_on_a_file_do_not_reach_the_next_holder_of_its_number) {
    struct pair old = unix_pair(), new = unix_pair();
    MUST(dup(old.near)); // keeps the old file alive
    cancel(start_blocked(get_byte, old.near));
    by_close(old.near, new.near);
    put(old.far, "o");
    OK(close(old.far));
    OK(poll(&(struct pollfd){old.near, POLLIN, 0}, 1, 10));
}

TEST(a_poll_on_a_closed_descriptor_ends_with_pollnval) {
    struct pair pair = unix_pair();
    struct task *poller = start_blocked(await_readable, pair.near);
    OK(close(pair.near));
    send(pair.far, "a", 1, MSG_NOSIGNAL);
    EXPECT_EQ(finish(poller), POLLNVAL);
}

TEST(epoll_wait_keeps_its_epoll_when_the_number_is_reused) {
    struct pair old = pipe_pair(), new = pipe_pair();
    int epoll = epoll_for(old.near, EPOLLIN);
    struct task *waiter = start_blocked(next_epoll_event, epoll);
    put(new.far, "n");
    MUST(dup2(epoll_for(new.near, EPOLLIN), epoll));
    settle();
    put(old.far, "o");
    EXPECT_EQ(finish(waiter), old.near);
}

static long close_descriptor(long fd) {
    return close(fd);
}

TEST(a_childs_close_does_not_disturb_its_parent) {
    struct pair pair = tcp_pair();
    struct task *reader = start_blocked(get_byte, pair.near);
    OK(in_child(close_descriptor, pair.near));
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
}

TEST(a_lingering_close_lets_other_threads_run) {
    struct pair pair = tcp_pair();
    set_option(pair.far, SOL_SOCKET, SO_SNDBUF, MIB);
    set_linger(pair.far, FOREVER);
    long sent = fill(pair.far);
    struct task *closer = start_blocked(close_descriptor, pair.far);
    EXPECT_EQ(read_to_end(pair.near), sent);
    OK(finish(closer));
}
