// Reading and writing streams of every kind: blocking modes, whole writes, ends, and copies between
// descriptors.
#include "test/support/support.h"

#include <limits.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

static const struct {
    const char *name;
    struct pair (*open)(void);
} kinds[] = {
    {"TCP", tcp_pair},   {"Unix socket", unix_pair},  {"pipe", pipe_pair},
    {"FIFO", fifo_pair}, {"terminal", terminal_pair},
};

static const char *kind_name(int row) {
    return kinds[row].name;
}

#define EVERY_KIND .rows = COUNT(kinds), .row_name = kind_name
#define ONLY_SOCKETS .rows = 2, .row_name = kind_name
#define BUT_TERMINALS .rows = COUNT(kinds) - 1, .row_name = kind_name

enum { BULK = 2 * MIB };

static struct pair pair;
static unsigned char bulk[BULK];

// Socket buffers are kept small, so that BULK cannot fit.
static void open_pair(int row) {
    int size = 64 * KIB;
    pair = kinds[row].open();
    setsockopt(pair.far, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
    setsockopt(pair.near, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
    for (size_t i = 0; i < BULK; i++)
        bulk[i] = (unsigned char)(i + i / 251);
}

static long expect_bulk(long fd) {
    unsigned char buffer[30000];
    for (long at = 0, size; at < BULK; at += size) {
        size = read(fd, buffer, sizeof buffer);
        EXPECT(size > 0 && at + size <= BULK && memcmp(buffer, bulk + at, size) == 0);
    }
    return 0;
}

static long write_bulk(long fd) {
    return write(fd, bulk, BULK);
}

TEST(a_blocking_write_is_whole, EVERY_KIND) {
    open_pair(row);
    struct task *writer = start_blocked(write_bulk, pair.far);
    expect_bulk(pair.near);
    EXPECT_EQ(finish(writer), BULK);
}

static long write_pieces(long with_sendmsg) {
    struct iovec pieces[] = {{bulk, 1}, {bulk + 1, 0}, {bulk + 1, MIB}, {bulk + 1 + MIB, BULK - MIB - 1}};
    struct iovec copy[COUNT(pieces)];
    memcpy(copy, pieces, sizeof copy);
    long result = with_sendmsg
                      ? sendmsg(pair.far, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = COUNT(pieces)}, 0)
                      : writev(pair.far, pieces, COUNT(pieces));
    OK(memcmp(copy, pieces, sizeof copy));
    return result;
}

TEST(a_blocking_writev_is_whole_and_leaves_its_vector_alone, BUT_TERMINALS) {
    open_pair(row);
    struct task *writer = start_blocked(write_pieces, false);
    expect_bulk(pair.near);
    EXPECT_EQ(finish(writer), BULK);
}

TEST(a_blocking_sendmsg_is_whole, ONLY_SOCKETS) {
    open_pair(row);
    struct task *writer = start_blocked(write_pieces, true);
    expect_bulk(pair.near);
    EXPECT_EQ(finish(writer), BULK);
}

TEST(an_interrupted_write_reports_its_progress_despite_sa_restart, BUT_TERMINALS) {
    open_pair(row);
    record(SIGUSR1, SA_RESTART);
    struct task *writer = start_blocked(write_bulk, pair.far);
    interrupt(writer, SIGUSR1);
    long written = finish(writer);
    EXPECT(written > 0 && written < BULK);
    OK(close(pair.far));
    EXPECT_EQ(read_to_end(pair.near), written);
}

TEST(a_short_read_does_not_wait_for_more_or_hide_what_follows, EVERY_KIND) {
    char buffer[100];
    open_pair(row);
    for (int i = 0; i < 3; i++) {
        put(pair.far, "a");
        EXPECT_EQ(read(pair.near, buffer, sizeof buffer), 1);
    }
    OK(read(pair.near, buffer, 0));
}

static long flags_in_proc(int fd) {
    enum { OCTAL = 8 };
    return strtol(strstr(slurp("/proc/self/fdinfo/%d", fd), "flags:") + strlen("flags:"), NULL, OCTAL);
}

static long sees_nonblocking(long fd) {
    return is_nonblocking(fd);
}

TEST(waiting_never_shows_as_o_nonblock, EVERY_KIND) {
    open_pair(row);
    struct task *reader = start_blocked(get_byte, pair.near);
    EXPECT(!is_nonblocking(pair.near) && !in_child(sees_nonblocking, pair.near));
    EXPECT(!(flags_in_proc(pair.near) & O_NONBLOCK));
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
    start_blocked(write_bulk, pair.far);
    EXPECT(!is_nonblocking(pair.far) && !in_child(sees_nonblocking, pair.far));
}

static void expect_blocking(int fd) {
    struct task *reader = start_blocked(get_byte, fd);
    put(pair.far, "b");
    EXPECT_EQ(finish(reader), 'b');
}

TEST(the_programs_own_mode_is_honoured_however_it_is_set, EVERY_KIND) {
    open_pair(row);
    expect_blocking(pair.near);
    set_nonblocking(pair.near, true);
    EXPECT_ERROR(get_byte(pair.near), EAGAIN);
    OK(ioctl(pair.near, FIONBIO, &(int){0}));
    expect_blocking(pair.near);
    OK(ioctl(pair.near, FIONBIO, &(int){1}));
    EXPECT_ERROR(get_byte(pair.near), EAGAIN);
}

TEST(duplicates_share_their_mode, EVERY_KIND) {
    open_pair(row);
    int twin = MUST(dup(pair.near));
    expect_blocking(pair.near);
    expect_blocking(twin);
    set_nonblocking(twin, true);
    EXPECT_ERROR(get_byte(pair.near), EAGAIN);
    set_nonblocking(pair.near, false);
    expect_blocking(twin);
}

static long make_nonblocking(long fd) {
    set_nonblocking(fd, true);
    return 0;
}

TEST(another_process_can_change_the_mode, EVERY_KIND) {
    open_pair(row);
    expect_blocking(pair.near);
    OK(in_child(make_nonblocking, pair.near));
    EXPECT_ERROR(get_byte(pair.near), EAGAIN);
}

TEST(a_nonblocking_write_takes_what_fits, BUT_TERMINALS) {
    open_pair(row);
    set_nonblocking(pair.far, true);
    long written = write_bulk(pair.far);
    EXPECT(written > 0 && written < BULK);
}

TEST(every_reader_gets_a_byte_of_one_write, EVERY_KIND) {
    open_pair(row);
    struct task *readers = start_all(10, get_byte, pair.near);
    settle();
    put(pair.far, "aaaaaaaaaa");
    EXPECT_EQ(finish_all(readers, 10), 10 * 'a');
}

TEST(the_end_wakes_every_reader, BUT_TERMINALS) {
    open_pair(row);
    struct task *readers = start_all(10, get_byte, pair.near);
    settle();
    OK(close(pair.far));
    OK(finish_all(readers, 10));
}

TEST(the_end_is_seen_when_it_comes_with_the_last_data, BUT_TERMINALS) {
    open_pair(row);
    struct task *reader = start_blocked(read_to_end, pair.near);
    put(pair.far, "last");
    OK(close(pair.far));
    EXPECT_EQ(finish(reader), 4);
}

static long write_until_broken(long fd) {
    while (write_bulk(fd) > 0 || errno == ECONNRESET)
        continue;
    EXPECT_EQ(errno, EPIPE);
    EXPECT_EQ(last_taker(SIGPIPE), gettid());
    return 0;
}

TEST(sigpipe_goes_to_the_writer_before_its_call_returns, BUT_TERMINALS) {
    open_pair(row);
    record(SIGPIPE, 0);
    struct task *writer = start_blocked(write_until_broken, pair.far);
    OK(close(pair.near));
    OK(finish(writer));
}

static long write_with_sigpipe_blocked(long fd) {
    block(SIGPIPE);
    EXPECT_ERROR(put_byte(fd), EPIPE);
    return is_pending(SIGPIPE);
}

TEST(a_blocked_sigpipe_stays_with_the_writer) {
    pair = unix_pair();
    OK(close(pair.near));
    EXPECT(in_thread(write_with_sigpipe_blocked, pair.far));
    EXPECT_ERROR(send(pair.far, "x", 1, MSG_NOSIGNAL), EPIPE);
    nap(5); // a SIGPIPE that reached this thread would end the test
}

TEST(sigpipe_kills_by_default, .signal = SIGPIPE) {
    pair = pipe_pair();
    OK(close(pair.near));
    in_thread(put_byte, pair.far);
}

static long write_records(long letter) {
    char record[PIPE_BUF - 1];
    memset(record, (int)letter, sizeof record);
    for (int i = 0; i < 50; i++)
        EXPECT_EQ(write(pair.far, record, sizeof record), sizeof record);
    return 0;
}

TEST(pipe_writes_up_to_pipe_buf_never_interleave, .rows = 2) {
    pair = row ? fifo_pair() : pipe_pair();
    for (int i = 0; i < 8; i++)
        start(write_records, 'a' + i);
    FILE *input = fdopen(pair.near, "r");
    setvbuf(input, malloc(1000), _IOFBF, 1000);
    for (int i = 0; i < 8 * 50; i++) {
        char record[PIPE_BUF - 1];
        EXPECT_EQ(fread(record, sizeof record, 1, input), 1);
        OK(memcmp(record, record + 1, sizeof record - 1));
    }
}

TEST(the_wrong_end_or_no_descriptor_gives_ebadf) {
    pair = pipe_pair();
    EXPECT_ERROR(get_byte(pair.far), EBADF);
    EXPECT_ERROR(put_byte(pair.near), EBADF);
    EXPECT_ERROR(get_byte(-1), EBADF);
    EXPECT_ERROR(get_byte(INT_MAX), EBADF);
    EXPECT_ERROR(recv(pair.near, &(char){0}, 1, 0), ENOTSOCK);
}

static int bulk_file(void) {
    int fd = temporary_file();
    EXPECT_EQ(write_bulk(fd), BULK);
    OK(lseek(fd, 0, SEEK_SET));
    return fd;
}

TEST(a_file_that_is_not_in_memory_is_read_whole) {
    static unsigned char copy[BULK];
    open_pair(0);
    int fd = bulk_file();
    OK(fdatasync(fd));
    OK(posix_fadvise(fd, PAGE, 0, POSIX_FADV_DONTNEED));
    EXPECT_EQ(read(fd, copy, BULK), BULK);
    OK(memcmp(copy, bulk, BULK));
}

static long send_file(long fd) {
    off_t offset = 0;
    EXPECT_EQ(sendfile(pair.far, fd, &offset, BULK), BULK);
    return offset;
}

TEST(sendfile_is_whole_among_busy_threads, ONLY_SOCKETS) {
    open_pair(row);
    set_option(pair.far, SOL_SOCKET, SO_SNDBUF, BULK / 8);
    struct task *sender = start_blocked(send_file, bulk_file());
    EXPECT(!is_nonblocking(pair.far));
    start_all(2, spin, 0);
    expect_bulk(pair.near);
    EXPECT_EQ(finish(sender), BULK);
}

static long relay(long to) {
    struct pair middle = pipe_pair();
    for (long left = BULK; left > 0;) {
        long held = MUST(splice(pair.near, NULL, middle.far, NULL, left, 0));
        for (left -= held; held > 0;)
            held -= MUST(splice(middle.near, NULL, to, NULL, held, 0));
    }
    return 0;
}

TEST(splice_relays_between_sockets, ONLY_SOCKETS) {
    open_pair(row);
    struct pair onward = unix_pair();
    start_blocked(relay, onward.far);
    start_blocked(write_bulk, pair.far);
    expect_bulk(onward.near);
}

TEST(splice_can_be_told_not_to_wait) {
    EXPECT_ERROR(splice(pipe_pair().near, NULL, pipe_pair().far, NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
}
