// Making connections: accept and connect.
#include "test/support/support.h"

#include <netinet/in.h>
#include <poll.h>

static struct pair pair;

TEST(shutdown_wakes_every_acceptor) {
    int listener = tcp_listener();
    struct task *others = start_all(5, accept_one, listener), *last = start_blocked(accept_one, listener);
    OK(shutdown(listener, SHUT_RDWR));
    EXPECT_ERROR(finish(last), EINVAL);
    EXPECT_EQ(finish_all(others, 5), -5);
}

TEST(many_acceptors_each_take_one_connection) {
    int listener = tcp_listener();
    struct task *acceptors = start_all(100, serve_one, listener);
    settle();
    EXPECT(!is_nonblocking(listener));
    for (int i = 0; i < 100; i++)
        put(dial(listener), "a");
    EXPECT_EQ(finish_all(acceptors, 100), 100 * 'a');
}

TEST(an_acceptor_that_leaves_passes_the_wait_on) {
    int listener = tcp_listener();
    struct task *first = start_blocked(serve_one, listener), *second = start_blocked(serve_one, listener);
    cancel(first);
    put(dial(listener), "a");
    EXPECT_EQ(finish(second), 'a');
}

static long greet_forever(long listener) {
    for (;;) {
        int fd = MUST(accept_one(listener));
        EXPECT_EQ(put_byte(fd), 1);
        OK(close(fd));
    }
    return 0;
}

static long greet_in_threads(long listener) {
    return finish_all(start_all(3, greet_forever, listener), 3);
}

TEST(processes_that_race_for_connections_keep_running) {
    int listener = tcp_listener();
    start_child(greet_in_threads, listener);
    start_all(3, greet_forever, listener);
    for (int i = 0; i < 200; i++) {
        int fd = dial(listener);
        EXPECT_EQ(get_byte(fd), 'x');
        OK(close(fd));
    }
}

TEST(accept_gives_the_address_and_only_the_flags_asked_for) {
    struct sockaddr_in peer = {0};
    socklen_t size = sizeof peer;
    int listener = tcp_listener();
    dial(listener);
    dial(listener);
    int fd = MUST(accept4(listener, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    EXPECT(size == sizeof peer && peer.sin_addr.s_addr == htonl(INADDR_LOOPBACK));
    EXPECT_ERROR(get_byte(fd), EAGAIN);
    EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    fd = MUST(accept_one(listener));
    EXPECT(!is_nonblocking(fd) && fcntl(fd, F_GETFD) == 0);
    set_nonblocking(listener, true);
    EXPECT_ERROR(accept_one(listener), EAGAIN);
}

TEST(calls_in_the_wrong_state_fail_at_once) {
    pair = tcp_pair();
    EXPECT_ERROR(accept_one(pair.near), EINVAL);
    EXPECT_ERROR(accept_one(udp_pair().near), EOPNOTSUPP);
    EXPECT_ERROR(accept_one(pipe_pair().near), ENOTSOCK);
    EXPECT_ERROR(get_byte(tcp_listener()), ENOTCONN);
    EXPECT_ERROR(connect_to(pair.far, pair.near), EISCONN);
    EXPECT_ERROR(connect_to(pair.near, pair.far), EISCONN);
}

TEST(a_refused_connect_can_be_tried_again) {
    int target = loopback_socket(SOCK_STREAM), fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    EXPECT_ERROR(connect_to(fd, target), ECONNREFUSED);
    OK(listen(target, 1));
    OK(connect_to(fd, target));
    EXPECT(!is_nonblocking(fd));
}

TEST(a_nonblocking_connect_finishes_through_poll) {
    int listener = tcp_listener(), fd = MUST(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
    EXPECT_ERROR(connect_to(fd, listener), EINPROGRESS);
    EXPECT_EQ(poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1), 1);
    EXPECT(is_nonblocking(fd));
    put(fd, "a");
    EXPECT_EQ(serve_one(listener), 'a');
}

// `near` is a listener with no room, which drops the connection that `far` will ask for.
static void open_full_listener(void) {
    pair = (struct pair){loopback_socket(SOCK_STREAM), MUST(socket(AF_INET, SOCK_STREAM, 0))};
    OK(listen(pair.near, 0));
    dial(pair.near);
    await_readable(pair.near);
}

static long connect_pair(long unused) {
    return connect_to(pair.far, pair.near);
}

TEST(a_slow_connect_can_be_interrupted_or_time_out) {
    open_full_listener();
    record(SIGUSR1, 0);
    struct task *task = start_blocked(connect_pair, 0);
    EXPECT(!is_nonblocking(pair.far));
    interrupt(task, SIGUSR1);
    EXPECT_ERROR(finish(task), EINTR);

    open_full_listener();
    set_timeout(pair.far, SO_SNDTIMEO, 30);
    EXPECT_ERROR(connect_pair(0), EINPROGRESS);
    EXPECT_ERROR(connect_pair(0), EALREADY);
}

TEST(a_slow_connect_restarts_and_completes) {
    open_full_listener();
    record(SIGUSR1, SA_RESTART);
    struct task *task = start_blocked(connect_pair, 0);
    OK(pthread_kill(task->thread, SIGUSR1));
    AWAIT(deliveries(SIGUSR1));
    MUST(accept_one(pair.near));
    OK(finish(task));
}
