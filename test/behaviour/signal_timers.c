// Timers that notify by signal or by thread.
#include "test/support/support.h"

#include <sys/time.h>

static timer_t arm(clockid_t clock, struct sigevent *event, long interval) {
    timer_t timer;
    OK(timer_create(clock, event, &timer));
    OK(timer_settime(timer, 0, &(struct itimerspec){{0, interval}, {0, 5 * MS}}, NULL));
    return timer;
}

TEST(an_interval_timer_interrupts_the_main_thread) {
    start_ticking(0);
    EXPECT_ERROR(get_byte(pipe_pair().near), EINTR);
}

static long spin_taking(long number) {
    unblock(number);
    return spin(0);
}

TEST(a_cpu_timer_signals_a_thread_that_computes, .rows = 2) {
    int number = row ? SIGPROF : SIGVTALRM;
    record(number, SA_RESTART);
    block(number);
    struct task *spinner = start(spin_taking, number);
    OK(setitimer(row ? ITIMER_PROF : ITIMER_VIRTUAL, &(struct itimerval){.it_value = {0, 5000}}, NULL));
    AWAIT(deliveries(number));
    EXPECT_EQ(last_taker(number), spinner->id);
}

TEST(a_posix_timer_carries_its_value) {
    record(SIGRTMIN, 0);
    arm(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGRTMIN, .sigev_value.sival_int = 7}, 0);
    AWAIT(deliveries(SIGRTMIN));
    EXPECT_EQ(last_info(SIGRTMIN)->si_code, SI_TIMER);
    EXPECT_EQ(last_info(SIGRTMIN)->si_value.sival_int, 7);
}

static struct sigevent aimed_at(pid_t id) {
    return (struct sigevent){.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN, ._sigev_un._tid = id};
}

TEST(a_blocked_timer_counts_overruns, .rows = 2) {
    sigset_t set = only(SIGRTMIN);
    struct sigevent event = row ? aimed_at(gettid()) : (struct sigevent){.sigev_signo = SIGRTMIN};
    siginfo_t info;
    block(SIGRTMIN);
    arm(CLOCK_MONOTONIC, &event, MS);
    nap(30);
    EXPECT_EQ(sigwaitinfo(&set, &info), SIGRTMIN);
    EXPECT_GE(info.si_overrun, 10);
}

TEST(a_timer_can_be_aimed_at_another_thread, .rows = 2) {
    record(SIGRTMIN, 0);
    struct task *target = start(row ? spin : sleep_forever, 0);
    struct sigevent event = aimed_at(target->id);
    arm(CLOCK_MONOTONIC, &event, 0);
    AWAIT(deliveries(SIGRTMIN));
    EXPECT_EQ(last_taker(SIGRTMIN), target->id);
    EXPECT_EQ(last_info(SIGRTMIN)->si_code, SI_TIMER);
}

static long profile_self(long unused) {
    struct sigevent event = aimed_at(gettid());
    timer_t timer = arm(CLOCK_THREAD_CPUTIME_ID, &event, 0);
    nap(50);
    EXPECT_EQ(deliveries(SIGRTMIN), 0);
    while (!deliveries(SIGRTMIN))
        continue;
    EXPECT_EQ(last_taker(SIGRTMIN), gettid());
    return timer_delete(timer);
}

TEST(a_thread_cpu_timer_counts_only_its_own_thread) {
    record(SIGRTMIN, 0);
    start(spin, 0);
    OK(in_thread(profile_self, 0));
}

TEST(a_timer_cannot_be_aimed_at_a_thread_that_has_ended) {
    struct task *task = start(identity, 0);
    struct sigevent event = aimed_at(task->id);
    finish(task);
    AWAIT(tgkill(getpid(), event._sigev_un._tid, 0) == -1);
    EXPECT_ERROR(timer_create(CLOCK_MONOTONIC, &event, &(timer_t){0}), EINVAL);
}

static void count_tick(union sigval value) {
    EXPECT(gettid() != getpid());
    ++*(atomic_int *)value.sival_ptr;
}

TEST(sigev_thread_runs_a_function_at_each_tick) {
    static atomic_int ticks;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD, .sigev_notify_function = count_tick, .sigev_value.sival_ptr = &ticks};
    timer_t timer = arm(CLOCK_MONOTONIC, &event, 2 * MS);
    AWAIT(ticks >= 5);
    OK(timer_delete(timer));
}
