// poll, select and epoll: what they report, and many threads waiting on the same descriptors.
#include "test/support/support.h"

#include <poll.h>

static struct pollfd fds[300];

static long poll_first(long count) {
    return poll(fds, count, -1);
}

static long poll_readable(long fd) {
    struct pollfd one = {fd, POLLIN, 0};
    EXPECT_EQ(poll(&one, 1, FOREVER_MS), 1);
    return one.revents;
}

TEST(poll_marks_only_what_is_ready, .rows = 3) {
    int count = (int[]){2, 9, COUNT(fds)}[row];
    struct pair last = {0};
    for (int i = 0; i < count; i++) {
        last = unix_pair();
        fds[i] = (struct pollfd){last.near, POLLIN, -1};
    }
    struct task *poller = start_blocked(poll_first, count);
    put(last.far, "a");
    EXPECT_EQ(finish(poller), 1);
    for (int i = 0; i < count; i++)
        EXPECT_EQ(fds[i].revents, i == count - 1 ? POLLIN : 0);
}

TEST(poll_takes_negative_repeated_closed_and_regular_descriptors) {
    struct pair pair = pipe_pair();
    fds[0] = (struct pollfd){-1, POLLIN, 0};
    fds[1] = fds[2] = (struct pollfd){pair.near, POLLIN, 0};
    struct task *poller = start_blocked(poll_first, 3);
    put(pair.far, "a");
    EXPECT_EQ(finish(poller), 2);
    EXPECT_EQ(poll_readable(temporary_file()), POLLIN);
    OK(close(pair.near));
    EXPECT_EQ(poll_readable(pair.near), POLLNVAL);
}

TEST(poll_is_level_triggered) {
    struct pair pair = tcp_pair();
    struct task *poller = start_blocked(poll_readable, pair.near);
    put(pair.far, "ab");
    EXPECT_EQ(finish(poller), POLLIN);
    EXPECT_EQ(get_byte(pair.near), 'a');
    EXPECT_EQ(poll_readable(pair.near), POLLIN);
    EXPECT_EQ(get_byte(pair.near), 'b');
    OK(poll(&(struct pollfd){pair.near, POLLIN, 0}, 1, 2));
}

TEST(poll_sees_what_came_after_a_read_had_failed, .rows = 2) {
    struct pair pair = tcp_pair();
    char byte = 0;
    set_nonblocking(pair.near, row);
    for (int round = 0; round < 3; round++) {
        EXPECT_ERROR(recv(pair.near, &byte, 1, row ? 0 : MSG_DONTWAIT), EAGAIN);
        put(pair.far, "a");
        EXPECT_EQ(poll_readable(pair.near), POLLIN);
        EXPECT_EQ(recv(pair.near, &byte, 1, MSG_DONTWAIT), 1);
    }
    EXPECT_ERROR(recv(pair.near, &byte, 1, MSG_DONTWAIT), EAGAIN);
    OK(close(pair.far));
    EXPECT_EQ(poll_readable(pair.near), POLLIN);
}

TEST(poll_forgets_data_that_another_process_took) {
    struct pair pair = tcp_pair();
    struct task *poller = start_blocked(poll_readable, pair.near);
    put(pair.far, "a");
    finish(poller);
    EXPECT_EQ(in_child(get_byte, pair.near), 'a');
    OK(poll(&(struct pollfd){pair.near, POLLIN, 0}, 1, 2));
}

static struct task *start_polling(int fd, short events) {
    fds[0] = (struct pollfd){fd, events, 0};
    return start_blocked(poll_first, 1);
}

static int events_of(struct task *poller) {
    EXPECT_EQ(finish(poller), 1);
    return fds[0].revents;
}

TEST(a_hang_up_or_error_wakes_a_poll_that_asked_for_nothing, .rows = 2) {
    struct pair pair = pipe_pair();
    struct task *poller = start_polling(row ? pair.far : pair.near, 0);
    OK(close(row ? pair.near : pair.far));
    EXPECT_EQ(events_of(poller), row ? POLLERR : POLLHUP);
}

TEST(poll_waits_for_urgent_data_or_a_half_close_and_not_for_plain_data, .rows = 2) {
    struct pair pair = tcp_pair();
    struct task *poller = start_polling(pair.near, POLLPRI | POLLRDHUP);
    put(pair.far, "a");
    settle();
    EXPECT(!is_done(poller));
    MUST(row ? shutdown(pair.far, SHUT_WR) : send(pair.far, "!", 1, MSG_OOB));
    EXPECT_EQ(events_of(poller), row ? POLLRDHUP : POLLPRI);
}

TEST(poll_waits_for_room) {
    struct pair pair = unix_pair();
    fill(pair.far);
    struct task *poller = start_polling(pair.far, POLLOUT);
    drain(pair.near);
    EXPECT_EQ(events_of(poller), POLLOUT);
}

TEST(poll_refuses_more_entries_than_the_file_limit) {
    set_limit(RLIMIT_NOFILE, 100);
    EXPECT_ERROR(poll_first(101), EINVAL);
}

static long poll_briefly(long fd) {
    for (int i = 0; i < 5; i++)
        OK(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 1));
    return 0;
}

TEST(one_pipe_wakes_every_poller_while_others_come_and_go) {
    struct pair pair = pipe_pair();
    struct task *pollers = start_all(300, poll_readable, pair.near);
    OK(finish_all(start_all(100, poll_briefly, pair.near), 100));
    put(pair.far, "a");
    EXPECT_EQ(finish_all(pollers, 300), 300 * POLLIN);
}

static fd_set sets[3];

static long select_all(long count) {
    return select((int)count, &sets[0], &sets[1], &sets[2], NULL);
}

TEST(select_keeps_only_the_ready_bits) {
    struct pair quiet = tcp_pair(), loud = tcp_pair(), full = pipe_pair();
    fill(full.far);
    FD_SET(quiet.near, &sets[0]);
    FD_SET(loud.near, &sets[0]);
    FD_SET(full.far, &sets[1]);
    FD_SET(loud.near, &sets[2]);
    struct task *task = start_blocked(select_all, FD_SETSIZE);
    EXPECT_EQ(send(loud.far, "a!", 2, MSG_OOB), 2);
    EXPECT_EQ(finish(task), 2);
    EXPECT(FD_ISSET(loud.near, &sets[0]) && FD_ISSET(loud.near, &sets[2]));
    EXPECT(!FD_ISSET(quiet.near, &sets[0]) && !FD_ISSET(full.far, &sets[1]));
}

TEST(select_clears_its_sets_on_timeout_and_keeps_them_on_eintr) {
    struct timeval timeout = {0, 2000};
    int fd = pipe_pair().near;
    FD_SET(fd, &sets[0]);
    record(SIGUSR1, 0);
    struct task *task = start_blocked(select_all, fd + 1);
    interrupt(task, SIGUSR1);
    EXPECT_ERROR(finish(task), EINTR);
    EXPECT(FD_ISSET(fd, &sets[0]));
    OK(select(fd + 1, &sets[0], NULL, NULL, &timeout));
    EXPECT(!FD_ISSET(fd, &sets[0]) && timeout.tv_sec == 0 && timeout.tv_usec == 0);
}

TEST(select_refuses_a_closed_descriptor) {
    int fd = pipe_pair().near;
    OK(close(fd));
    FD_SET(fd, &sets[0]);
    EXPECT_ERROR(select_all(fd + 1), EBADF);
    EXPECT_ERROR(select_all(-1), EINVAL);
}

TEST(epoll_sees_a_descriptor_added_while_it_waits) {
    int epoll = MUST(epoll_create1(0)), fd = pipe_pair().far;
    struct task *task = start_blocked(next_epoll_event, epoll);
    add_to_epoll(epoll, fd, EPOLLOUT);
    EXPECT_EQ(finish(task), fd);
}

TEST(an_edge_or_one_shot_event_comes_once, .rows = 2) {
    struct pair pair = tcp_pair();
    int epoll = epoll_for(pair.near, EPOLLIN | (row ? EPOLLET : EPOLLONESHOT));
    struct task *task = start_blocked(next_epoll_event, epoll);
    put(pair.far, "a");
    EXPECT_EQ(finish(task), pair.near);
    OK(epoll_wait(epoll, &(struct epoll_event){0}, 1, 2));
}

TEST(a_level_event_wakes_every_waiter) {
    struct pair pair = pipe_pair();
    struct task *tasks = start_all(10, next_epoll_event, epoll_for(pair.near, EPOLLIN));
    settle();
    put(pair.far, "a");
    EXPECT_EQ(finish_all(tasks, 10), 10 * pair.near);
}

static long wait_in_own_epoll(long fd) {
    return next_epoll_event(epoll_for(fd, EPOLLIN));
}

// The kernel allows a descriptor 500 paths through two levels of epoll.
TEST(hundreds_of_epolls_can_share_a_descriptor) {
    struct pair pair = pipe_pair();
    struct task *tasks = start_all(550, wait_in_own_epoll, pair.near);
    settle();
    add_to_epoll(epoll_for(pipe_pair().near, EPOLLIN), pair.near, EPOLLIN);
    put(pair.far, "a");
    EXPECT_EQ(finish_all(tasks, 550), 550 * pair.near);
}

TEST(an_epoll_that_has_been_waited_on_can_nest_to_the_kernels_depth) {
    struct pair pair = pipe_pair();
    int epoll = epoll_for(pair.near, EPOLLIN);
    for (int depth = 1; depth < 5; depth++) {
        OK(epoll_wait(epoll, &(struct epoll_event){0}, 1, 1));
        epoll = epoll_for(epoll, EPOLLIN);
    }
    struct task *waiter = start(next_epoll_event, epoll), *poller = start_blocked(poll_readable, epoll);
    put(pair.far, "a");
    MUST(finish(waiter));
    EXPECT_EQ(finish(poller), POLLIN);
}

TEST(epoll_wait_refuses_bad_arguments) {
    struct epoll_event event;
    volatile int no_room = 0; // hidden from the compiler, which would warn
    EXPECT_ERROR(epoll_wait(MUST(epoll_create1(0)), &event, no_room, -1), EINVAL);
    EXPECT_ERROR(epoll_wait(pipe_pair().near, &event, 1, -1), EINVAL);
    EXPECT_ERROR(epoll_wait(-1, &event, 1, -1), EBADF);
}

static long select_with_a_signal_pending(long fd) {
    block(SIGUSR1);
    OK(raise(SIGUSR1));
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    return select((int)fd + 1, &set, NULL, NULL, NULL);
}

TEST(select_keeps_its_sets_while_a_blocked_signal_is_pending) {
    struct pair pair = pipe_pair();
    struct task *waiter = start_blocked(select_with_a_signal_pending, epoll_for(pair.near, EPOLLIN));
    put(pair.far, "a");
    EXPECT_EQ(finish(waiter), 1);
}
