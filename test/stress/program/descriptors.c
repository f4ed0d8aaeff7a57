// Steps that close, replace and shut down descriptors while other workers wait on them.
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "test/stress/program/program.h"

enum { OVERFLOWING = 20000 };  // more than a channel's small buffer holds
enum { OLD = 'o', NEW = 'n' }; // the byte that each file carries

struct swap {
    int old[2], new[2];
};

static int unread(int fd) {
    int bytes = -1;
    EXPECT_OK(ioctl(fd, FIONREAD, &bytes));
    return bytes;
}

static void close_both(const int ends[2]) {
    EXPECT_OK(close(ends[0]));
    EXPECT_OK(close(ends[1]));
}

// Takes the number `swap->old[side]` from its file, and opens a new channel. The number goes to the same
// side of the new channel, or is left for the next open, which may be that channel's or another step's.
static void take_number(struct swap *swap, int side) {
    bool replace = choose(2);
    if (!replace)
        EXPECT_OK(close(swap->old[side]));
    channel_open(CHANNEL_UNIX, swap->new);
    if (replace) {
        EXPECT_EQ(dup3(swap->new[side], swap->old[side], O_CLOEXEC), swap->old[side]);
        EXPECT_OK(close(swap->new[side]));
        swap->new[side] = swap->old[side];
    }
}

// A call that has begun keeps its file. The first of two bytes being gone proves that it has begun.
static void close_under_reader(struct part *part) {
    struct swap *swap = part->shared;
    if (part->role == 0) {
        channel_open(choose(3) ? CHANNEL_UNIX : CHANNEL_TCP, swap->old);
        put_byte(swap->old[1], OLD);
        await_ready(swap->old[0], POLLIN);
        sigset_t mask = signals_block_all();
        char bytes[2];
        meet(part);
        EXPECT_EQ(recv(swap->old[0], bytes, sizeof bytes, MSG_WAITALL), sizeof bytes);
        EXPECT(bytes[0] == OLD && bytes[1] == OLD);
        signals_restore(&mask);
        meet(part);
        return;
    }
    meet(part);
    while (unread(swap->old[0]) > 0)
        nap();
    take_number(swap, 0);
    put_byte(swap->new[1], NEW);
    dally();
    put_byte(swap->old[1], OLD);
    meet(part);
    EXPECT_EQ(get_byte(swap->new[0]), NEW);
    EXPECT_OK(close(swap->old[1]));
    close_both(swap->new);
}

// The same for a write, whose file closes when the call ends.
static void close_under_writer(struct part *part) {
    struct swap *swap = part->shared;
    char bytes[OVERFLOWING];
    if (part->role == 0) {
        channel_open(choose(2) ? CHANNEL_UNIX : CHANNEL_PIPE, swap->old);
        memset(bytes, OLD, sizeof bytes);
        sigset_t mask = signals_block_all();
        meet(part);
        EXPECT_EQ(write(swap->old[1], bytes, sizeof bytes), sizeof bytes);
        signals_restore(&mask);
        return;
    }
    meet(part);
    await_ready(swap->old[0], POLLIN);
    take_number(swap, 1);
    long total = 0;
    for (long size; (size = RETRY(RESTARTS, read(swap->old[0], bytes, sizeof bytes))) != 0; total += size)
        EXPECT(size > 0 && bytes[0] == OLD && bytes[size - 1] == OLD);
    EXPECT_EQ(total, sizeof bytes);
    EXPECT_EQ(unread(swap->new[0]), 0);
    EXPECT_OK(close(swap->old[0]));
    close_both(swap->new);
}

// With no proof that the read has begun, it may get either file's byte, and must leave the other's.
static void replace_racing_reader(struct part *part) {
    struct swap *swap = part->shared;
    if (part->role == 0) {
        channel_open(choose(CHANNEL_KINDS), swap->old);
        channel_open(choose(2) ? CHANNEL_UNIX : CHANNEL_PIPE, swap->new);
        int old_file = fcntl(swap->old[0], F_DUPFD_CLOEXEC, 0);
        meet(part);
        dally();
        char got = get_byte(swap->old[0]);
        EXPECT(got == OLD || got == NEW);
        EXPECT_EQ(get_byte(got == OLD ? swap->new[0] : old_file), got == OLD ? NEW : OLD);
        meet(part);
        EXPECT_OK(close(old_file));
        close_both(swap->old);
        close_both(swap->new);
        return;
    }
    meet(part);
    dally();
    EXPECT_EQ(dup3(swap->new[0], swap->old[0], O_CLOEXEC), swap->old[0]);
    put_byte(swap->new[1], NEW);
    dally();
    put_byte(swap->old[1], OLD);
    meet(part);
}

// Every waiter sees the end of the stream, whether the far end closes or this one is shut down.
static void hang_up(struct part *part) {
    int *ends = ((struct swap *)part->shared)->old;
    enum channel_kind kind = roll(&part->agreed, CHANNEL_KINDS);
    bool shut_down = kind != CHANNEL_PIPE && roll(&part->agreed, 2);
    if (part->role == 0)
        channel_open(kind, ends);
    meet(part);
    dally();
    if (part->role == 0) {
        EXPECT_OK(shut_down ? shutdown(ends[0], SHUT_RD) : close(ends[1]));
    } else {
        char byte;
        if (choose(2))
            await_ready(ends[0], POLLIN);
        EXPECT_EQ(RETRY(RESTARTS, read(ends[0], &byte, 1)), 0);
    }
    meet(part);
    if (part->role == 0)
        EXPECT(close(ends[0]) == 0 && (!shut_down || close(ends[1]) == 0));
}

static void broken_pipe(struct part *part) {
    static const char bytes[OVERFLOWING];
    int *ends = ((struct swap *)part->shared)->old;
    if (part->role == 0)
        channel_open(choose(2) ? CHANNEL_UNIX : CHANNEL_PIPE, ends);
    meet(part);
    dally();
    if (part->role == 1) {
        while (RETRY(RESTARTS, write(ends[1], bytes, sizeof bytes)) > 0)
            continue;
        EXPECT(errno == EPIPE || errno == ECONNRESET);
    }
    EXPECT_OK(close(ends[part->role]));
}

struct listener {
    int fd;
    struct sockaddr_un address;
    socklen_t size;
};

// The others each accept one connection from role 0, whose connect blocks while the backlog is full.
static void acceptors(struct part *part) {
    struct listener *listener = part->shared;
    struct sockaddr *address = (struct sockaddr *)&listener->address;
    if (part->role > 0) {
        meet(part);
        dally();
        int fd = (int)RETRY(RESTARTS, accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC));
        put_byte(fd, get_byte(fd));
        EXPECT_OK(close(fd));
        return;
    }
    listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    listener->address.sun_family = AF_UNIX;
    listener->size = sizeof listener->address;
    EXPECT_OK(bind(listener->fd, address, sizeof(sa_family_t))); // the kernel picks an abstract name
    EXPECT_OK(getsockname(listener->fd, address, &listener->size));
    EXPECT_OK(listen(listener->fd, choose(2)));
    meet(part);
    int clients[MAX_WORKERS], count = part->cast_size - 1;
    for (int i = 0; i < count; i++) {
        clients[i] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        EXPECT_OK(RETRY(RESTARTS, connect(clients[i], address, listener->size)));
        put_byte(clients[i], (char)i);
    }
    for (int i = 0; i < count; i++) {
        EXPECT_EQ(get_byte(clients[i]), i);
        EXPECT_OK(close(clients[i]));
    }
    EXPECT_OK(close(listener->fd));
}

const struct step_kind descriptor_steps[] = {
    {"close-under-reader", close_under_reader, 2, 2, sizeof(struct swap), 2},
    {"close-under-writer", close_under_writer, 2, 2, sizeof(struct swap), 2},
    {"replace-racing-reader", replace_racing_reader, 2, 2, sizeof(struct swap), 2},
    {"hang-up", hang_up, 2, 4, sizeof(struct swap), 2},
    {"broken-pipe", broken_pipe, 2, 2, sizeof(struct swap), 1},
    {"acceptors", acceptors, 2, 5, sizeof(struct listener), 2},
    {0},
};
