// Condition variables with plain mutexes: wake-ups, clocks, signals, cancellation, and mixed kinds of waiter.
#include "test/support/support.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condvar = PTHREAD_COND_INITIALIZER;
static atomic_int returns;
static bool ready;

static void unlock_own(void *unused) {
    EXPECT_EQ(mutex.__data.__owner, gettid());
    OK(pthread_mutex_unlock(&mutex));
}

// No loop, so that a spurious wake-up shows.
static long wait_once(long unused) {
    OK(pthread_mutex_lock(&mutex));
    pthread_cleanup_push(unlock_own, NULL);
    OK(pthread_cond_wait(&condvar, &mutex));
    returns++;
    pthread_cleanup_pop(true);
    return 0;
}

static long wait_until_ready(long unused) {
    OK(pthread_mutex_lock(&mutex));
    while (!ready)
        OK(pthread_cond_wait(&condvar, &mutex));
    return pthread_mutex_unlock(&mutex);
}

TEST(a_signal_wakes_one_and_a_broadcast_the_rest) {
    struct task *waiters[4];
    for (size_t i = 0; i < COUNT(waiters); i++)
        waiters[i] = start_blocked(wait_once, 0);
    OK(pthread_cond_signal(&condvar));
    AWAIT(returns);
    settle();
    EXPECT_EQ(returns, 1);
    OK(pthread_cond_broadcast(&condvar));
    for (size_t i = 0; i < COUNT(waiters); i++)
        finish(waiters[i]);
}

TEST(a_mutex_is_busy_while_someone_waits_with_it) {
    struct task *waiter = start_blocked(wait_once, 0);
    EXPECT_EQ(pthread_mutex_destroy(&mutex), EBUSY);
    OK(pthread_cond_signal(&condvar));
    finish(waiter);
    OK(pthread_mutex_destroy(&mutex));
}

// pthread_cond_timedwait where the two agree, and pthread_cond_clockwait where they differ.
static const struct {
    clockid_t of_condvar, of_deadline;
} clocks[] = {{CLOCK_REALTIME, CLOCK_REALTIME},
              {CLOCK_MONOTONIC, CLOCK_MONOTONIC},
              {CLOCK_MONOTONIC, CLOCK_REALTIME},
              {CLOCK_REALTIME, CLOCK_MONOTONIC}};

TEST(a_timeout_is_on_the_condvars_clock_or_the_calls, .rows = COUNT(clocks)) {
    clockid_t clock = clocks[row].of_deadline;
    pthread_condattr_t attributes;
    OK(pthread_condattr_init(&attributes));
    OK(pthread_condattr_setclock(&attributes, clocks[row].of_condvar));
    OK(pthread_cond_init(&condvar, &attributes));
    OK(pthread_mutex_lock(&mutex));
    long began = now(clock);
    struct timespec times[] = {after(clock, 20), {0, 0}, {-1, 0}, {0, -1}};
    for (size_t i = 0; i < COUNT(times); i++)
        EXPECT_EQ(clock == clocks[row].of_condvar
                      ? pthread_cond_timedwait(&condvar, &mutex, &times[i])
                      : pthread_cond_clockwait(&condvar, &mutex, clock, &times[i]),
                  times[i].tv_nsec < 0 ? EINVAL : ETIMEDOUT);
    EXPECT_GE(now(clock) - began, 20 * MS);
    unlock_own(NULL);
}

static atomic_bool in_handler, may_return;

static void linger(int number, siginfo_t *info, void *context) {
    in_handler = true;
    AWAIT(may_return);
}

TEST(a_handler_neither_ends_a_wait_nor_misses_its_signal, .rows = 2) {
    handle(SIGUSR1, linger, 0);
    struct task *waiter = start_blocked(wait_once, 0);
    OK(pthread_kill(waiter->thread, SIGUSR1));
    AWAIT(in_handler);
    if (row == 0) {
        may_return = true;
        nap(20);
        EXPECT_EQ(returns, 0);
    }
    OK(pthread_cond_signal(&condvar));
    may_return = true;
    finish(waiter);
}

TEST(a_signal_passes_over_a_waiter_that_is_in_a_handler) {
    handle(SIGUSR1, linger, 0);
    struct task *suspended = start_blocked(wait_once, 0), *other = start_blocked(wait_once, 0);
    OK(pthread_kill(suspended->thread, SIGUSR1));
    AWAIT(in_handler);
    OK(pthread_cond_signal(&condvar));
    finish(other);
    may_return = true;
    OK(pthread_cond_signal(&condvar));
    finish(suspended);
}

TEST(the_first_cancellation_disturbs_no_other_waiter) {
    struct task *victim = start_blocked(wait_once, 0), *other = start_blocked(wait_once, 0);
    cancel(victim);
    settle();
    EXPECT_EQ(returns, 0);
    OK(pthread_cond_signal(&condvar));
    finish(other);
}

TEST(a_cancelled_waiter_does_not_use_up_a_signal) {
    for (int round = 1; round <= 30; round++) {
        struct task *victim = start_blocked(wait_once, 0), *other = start_blocked(wait_once, 0);
        returns = 0;
        OK(pthread_cancel(victim->thread));
        OK(pthread_cond_signal(&condvar));
        OK(pthread_join(victim->thread, NULL));
        AWAIT(returns);
        OK(pthread_cond_broadcast(&condvar));
        finish(other);
    }
}

// From then on a wait that has been woken may also return.
static bool is_before_glibc_2_41(void) {
    return strverscmp(gnu_get_libc_version(), "2.41") < 0;
}

TEST(a_cancellation_beats_a_later_signal, .needs = is_before_glibc_2_41) {
    struct task *victim = start_blocked(wait_once, 0);
    void *result = NULL;
    OK(pthread_cancel(victim->thread));
    OK(pthread_cond_signal(&condvar));
    OK(pthread_join(victim->thread, &result));
    EXPECT(result == PTHREAD_CANCELED);
}

static int turn, players;
static atomic_long turns;

static void leave_game(void *unused) {
    ready = true;
    OK(pthread_cond_broadcast(&condvar));
    unlock_own(NULL);
}

// It lets go of the mutex only by waiting.
static long take_turns(long unused) {
    OK(pthread_mutex_lock(&mutex));
    pthread_cleanup_push(leave_game, NULL);
    for (int side = players++ % 2; !ready; turns++) {
        EXPECT_EQ(mutex.__data.__owner, gettid());
        turn = !side;
        OK(pthread_cond_signal(&condvar));
        while (turn != side && !ready)
            OK(pthread_cond_wait(&condvar, &mutex));
    }
    pthread_cleanup_pop(true);
    return 0;
}

static struct task *start_game(void) {
    turns = ready = false;
    struct task *pair = start_all(2, take_turns, 0);
    AWAIT(turns > 1000);
    return pair;
}

TEST(two_that_take_turns_do_not_keep_the_mutex_from_a_third, .rows = 2) {
    struct task *pair = start_game();
    for (int wins = 0; row && wins < 10; wins++) {
        AWAIT(pthread_mutex_trylock(&mutex) == 0);
        unlock_own(NULL);
        nap(1);
    }
    OK(pthread_mutex_lock(&mutex));
    leave_game(NULL);
    OK(finish_all(pair, 2));
    OK(pthread_mutex_destroy(&mutex));
}

TEST(signals_leave_two_that_take_turns_in_step) {
    record(SIGUSR1, 0);
    struct task *pair = start_game();
    for (int sent = 1; sent <= 200; sent++) {
        OK(pthread_kill(pair[sent % 2].thread, SIGUSR1));
        while (deliveries(SIGUSR1) < sent)
            sched_yield();
    }
    long seen = turns;
    AWAIT(turns > seen + 1000);
    OK(pthread_cancel(pair[0].thread) || pthread_join(pair[0].thread, NULL) ||
       pthread_join(pair[1].thread, NULL));
    OK(pthread_mutex_destroy(&mutex));
}

static long time_out_for_ever(long unused) {
    OK(pthread_mutex_lock(&mutex));
    pthread_cleanup_push(unlock_own, NULL);
    for (;; returns++)
        EXPECT_EQ(pthread_cond_timedwait(&condvar, &mutex, &(struct timespec){1, 0}), ETIMEDOUT);
    pthread_cleanup_pop(true);
    return 0;
}

TEST(a_waiter_can_be_cancelled_as_it_times_out) {
    for (int round = 0; round < 100; round++) {
        returns = 0;
        struct task *victim = start(time_out_for_ever, 0);
        AWAIT(returns);
        cancel(victim);
    }
}

static long count_returns_after_broadcast(long unused) {
    OK(in_thread(identity, 0));
    OK(pthread_cond_broadcast(&condvar));
    settle();
    return returns;
}

TEST(a_forked_child_inherits_no_waiter) {
    struct task *waiter = start_blocked(wait_once, 0);
    EXPECT_EQ(in_child(count_returns_after_broadcast, 0), 0);
    EXPECT(!is_done(waiter));
    OK(pthread_cond_signal(&condvar));
    finish(waiter);
}

static long wait_with_recursive_mutex(long unused) {
    static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    return pthread_mutex_lock(&recursive) || pthread_cond_wait(&condvar, &recursive) ||
           pthread_mutex_unlock(&recursive);
}

TEST(a_condvar_serves_one_kind_of_mutex_after_another) {
    for (int round = 0; round < 4; round++) {
        struct task *waiter = start_blocked(round % 2 ? wait_once : wait_with_recursive_mutex, 0);
        OK(round < 2 ? pthread_cond_signal(&condvar) : pthread_cond_broadcast(&condvar));
        OK(finish(waiter));
    }
}

TEST(a_deeply_bound_plugin_can_signal) {
    struct task *waiter = start_blocked(wait_until_ready, 0);
    void *plugin = dlopen(PLUGIN, RTLD_NOW | RTLD_DEEPBIND);
    EXPECT(plugin);
    int (*signal_there)(pthread_cond_t *) = (int (*)(pthread_cond_t *))dlsym(plugin, "plugin_signal");
    settle();
    OK(pthread_mutex_lock(&mutex));
    ready = true;
    OK(signal_there(&condvar) || pthread_mutex_unlock(&mutex));
    OK(finish(waiter));
}
