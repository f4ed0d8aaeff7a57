// `socks-load PORT ORIGIN_PORT CONNECTIONS SECONDS`: keeps one checked message in flight on each tunnel
// through a SOCKS5 proxy to an echo server, both on loopback. The summary is laid out as wrk's is.
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "test/bench/harness.h"
#include "test/bench/loopback.h"

enum { EVENTS = 512, TIMEOUT_S = 30, MAX_SAMPLES = 1 << 25, MAX_CONNECTIONS = 1000000, DAY_S = 86400 };
enum { SOCKS5 = 5, NO_AUTHENTICATION = 0, CONNECT = 1, IPV4 = 1, SUCCEEDED = 0, REPLY_SIZE = 10 };

struct tunnel {
    int fd;
    struct {
        double sent_ns;
        char padding[56];
    } message;
};

static double latency_us[MAX_SAMPLES];
static long requests;

static void put(int fd, const void *bytes, size_t size) {
    require(send(fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size, "send");
}

static void get(int fd, void *bytes, size_t size) {
    ssize_t got = recv(fd, bytes, size, MSG_WAITALL);
    require(got >= 0, "recv");
    if (got != (ssize_t)size)
        errx(1, "the proxy's reply was cut short");
}

static int open_tunnel(int port, int origin) {
    int fd = loopback_connect(port);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = TIMEOUT_S}, sizeof(struct timeval));
    const uint8_t greeting[] = {SOCKS5, 1, NO_AUTHENTICATION};
    const uint8_t request[] = {SOCKS5, CONNECT, 0, IPV4, 127, 0, 0, 1, origin >> 8, origin & UINT8_MAX};
    uint8_t reply[REPLY_SIZE];
    put(fd, greeting, sizeof greeting);
    get(fd, reply, 2);
    put(fd, request, sizeof request);
    get(fd, reply, sizeof reply);
    if (reply[1] != SUCCEEDED)
        errx(1, "the proxy could not reach port %d: SOCKS error %d", origin, reply[1]);
    return fd;
}

static void ask(struct tunnel *tunnel) {
    tunnel->message.sent_ns = wall_ns();
    put(tunnel->fd, &tunnel->message, sizeof tunnel->message);
}

static void take_answer(struct tunnel *tunnel) {
    char answer[sizeof tunnel->message];
    get(tunnel->fd, answer, sizeof answer);
    if (memcmp(answer, (const char *)&tunnel->message, sizeof answer) != 0)
        errx(1, "a message came back changed");
    latency_us[requests++ % MAX_SAMPLES] = (wall_ns() - tunnel->message.sent_ns) / 1e3;
}

static void summarise(double seconds) {
    long samples = requests < MAX_SAMPLES ? requests : MAX_SAMPLES;
    printf("  Latency Distribution\n     50%%  %.2fus\n     99%%  %.2fus\n",
           percentile(latency_us, samples, 50), percentile(latency_us, samples, 99));
    printf("  %ld requests in %.2fs\nRequests/sec: %.2f\n", requests, seconds, (double)requests / seconds);
}

int main(int argc, char **argv) {
    if (argc != 5)
        errx(EXIT_USAGE, "usage: socks-load PORT ORIGIN_PORT CONNECTIONS SECONDS");
    int port = parse_port(argv[1]), origin = parse_port(argv[2]), poller = epoll_create1(0);
    long connections = parse_number("CONNECTIONS", argv[3], MAX_CONNECTIONS);
    double length_ns = (double)parse_number("SECONDS", argv[4], DAY_S) * 1e9;
    static struct tunnel tunnels[MAX_CONNECTIONS];
    for (struct tunnel *tunnel = tunnels; tunnel < tunnels + connections; tunnel++) {
        tunnel->fd = open_tunnel(port, origin);
        struct epoll_event event = {.events = EPOLLIN, .data.ptr = tunnel};
        require(epoll_ctl(poller, EPOLL_CTL_ADD, tunnel->fd, &event) == 0, "epoll_ctl");
    }

    double start = wall_ns();
    for (long i = 0; i < connections; i++)
        ask(&tunnels[i]);
    while (wall_ns() - start < length_ns) {
        struct epoll_event events[EVENTS];
        int ready = epoll_wait(poller, events, EVENTS, TIMEOUT_S * 1000);
        if (ready == 0)
            errx(1, "no answer for %d s", TIMEOUT_S);
        for (int i = 0; i < ready; i++) {
            take_answer(events[i].data.ptr);
            ask(events[i].data.ptr);
        }
    }
    summarise((wall_ns() - start) / 1e9);
    return 0;
}
