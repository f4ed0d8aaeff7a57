// What only stream sockets have: timeouts, receive flags, resets and passed descriptors.
#include "test/support/support.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

static struct pair pair;

static const char *stream_name(int row) {
    return row ? "Unix socket" : "TCP";
}

#define BOTH_STREAMS .rows = 2, .row_name = stream_name

static void open_stream(int row) {
    pair = row ? unix_pair() : tcp_pair();
}

enum { TIMEOUT = 30, LONGEST_TICK = 10 }; // in milliseconds

// The kernel counts these timeouts in ticks, and may round a tick away.
static void expect_timeout(job *call, int fd) {
    long began = now(CLOCK_MONOTONIC);
    EXPECT_ERROR(in_thread(call, fd), EAGAIN);
    EXPECT_GE(now(CLOCK_MONOTONIC) - began, (TIMEOUT - LONGEST_TICK) * MS);
}

TEST(a_receive_timeout_can_be_set_and_cleared, BOTH_STREAMS) {
    open_stream(row);
    cancel(start_blocked(get_byte, pair.near));
    set_timeout(pair.near, SO_RCVTIMEO, TIMEOUT);
    expect_timeout(get_byte, pair.near);
    set_timeout(pair.near, SO_RCVTIMEO, 0);
    struct task *reader = start_blocked(get_byte, pair.near);
    nap(2 * TIMEOUT);
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
}

TEST(a_timeout_set_through_a_duplicate_counts, BOTH_STREAMS) {
    open_stream(row);
    int twin = MUST(dup(pair.near));
    cancel(start_blocked(get_byte, pair.near));
    set_timeout(twin, SO_RCVTIMEO, TIMEOUT);
    expect_timeout(get_byte, pair.near);
}

TEST(a_send_timeout_gives_a_short_count_and_then_eagain, BOTH_STREAMS) {
    static char bulk[8 * MIB];
    open_stream(row);
    set_option(pair.far, SOL_SOCKET, SO_SNDBUF, 32 * KIB);
    set_timeout(pair.far, SO_SNDTIMEO, TIMEOUT);
    long written = write(pair.far, bulk, sizeof bulk);
    EXPECT(written > 0 && written < (long)sizeof bulk);
    while (write(pair.far, bulk, sizeof bulk) > 0)
        continue;
    EXPECT_EQ(errno, EAGAIN);
}

TEST(a_listeners_timeout_limits_accept_and_is_inherited) {
    int listener = tcp_listener();
    set_timeout(listener, SO_RCVTIMEO, TIMEOUT);
    expect_timeout(accept_one, listener);
    dial(listener);
    await_readable(listener);
    expect_timeout(get_byte, MUST(accept_one(listener)));
}

static char received[16];

static long receive_six(long flags) {
    return recv(pair.near, received, 6, (int)flags);
}

static struct task *start_after_three_bytes(job *receive, long argument) {
    put(pair.far, "abc");
    return start_blocked(receive, argument);
}

TEST(msg_waitall_waits_for_all, BOTH_STREAMS) {
    open_stream(row);
    struct task *reader = start_after_three_bytes(receive_six, MSG_WAITALL);
    put(pair.far, "defg");
    EXPECT_EQ(finish(reader), 6);
    EXPECT_TEXT(received, "abcdef");
}

static long receive_scattered(long flags) {
    struct iovec pieces[] = {{received, 2}, {received + 2, 4}};
    return recvmsg(pair.near, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, (int)flags);
}

TEST(msg_waitall_carries_on_in_the_middle_of_a_vector, BOTH_STREAMS) {
    open_stream(row);
    struct task *reader = start_after_three_bytes(receive_scattered, MSG_WAITALL);
    put(pair.far, "defg");
    EXPECT_EQ(finish(reader), 6);
    EXPECT_TEXT(received, "abcdef");
}

TEST(msg_waitall_is_cut_short_by_the_end_a_signal_or_a_timeout, BOTH_STREAMS) {
    open_stream(row);
    record(SIGUSR1, SA_RESTART);
    struct task *reader = start_after_three_bytes(receive_six, MSG_WAITALL);
    interrupt(reader, SIGUSR1);
    EXPECT_EQ(finish(reader), 3);
    reader = start_after_three_bytes(receive_six, MSG_WAITALL);
    OK(close(pair.far));
    EXPECT_EQ(finish(reader), 3);

    open_stream(row);
    put(pair.far, "abc");
    EXPECT_EQ(receive_six(MSG_PEEK), 3);
    set_timeout(pair.near, SO_RCVTIMEO, TIMEOUT);
    EXPECT_EQ(receive_six(MSG_WAITALL), 3);
}

TEST(msg_peek_waits_and_leaves_the_data, BOTH_STREAMS) {
    open_stream(row);
    struct task *reader = start_blocked(receive_six, MSG_PEEK);
    put(pair.far, "abc");
    EXPECT_EQ(finish(reader), 3);
    EXPECT_EQ(receive_six(MSG_PEEK), 3);
    EXPECT_EQ(receive_six(0), 3);
    EXPECT_ERROR(receive_six(MSG_DONTWAIT), EAGAIN);
}

TEST(peeking_with_waitall_waits_for_all_on_tcp) {
    pair = tcp_pair();
    struct task *reader = start_after_three_bytes(receive_six, MSG_PEEK | MSG_WAITALL);
    put(pair.far, "def");
    EXPECT_EQ(finish(reader), 6);
    EXPECT_TEXT(received, "abcdef");
    EXPECT_EQ(get_byte(pair.near), 'a');
}

TEST(a_low_water_mark_holds_a_read_back, BOTH_STREAMS) {
    open_stream(row);
    set_option(pair.near, SOL_SOCKET, SO_RCVLOWAT, 5);
    struct task *reader = start_after_three_bytes(receive_six, 0);
    put(pair.far, "defghijk");
    EXPECT_EQ(finish(reader), 6);
}

TEST(a_change_of_priority_does_not_cut_msg_waitall_short, BOTH_STREAMS) {
    open_stream(row);
    set_option(pair.near, SOL_SOCKET, SO_RCVLOWAT, 2); // with which Weft leaves the wait to the kernel
    struct task *reader = start_after_three_bytes(receive_six, MSG_WAITALL);
    OK(setpriority(PRIO_PROCESS, reader->id, NICEST));
    put(pair.far, "def");
    EXPECT_EQ(finish(reader), 6);
    EXPECT_TEXT(received, "abcdef");
}

static long read_some(long fd) {
    return read(fd, received, sizeof received - 1);
}

static long read_twice(long fd) {
    return MUST(read_some(fd)) + MUST(read_some(fd));
}

TEST(data_behind_the_urgent_mark_is_not_missed) {
    pair = tcp_pair();
    struct task *reader = start_blocked(read_twice, pair.near);
    EXPECT_EQ(send(pair.far, "abc!", 4, MSG_OOB), 4);
    put(pair.far, "def");
    EXPECT_EQ(finish(reader), 6);
    EXPECT_TEXT(received, "def");
}

TEST(data_behind_an_urgent_byte_that_has_been_taken_is_not_missed) {
    pair = tcp_pair();
    struct pollfd both[] = {{pair.near, POLLOUT, 0}, {pipe_pair().near, POLLIN, 0}};
    char bytes[8];
    fill(pair.near);
    EXPECT_EQ(send(pair.far, "abc!", 4, MSG_OOB), 4);
    put(pair.far, "def");
    AWAIT(recv(pair.near, bytes, 1, MSG_OOB) == 1);
    MUST(poll(both, 2, 10)); // a wait, which hears of all that has arrived
    EXPECT_EQ(read(pair.near, bytes, sizeof bytes), 3);
    EXPECT_EQ(read(pair.near, bytes, sizeof bytes), 3);
}

TEST(asking_for_absent_urgent_data_or_errors_does_not_wait) {
    pair = tcp_pair();
    EXPECT_ERROR(receive_six(MSG_OOB), EINVAL);
    EXPECT_ERROR(receive_six(MSG_ERRQUEUE), EAGAIN);
}

TEST(a_reset_wakes_a_reader_with_its_error) {
    pair = tcp_pair();
    struct task *reader = start_blocked(get_byte, pair.near);
    set_linger(pair.far, 0);
    OK(close(pair.far));
    EXPECT_ERROR(finish(reader), ECONNRESET);
}

static long take_some_and_reset(long fd) {
    static char bytes[MIB];
    EXPECT_EQ(recv((int)fd, bytes, sizeof bytes, MSG_WAITALL), MIB);
    return close((int)fd);
}

static long pending_error(long fd) {
    int error = 0;
    OK(getsockopt((int)fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}));
    errno = error;
    return -1;
}

TEST(a_reset_in_the_middle_of_a_write_is_left_for_the_next_call, .rows = 3) {
    enum { SIZE = 64 * MIB };
    job *const next[] = {put_byte, get_byte, pending_error};
    const char *bytes = private_memory(SIZE, PROT_READ);
    for (int i = 0; i < 30; i++) {
        pair = tcp_pair();
        struct task *peer = start(take_some_and_reset, pair.far);
        long sent = write(pair.near, bytes, SIZE);
        EXPECT(sent >= MIB && sent < SIZE);
        OK(finish(peer));
        EXPECT_ERROR(next[row](pair.near), ECONNRESET);
        OK(close(pair.near));
    }
}

TEST(shutdown_wakes_a_reader, BOTH_STREAMS) {
    open_stream(row);
    struct task *reader = start_blocked(get_byte, pair.near);
    OK(shutdown(pair.near, SHUT_RD));
    OK(finish(reader));
}

TEST(a_reader_and_a_writer_wait_on_one_socket) {
    pair = unix_pair();
    fill(pair.near);
    struct task *reader = start(get_byte, pair.near), *writer = start_blocked(put_byte, pair.near);
    drain(pair.far);
    EXPECT_EQ(finish(writer), 1);
    EXPECT(!is_done(reader));
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
}

struct rights {
    struct cmsghdr header;
    int fd;
};

static long send_descriptor(long fd) {
    static char bulk[MIB];
    struct rights rights = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, fd};
    struct msghdr message = {.msg_iov = &(struct iovec){bulk, sizeof bulk},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    return sendmsg(pair.far, &message, 0);
}

// Reads what `send_descriptor` sends, in which the descriptor must come once.
static long receive_descriptor(long unused) {
    static char bulk[MIB];
    int fd = -1;
    for (long left = MIB; left > 0;) {
        struct rights rights;
        struct msghdr message = {.msg_iov = &(struct iovec){bulk, left},
                                 .msg_iovlen = 1,
                                 .msg_control = &rights,
                                 .msg_controllen = sizeof rights};
        left -= MUST(recvmsg(pair.near, &message, 0));
        if (message.msg_controllen > 0) {
            EXPECT_EQ(fd, -1);
            fd = rights.fd;
        }
    }
    return MUST(fd);
}

TEST(a_passed_descriptor_comes_once_and_brings_its_options) {
    struct pair passed = tcp_pair();
    set_timeout(passed.near, SO_RCVTIMEO, TIMEOUT);
    pair = unix_pair();
    struct task *sender = start_blocked(send_descriptor, passed.near);
    int fd = (int)receive_descriptor(0);
    EXPECT_EQ(finish(sender), MIB);
    OK(close(passed.near));
    expect_timeout(get_byte, fd);
    put(passed.far, "a");
    AWAIT(get_byte(fd) == 'a');
}

static long receive_all_of_four(long fd) {
    char buffer[4];
    return recv(fd, buffer, sizeof buffer, MSG_WAITALL);
}

TEST(a_reset_that_cuts_msg_waitall_short_is_left_for_the_next_call, .rows = 2) {
    pair = tcp_pair();
    struct task *reader = row ? start_blocked(receive_all_of_four, pair.near) : NULL;
    put(pair.far, "ab");
    settle();
    set_linger(pair.far, 0);
    OK(close(pair.far));
    EXPECT_EQ(row ? finish(reader) : receive_all_of_four(pair.near), 2);
    EXPECT_ERROR(get_byte(pair.near), ECONNRESET);
}

// Returns false if the write ended early because load held this reader up, which proves nothing.
static bool slow_reader_gets_whole_write(void) {
    enum { SEND_TIMEOUT = 500, PAUSE = 50 }; // in milliseconds; the reads take at least 16 pauses
    char buffer[MIB / 16];
    bool stalled = false;
    pair = unix_pair();
    set_option(pair.far, SOL_SOCKET, SO_SNDBUF, 32 * KIB);
    set_timeout(pair.far, SO_SNDTIMEO, SEND_TIMEOUT);
    long last = now(CLOCK_MONOTONIC);
    struct task *writer = start(write_mebibyte, pair.far);
    while (!is_done(writer)) {
        recv(pair.near, buffer, sizeof buffer, MSG_DONTWAIT);
        nap(PAUSE);
        long time = now(CLOCK_MONOTONIC);
        stalled |= time - last > SEND_TIMEOUT / 2 * MS;
        last = time;
    }
    long written = finish(writer);
    if (!stalled)
        EXPECT_EQ(written, MIB);
    return written == MIB;
}

TEST(progress_renews_a_unix_sockets_send_timeout) {
    AWAIT(slow_reader_gets_whole_write());
}

static long send_files_until_shutdown(long fd) {
    int file = temporary_file();
    OK(ftruncate(file, MIB / 16));
    while (sendfile(fd, file, &(off_t){0}, MIB / 16) > 0)
        continue;
    return 0;
}

static long acknowledge_until_the_end(long fd) {
    static char buffer[MIB];
    while (read(fd, buffer, sizeof buffer) > 0)
        send(fd, "x", 1, MSG_DONTWAIT);
    return 0;
}

static long read_at_another_priority(long fd) {
    OK(setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + 1));
    for (int i = 0; i < 1000; i++)
        EXPECT_EQ(get_byte(fd), 'x');
    return shutdown(fd, SHUT_RDWR);
}

TEST(a_read_blocks_while_another_thread_sends_a_file) {
    pair = unix_pair();
    signal(SIGPIPE, SIG_IGN);
    struct task *sender = start(send_files_until_shutdown, pair.near);
    struct task *peer = start(acknowledge_until_the_end, pair.far);
    OK(in_thread(read_at_another_priority, pair.near));
    OK(finish(sender) + finish(peer));
}

// Each short read leaves Weft believing that the socket is empty.
static long read_what_has_arrived(long polls) {
    char bytes[2];
    for (long until = now(CLOCK_MONOTONIC) + 200 * MS; now(CLOCK_MONOTONIC) < until;) {
        put(pair.far, "a");
        for (int queued = 0; !queued;)
            OK(ioctl(pair.near, FIONREAD, &queued));
        EXPECT(!polls || await_readable(pair.near) == POLLIN);
        EXPECT_EQ(read(pair.near, bytes, sizeof bytes), 1);
    }
    return 0;
}

TEST(a_signal_never_interrupts_a_read_or_poll_of_data_that_has_arrived, .rows = 2) {
    pair = tcp_pair();
    record(SIGUSR1, 0);
    struct task *reader = start(read_what_has_arrived, row);
    while (!is_done(reader)) {
        int handled = deliveries(SIGUSR1);
        OK(pthread_kill(reader->thread, SIGUSR1));
        while (deliveries(SIGUSR1) == handled && !is_done(reader))
            sched_yield();
        for (long until = now(CLOCK_MONOTONIC) + handled % 30 * US; now(CLOCK_MONOTONIC) < until;)
            continue;
    }
    OK(finish(reader));
}
