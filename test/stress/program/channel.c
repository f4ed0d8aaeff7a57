// Pipes and connected sockets, and the ways of waiting for one to be ready.
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

#include "test/stress/program/program.h"

enum { SMALL_BUFFER = 4096 };

static void set_option(int fd, int level, int name, int value) {
    EXPECT_OK(setsockopt(fd, level, name, &value, sizeof value));
}

static void open_tcp(int ends[2]) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    EXPECT_OK(bind(listener, (struct sockaddr *)&address, size));
    EXPECT_OK(listen(listener, 1));
    EXPECT_OK(getsockname(listener, (struct sockaddr *)&address, &size));
    ends[1] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    EXPECT_OK(RETRY(RESTARTS, connect(ends[1], (struct sockaddr *)&address, size)));
    ends[0] = (int)RETRY(RESTARTS, accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    EXPECT(ends[0] >= 0);
    EXPECT_OK(close(listener));
    set_option(ends[1], IPPROTO_TCP, TCP_NODELAY, 1);
    // The reader closes with a reset, or a long run would fill the port range with TIME_WAIT sockets.
    EXPECT_OK(
        setsockopt(ends[0], SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger)));
}

// Buffers are small so that writers block. TCP's stays as it is: with a small one it waits on its timers.
void channel_open(enum channel_kind kind, int ends[2]) {
    if (kind == CHANNEL_PIPE) {
        EXPECT_OK(pipe2(ends, O_CLOEXEC));
        EXPECT_EQ(fcntl(ends[1], F_SETPIPE_SZ, SMALL_BUFFER), SMALL_BUFFER);
    } else if (kind == CHANNEL_UNIX) {
        EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
        set_option(ends[1], SOL_SOCKET, SO_SNDBUF, SMALL_BUFFER);
    } else {
        open_tcp(ends);
    }
}

void put_byte(int fd, char byte) {
    EXPECT_EQ(RETRY(RESTARTS, write(fd, &byte, 1)), 1);
}

char get_byte(int fd) {
    char byte = 0;
    EXPECT_EQ(RETRY(RESTARTS, read(fd, &byte, 1)), 1);
    return byte;
}

static void await_by_poll(int fd, short events) {
    struct pollfd entries[] = {{.fd = -1}, {.fd = fd, .events = events}};
    int timeout_ms = choose(2) ? -1 : 1;
    long ready;
    do
        ready = RETRY(NEVER_RESTARTS, poll(entries, COUNT(entries), timeout_ms));
    while (ready == 0 && timeout_ms > 0);
    EXPECT_EQ(ready, 1);
    EXPECT(entries[1].revents && !(entries[1].revents & ~(events | POLLHUP | POLLERR)));
}

static void await_by_select(int fd, short events) {
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    fd_set *readable = events == POLLIN ? &set : NULL, *writable = readable ? NULL : &set;
    EXPECT_EQ(RETRY(NEVER_RESTARTS, select(fd + 1, readable, writable, NULL, NULL)), 1);
    EXPECT(FD_ISSET(fd, &set));
}

static void await_by_epoll(int fd, short events) {
    int poller = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = events | (choose(2) ? EPOLLET : 0), .data.fd = fd};
    EXPECT_OK(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event));
    EXPECT_EQ(RETRY(UNEXPLAINED, epoll_wait(poller, &event, 1, -1)), 1);
    EXPECT_EQ(event.data.fd, fd);
    EXPECT_OK(close(poller));
}

void await_ready(int fd, short events) {
    static void (*const ways[])(int, short) = {await_by_poll, await_by_poll, await_by_select, await_by_epoll};
    ways[choose(COUNT(ways))](fd, events);
}
