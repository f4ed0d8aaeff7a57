// A thread that reads or writes one large piece after another, and what happens to it just as they stop.
#include "test/support/support.h"

#include <poll.h>

enum { PIECE = 32 * KIB, PIECES = 200, ROUNDS = 5 };

static struct pair pair;
static atomic_long *received;
static job *then;
static bool polls;
static struct pair (*open_pair)(void); // NULL for TCP

static long read_pieces(long fd) {
    static char buffer[PIECE];
    while (*received < (long)PIECES * PIECE) {
        EXPECT(!polls || await_readable(fd) == POLLIN);
        long size = MUST(read((int)fd, buffer, sizeof buffer));
        EXPECT(size && buffer[0] == (char)(*received / PIECE));
        *received += size;
    }
    return then(fd);
}

// The reader has to wait for each piece.
static long send_pieces(long fd) {
    static char piece[PIECE];
    for (long i = 0; i < PIECES; i++) {
        memset(piece, (int)i, sizeof piece);
        EXPECT_EQ(write((int)fd, piece, sizeof piece), PIECE);
        while (*received < (i + 1) * PIECE)
            sched_yield();
    }
    return 0;
}

static long compute(long milliseconds) {
    burn(milliseconds);
    return 0;
}

// Every P has had work, and so has a kernel thread, but is idle. The far end is another process, which does
// not share the near end of a TCP connection.
static struct task *converse(job *near, job *far) {
    finish_all(start_all(MOST_PS, compute, 3), MOST_PS);
    received = shared_memory(sizeof *received);
    int listener = tcp_listener();
    pair = open_pair ? open_pair() : (struct pair){.far = dial(listener)};
    pid_t child = start_child(far, pair.far);
    if (!open_pair)
        pair.near = (int)MUST(accept_one(listener));
    struct task *task = start(near, pair.near);
    OK(finish_child(child));
    return task;
}

// Returns as the reader goes on to its job.
static struct task *start_after_stream(job *next) {
    then = next;
    return converse(read_pieces, send_pieces);
}

TEST(other_streams_and_poll_give_every_byte_and_the_end, .rows = 6) {
    open_pair = (struct pair(*[])(void)){NULL, unix_pair, pipe_pair}[row / 2];
    polls = row % 2;
    struct task *reader = start_after_stream(get_byte);
    OK(close(pair.far));
    OK(finish(reader));
}

enum { FLOOD = 64 * MIB };

static long flood(long fd) {
    set_option((int)fd, SOL_SOCKET, SO_SNDBUF, 4 * PIECE);
    long sent = write((int)fd, private_memory(FLOOD, PROT_READ), FLOOD);
    EXPECT(sent >= FLOOD / 2 && sent < FLOOD);
    return put_byte(fd);
}

static long take_half(long fd) {
    static char buffer[PIECE];
    set_option((int)fd, SOL_SOCKET, SO_RCVBUF, 4 * PIECE);
    for (long taken = 0; taken < FLOOD / 2; sched_yield())
        taken += MUST(read((int)fd, buffer, sizeof buffer));
    return 0;
}

TEST(a_reset_ends_a_write_short_and_is_left_for_the_next) {
    struct task *writer = converse(flood, take_half);
    settle();
    OK(close(pair.far));
    EXPECT_ERROR(finish(writer), ECONNRESET);
}

TEST(the_next_byte_arrives_whether_it_comes_soon_or_late, .rows = ROUNDS) {
    struct task *reader = start_after_stream(get_byte);
    nap((long)row * row * 2);
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
}

TEST(the_end_and_a_reset_are_seen, .rows = 2) {
    struct task *reader = start_after_stream(get_byte);
    if (row)
        set_linger(pair.far, 0);
    OK(close(pair.far));
    EXPECT_EQ(finish(reader), -row);
}

TEST(poll_takes_over_from_read) {
    struct task *reader = start_after_stream(await_readable);
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), POLLIN);
}

static long get_byte_in_time(long fd) {
    set_timeout((int)fd, SO_RCVTIMEO, 1);
    return get_byte(fd);
}

TEST(a_timeout_ends_the_wait) {
    EXPECT_ERROR(finish(start_after_stream(get_byte_in_time)), EAGAIN);
}

TEST(a_later_mode_or_timeout_does_not_end_the_wait, .rows = 2) {
    struct task *reader = start_after_stream(get_byte);
    settle();
    if (row)
        set_timeout(pair.near, SO_RCVTIMEO, 1);
    else
        set_nonblocking(pair.near, true);
    nap(30);
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
}

TEST(a_signal_ends_the_wait) {
    record(SIGUSR1, 0);
    struct task *reader = start_after_stream(get_byte);
    interrupt(reader, SIGUSR1);
    EXPECT_ERROR(finish(reader), EINTR);
}

TEST(the_reader_can_be_cancelled) {
    cancel(start_after_stream(get_byte));
}

TEST(a_second_reader_is_woken_too) {
    struct task *first = start_after_stream(get_byte), *second = start(get_byte, pair.near);
    nap(1);
    put(pair.far, "aa");
    EXPECT_EQ(finish(first) + finish(second), 2 * 'a');
}

TEST(the_wait_keeps_its_socket_when_the_number_is_reused) {
    struct pair other = unix_pair();
    struct task *reader = start_after_stream(get_byte);
    settle();
    EXPECT_EQ(dup2(other.near, pair.near), pair.near);
    put(other.far, "n");
    put(pair.far, "o");
    EXPECT_EQ(finish(reader), 'o');
    EXPECT_EQ(get_byte(pair.near), 'n');
}
