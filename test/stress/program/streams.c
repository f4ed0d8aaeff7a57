// Steps that move checked bytes through pipes and sockets, by every kind of call.
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "test/stress/program/program.h"

enum { MAX_CHUNK = 1 << 14, LENGTH_SCALES = 8, RECORD_WORDS = 300, MAX_RECORDS = 6 };

// The calls that move bytes. Pipes have only the first PIPE_WAYS.
enum way { PLAIN, VECTORED, PIPE_WAYS, MESSAGE = PIPE_WAYS, SEND_OR_PEEK, SOCKET_WAYS };

struct stream {
    int ends[2];
};

// One thread's end of a stream.
struct end {
    int fd;
    bool writes, is_socket, nonblocking;
    bool undisturbed; // a writer with every signal blocked, so that nothing cuts a blocking write short
    int salt, position;
};

static unsigned char byte_at(const struct end *end, int offset) {
    int position = end->position + offset;
    return (unsigned char)(position + position / 251 + end->salt);
}

static long transfer_once(const struct end *end, unsigned char *bytes, int size, enum way way) {
    int split = size / 3;
    struct iovec halves[] = {{bytes, split}, {bytes + split, size - split}};
    struct msghdr message = {.msg_iov = halves, .msg_iovlen = COUNT(halves)};
    switch (way) {
    case PLAIN:
        return end->writes ? write(end->fd, bytes, size) : read(end->fd, bytes, size);
    case VECTORED:
        return (end->writes ? writev : readv)(end->fd, halves, COUNT(halves));
    case MESSAGE:
        return end->writes ? sendmsg(end->fd, &message, 0) : recvmsg(end->fd, &message, 0);
    default:
        return end->writes ? send(end->fd, bytes, size, MSG_NOSIGNAL) : recv(end->fd, bytes, size, MSG_PEEK);
    }
}

static int transfer(const struct end *end, unsigned char *bytes, int size) {
    short events = end->writes ? POLLOUT : POLLIN;
    for (bool ready = false;; ready = true) {
        if (ready || choose(4) == 0) {
            await_ready(end->fd, events);
            ready = true;
        }
        enum way way = choose(end->is_socket ? SOCKET_WAYS : PIPE_WAYS);
        long moved = RETRY(RESTARTS, transfer_once(end, bytes, size, way));
        if (moved < 0) {
            EXPECT(errno == EAGAIN && end->nonblocking);
            EXPECT(end->writes || !ready); // nobody else takes what this reader was promised
            continue;
        }
        if (end->undisturbed && !end->nonblocking)
            EXPECT_EQ(moved, size);
        if (end->writes || way != SEND_OR_PEEK)
            return (int)moved;
    }
}

// Now and then the end moves to another descriptor number, or changes its blocking mode.
static void fidget(struct end *end) {
    enum { MOVE, CHANGE_MODE, CHECK_MODE, CHOICES = 12 };
    int choice = choose(CHOICES);
    if (choice == MOVE) {
        int copy = fcntl(end->fd, F_DUPFD_CLOEXEC, 0);
        EXPECT(copy >= 0);
        EXPECT_OK(close(end->fd));
        end->fd = copy;
    } else if (choice == CHANGE_MODE) {
        end->nonblocking = !end->nonblocking;
        EXPECT_OK(fcntl(end->fd, F_SETFL, end->nonblocking ? O_NONBLOCK : 0));
    } else if (choice == CHECK_MODE) {
        EXPECT_EQ(fcntl(end->fd, F_GETFL) & O_NONBLOCK, end->nonblocking ? O_NONBLOCK : 0);
    }
    dally();
}

static int chunk_size(void) {
    return 1 + choose(MAX_CHUNK >> choose(4));
}

static void write_stream(struct end *end, int total) {
    unsigned char bytes[MAX_CHUNK];
    sigset_t mask = signals_block_all();
    end->undisturbed = choose(2);
    if (!end->undisturbed)
        signals_restore(&mask);
    while (end->position < total) {
        int size = chunk_size();
        if (size > total - end->position)
            size = total - end->position;
        for (int i = 0; i < size; i++)
            bytes[i] = byte_at(end, i);
        end->position += transfer(end, bytes, size);
        fidget(end);
    }
    signals_restore(&mask);
}

static void read_stream(struct end *end, int total) {
    unsigned char bytes[MAX_CHUNK];
    for (int size; (size = transfer(end, bytes, chunk_size())) > 0; fidget(end)) {
        for (int i = 0; i < size; i++)
            EXPECT(bytes[i] == byte_at(end, i));
        end->position += size;
    }
    EXPECT_EQ(end->position, total);
}

static void stream(struct part *part) {
    int *ends = ((struct stream *)part->shared)->ends;
    enum channel_kind kind = roll(&part->agreed, CHANNEL_KINDS);
    int total = roll(&part->agreed, 2 * MAX_CHUNK >> roll(&part->agreed, LENGTH_SCALES));
    if (part->role == 0)
        channel_open(kind, ends);
    meet(part);
    struct end end = {.fd = ends[part->role],
                      .writes = part->role == 1,
                      .is_socket = kind != CHANNEL_PIPE,
                      .salt = roll(&part->agreed, 256)};
    (end.writes ? write_stream : read_stream)(&end, total);
    EXPECT_OK(close(end.fd));
}

struct mailbox {
    int ends[2];
    atomic_int received[MAX_WORKERS];
};

static void open_mailbox(int ends[2]) {
    if (choose(2))
        channel_open(CHANNEL_PIPE, ends);
    else
        EXPECT_OK(socketpair(AF_UNIX, (choose(2) ? SOCK_SEQPACKET : SOCK_DGRAM) | SOCK_CLOEXEC, 0, ends));
}

// Even roles write and odd roles read one descriptor. A record is below PIPE_BUF, so it arrives whole.
static void records(struct part *part) {
    struct mailbox *mailbox = part->shared;
    int writers = (part->cast_size + 1) / 2, readers = part->cast_size / 2;
    int rounds = 1 + roll(&part->agreed, MAX_RECORDS), record[RECORD_WORDS];
    bool writes = part->role % 2 == 0;
    if (part->role == 0)
        open_mailbox(mailbox->ends);
    meet(part);
    for (int left = rounds * (writes ? readers : writers); left > 0; left--, dally()) {
        if (writes) {
            for (int i = 0; i < RECORD_WORDS; i++)
                record[i] = part->role;
            EXPECT_EQ(RETRY(RESTARTS, write(mailbox->ends[1], record, sizeof record)), sizeof record);
            continue;
        }
        EXPECT_EQ(RETRY(RESTARTS, read(mailbox->ends[0], record, sizeof record)), sizeof record);
        EXPECT(record[0] == record[RECORD_WORDS - 1] && record[0] >= 0 && record[0] < MAX_WORKERS);
        mailbox->received[record[0]]++;
    }
    meet(part);
    EXPECT_EQ(mailbox->received[part->role], writes ? rounds * readers : 0);
    if (part->role < 2)
        EXPECT_OK(close(mailbox->ends[part->role]));
}

// One write must wake as many readers as it has units.
static void event_counter(struct part *part) {
    int *fd = part->shared;
    if (part->role == 0)
        *fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
    meet(part);
    dally();
    eventfd_t units = 0;
    if (part->role == 0) {
        EXPECT_OK(eventfd_write(*fd, part->cast_size - 1));
    } else {
        EXPECT_OK(RETRY(RESTARTS, eventfd_read(*fd, &units)));
        EXPECT_EQ(units, 1);
    }
    meet(part);
    if (part->role == 0)
        EXPECT_OK(close(*fd));
}

const struct step_kind stream_steps[] = {
    {"stream", stream, 2, 2, sizeof(struct stream), 6},
    {"records", records, 2, 5, sizeof(struct mailbox), 2},
    {"eventfd", event_counter, 2, 4, sizeof(int), 1},
    {0},
};
