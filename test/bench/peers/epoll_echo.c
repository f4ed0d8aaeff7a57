// `epoll-echo PORT`: an echo server as one event loop, at one read and one write per request.
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "test/bench/harness.h"
#include "test/bench/loopback.h"

enum { BUFFER = 4096, EVENTS = 512 };

static int poller;

// Events are edge-triggered, which spares the kernel a second look at every socket that was ready.
static void watch(int fd, unsigned events) {
    struct epoll_event event = {.events = events | EPOLLET, .data.fd = fd};
    require(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) == 0, "epoll_ctl");
}

static void accept_all(int listener) {
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;)
        watch(fd, EPOLLIN | EPOLLRDHUP);
    require(errno == EAGAIN, "accept");
}

// Returns whether the connection stays open. A short read has emptied the socket, unless the end of the
// stream is queued behind it. The write blocks only for a client that sends without reading, and the load
// generator has one request in flight.
static bool echo(int fd, bool hung_up) {
    char buffer[BUFFER];
    ssize_t size;
    do {
        size = recv(fd, buffer, sizeof buffer, MSG_DONTWAIT);
        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        if (send(fd, buffer, size, MSG_NOSIGNAL) != size)
            return false;
    } while (size == BUFFER || hung_up);
    return true;
}

int main(int argc, char **argv) {
    if (argc != 2)
        errx(EXIT_USAGE, "usage: epoll-echo PORT");
    int listener = loopback_listen(parse_port(argv[1]));
    require(fcntl(listener, F_SETFL, O_NONBLOCK) == 0, "fcntl");
    poller = epoll_create1(0);
    watch(listener, EPOLLIN);
    for (;;) {
        struct epoll_event events[EVENTS];
        int ready = epoll_wait(poller, events, EVENTS, -1);
        for (int i = 0; i < ready; i++) {
            int fd = events[i].data.fd;
            if (fd == listener)
                accept_all(listener);
            else if (!echo(fd, events[i].events & EPOLLRDHUP))
                close(fd);
        }
    }
}
