// Waiting for a signal: sigwait, signalfd, and the calls that take a temporary mask.
#include "test/behaviour/signal_kinds.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/uio.h>

static long wait_for(long number) {
    sigset_t set = only(number);
    return sigwaitinfo(&set, NULL);
}

TEST(sigwait_takes_a_signal_in_place_of_its_action, EVERY_KIND) {
    int number = numbers[row];
    block(number);
    struct task *waiter = start_blocked(wait_for, number);
    OK(pthread_kill(waiter->thread, number));
    EXPECT_EQ(finish(waiter), number);
    waiter = start_blocked(wait_for, number);
    OK(in_child(signal_parent, number));
    EXPECT_EQ(finish(waiter), number);
}

// Linux gives EINTR to a waiter that it woke for a signal which another then took.
static long wait_in_competition(long number) {
    return TEMP_FAILURE_RETRY(wait_for(number));
}

TEST(each_queued_signal_wakes_one_waiter) {
    struct task *waiters[8];
    block(SIGRTMIN);
    for (size_t i = 0; i < COUNT(waiters); i++)
        waiters[i] = start(wait_in_competition, SIGRTMIN);
    OK(in_child(queue_to_parent, COUNT(waiters)));
    for (size_t i = 0; i < COUNT(waiters); i++)
        EXPECT_EQ(finish(waiters[i]), SIGRTMIN);
    EXPECT(!is_pending(SIGRTMIN));
}

static long read_signal(long fd) {
    struct signalfd_siginfo info;
    EXPECT_EQ(read(fd, &info, sizeof info), sizeof info);
    return info.ssi_signo;
}

static long poll_then_read_signal(long fd) {
    EXPECT_EQ(await_readable(fd), POLLIN);
    return read_signal(fd);
}

TEST(signalfd_reads_a_process_signal, EVERY_KIND) {
    struct task *reader = start_blocked(poll_then_read_signal, signal_descriptor(numbers[row]));
    OK(in_child(signal_parent, numbers[row]));
    EXPECT_EQ(finish(reader), numbers[row]);
}

TEST(signalfd_reads_a_signal_sent_to_the_reader, .rows = 2) {
    struct task *reader =
        start_blocked(row ? poll_then_read_signal : read_signal, signal_descriptor(SIGUSR1));
    OK(pthread_kill(reader->thread, SIGUSR1));
    EXPECT_EQ(finish(reader), SIGUSR1);
}

TEST(signalfd_works_inside_epoll) {
    int fd = signal_descriptor(SIGTERM), epoll = epoll_for(fd, EPOLLIN);
    pid_t child = start_child(signal_parent, SIGTERM);
    EXPECT_EQ(next_epoll_event(epoll), fd);
    EXPECT_EQ(read_signal(fd), SIGTERM);
    OK(finish_child(child));
}

enum masking_call { SIGSUSPEND, PPOLL, PSELECT, EPOLL_PWAIT };
enum { MASKING_CALLS = EPOLL_PWAIT + 1 };

static long wait_with_empty_mask(long how) {
    sigset_t none;
    sigemptyset(&none);
    switch ((enum masking_call)how) {
    case SIGSUSPEND:
        EXPECT_ERROR(sigsuspend(&none), EINTR);
        break;
    case PPOLL:
        EXPECT_ERROR(ppoll(NULL, 0, NULL, &none), EINTR);
        break;
    case PSELECT:
        EXPECT_ERROR(pselect(0, NULL, NULL, NULL, NULL, &none), EINTR);
        break;
    case EPOLL_PWAIT:
        EXPECT_ERROR(epoll_pwait(MUST(epoll_create1(0)), &(struct epoll_event){0}, 1, -1, &none), EINTR);
    }
    EXPECT(is_blocked(SIGUSR1));
    return deliveries(SIGUSR1);
}

TEST(a_temporary_mask_lasts_for_the_call_and_its_handler, .rows = MASKING_CALLS) {
    record(SIGUSR1, SA_RESTART);
    block(SIGUSR1);
    OK(raise(SIGUSR1));
    EXPECT_EQ(wait_with_empty_mask(row), 1);
    OK(kill(getpid(), SIGUSR1));
    EXPECT_EQ(wait_with_empty_mask(row), 2);
    struct task *waiter = start_blocked(wait_with_empty_mask, row);
    OK(in_child(signal_parent, SIGUSR1));
    EXPECT_EQ(finish(waiter), 3);
}

TEST(readv_of_a_signalfd_takes_what_is_pending_for_the_thread) {
    struct signalfd_siginfo record = {0};
    int fd = signal_descriptor(SIGUSR1);
    set_nonblocking(fd, true);
    OK(raise(SIGUSR1));
    EXPECT_EQ(readv(fd, &(struct iovec){&record, sizeof record}, 1), sizeof record);
    EXPECT_EQ(record.ssi_signo, SIGUSR1);
}
