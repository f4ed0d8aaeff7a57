// Calls that wait for something that never comes, and the steps that end them: a timeout, a signal or
// cancellation.
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

#include "test/stress/program/program.h"

enum { US_PER_MS = 1000, MAX_TIMEOUT_US = 300, FOREVER_US = 1000000000, SPINS_PER_YIELD = 1 << 14 };

struct scene {
    int quiet[2], poller;
    sem_t empty;
    pthread_mutex_t lock;
    pthread_cond_t never;
    const struct call *call;
    atomic_bool cancel_sent, done;
    int cleanups;
};

static void set_scene(struct scene *scene) {
    channel_open(choose(2) ? CHANNEL_PIPE : CHANNEL_UNIX, scene->quiet);
    scene->poller = epoll_create1(EPOLL_CLOEXEC);
    EXPECT_OK(
        epoll_ctl(scene->poller, EPOLL_CTL_ADD, scene->quiet[0], &(struct epoll_event){.events = EPOLLIN}));
    EXPECT_OK(sem_init(&scene->empty, 0, 0));
}

static void clear_scene(struct scene *scene) {
    EXPECT_OK(close(scene->quiet[0]));
    EXPECT_OK(close(scene->quiet[1]));
    EXPECT_OK(close(scene->poller));
}

// Each call returns 0 when its time is up, and otherwise -1 with errno set.

static long in_nanosleep(struct scene *scene, long us) {
    (void)scene;
    struct timespec length = timespec_of(us);
    return nanosleep(&length, NULL);
}

static long in_absolute_sleep(struct scene *scene, long us) {
    (void)scene;
    struct timespec deadline = timespec_of(clock_us(CLOCK_MONOTONIC) + us);
    errno = clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
    return errno ? -1 : 0;
}

static long in_poll(struct scene *scene, long us) {
    struct timespec length = timespec_of(us);
    return ppoll(&(struct pollfd){.fd = scene->quiet[0], .events = POLLIN}, 1, &length, NULL);
}

static long in_select(struct scene *scene, long us) {
    struct timespec length = timespec_of(us);
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(scene->quiet[0], &readable);
    return pselect(scene->quiet[0] + 1, &readable, NULL, NULL, &length, NULL);
}

static long in_epoll(struct scene *scene, long us) {
    struct epoll_event event;
    return epoll_wait(scene->poller, &event, 1, (int)((us + US_PER_MS - 1) / US_PER_MS));
}

static long expiry(long result, int expired) {
    EXPECT_EQ(result, -1);
    return errno == expired ? 0 : -1;
}

static long in_sem_clockwait(struct scene *scene, long us) {
    struct timespec deadline = timespec_of(clock_us(CLOCK_MONOTONIC) + us);
    return expiry(sem_clockwait(&scene->empty, CLOCK_MONOTONIC, &deadline), ETIMEDOUT);
}

static long in_sigtimedwait(struct scene *scene, long us) {
    (void)scene;
    struct timespec length = timespec_of(us);
    sigset_t unsent = signal_set(SIGRTMAX);
    return expiry(sigtimedwait(&unsent, NULL, &length), EAGAIN);
}

static long in_read(struct scene *scene, long us) {
    (void)us;
    char byte;
    return expiry(read(scene->quiet[0], &byte, 1), 0);
}

static long in_sem_wait(struct scene *scene, long us) {
    (void)us;
    return expiry(sem_wait(&scene->empty), 0);
}

static long in_pause(struct scene *scene, long us) {
    (void)scene, (void)us;
    return expiry(pause(), 0);
}

static const struct call {
    long (*block)(struct scene *scene, long us);
    enum eintr_rule rule;
    bool timed;
} calls[] = {
    {in_nanosleep, NEVER_RESTARTS, true}, {in_absolute_sleep, NEVER_RESTARTS, true},
    {in_poll, NEVER_RESTARTS, true},      {in_select, NEVER_RESTARTS, true},
    {in_epoll, UNEXPLAINED, true},        {in_sem_clockwait, NEVER_RESTARTS, true},
    {in_sigtimedwait, UNEXPLAINED, true}, {in_read, RESTARTS, false},
    {in_sem_wait, RESTARTS, false},       {in_pause, NEVER_RESTARTS, false},
};

static void time_out(struct part *part) {
    struct scene *scene = part->shared;
    set_scene(scene);
    do
        scene->call = &calls[choose(COUNT(calls))];
    while (!scene->call->timed);
    long us = choose(MAX_TIMEOUT_US), start = clock_us(CLOCK_MONOTONIC);
    EXPECT_OK(RETRY(scene->call->rule, scene->call->block(scene, us)));
    EXPECT(clock_us(CLOCK_MONOTONIC) - start >= us);
    clear_scene(scene);
}

// A signal may arrive before the call has begun, so they keep coming until it has returned.
static void interrupt(struct part *part) {
    struct scene *scene = part->shared;
    meet(part);
    if (part->role == 1) {
        for (; !scene->done; nap())
            EXPECT_OK(pthread_kill(part->cast[0], choose(2) ? SIGNAL_INTERRUPTING : SIGNAL_RESTARTING));
        return;
    }
    set_scene(scene);
    const struct call *call = &calls[choose(COUNT(calls))];
    struct self before = self;
    EXPECT_EQ(call->block(scene, FOREVER_US), -1);
    EXPECT_EQ(errno, EINTR);
    EXPECT(eintr_is_allowed(call->rule, &before));
    scene->done = true;
    clear_scene(scene);
}

static void count_cleanup(void *argument) {
    ((struct scene *)argument)->cleanups++;
}

static void block_forever(struct scene *scene) {
    RETRY(scene->call->rule, scene->call->block(scene, FOREVER_US));
}

static void release_lock(void *lock) {
    EXPECT_EQ(pthread_mutex_trylock(lock), EBUSY); // a cancelled wait takes its mutex back first
    EXPECT_OK(pthread_mutex_unlock(lock));
}

static void wait_forever(struct scene *scene) {
    EXPECT_OK(pthread_mutex_lock(&scene->lock));
    pthread_cleanup_push(release_lock, &scene->lock);
    while (pthread_cond_wait(&scene->never, &scene->lock) == 0)
        continue;
    pthread_cleanup_pop(true);
}

static void yield_forever(struct scene *scene) {
    // NOLINTNEXTLINE(cert-pos47-c): it is what is tested
    EXPECT_OK(pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL));
    for (unsigned spins = 1; !scene->done; spins++)
        if (spins % SPINS_PER_YIELD == 0)
            sched_yield();
}

static void put_off(struct scene *scene) {
    EXPECT_OK(pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL));
    while (!scene->cancel_sent)
        nap();
    nap();
    scene->done = true;
    EXPECT_OK(pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL));
    pthread_testcancel();
}

struct victim {
    struct scene scene;
    void (*fate)(struct scene *scene);
};

static void *await_cancellation(void *argument) {
    struct victim *victim = argument;
    pthread_cleanup_push(count_cleanup, &victim->scene);
    victim->fate(&victim->scene);
    pthread_cleanup_pop(false);
    return NULL;
}

static void cancel(struct part *part) {
    static void (*const fates[])(struct scene *) = {block_forever, block_forever, block_forever,
                                                    wait_forever,  yield_forever, put_off};
    struct victim *victim = part->shared;
    struct scene *scene = &victim->scene;
    set_scene(scene);
    scene->call = &calls[choose(COUNT(calls))];
    victim->fate = fates[choose(COUNT(fates))];
    pthread_t thread = spawn(await_cancellation, victim);
    (choose(2) ? nap : dally)();
    EXPECT_OK(pthread_cancel(thread));
    scene->cancel_sent = true;
    EXPECT(join(thread) == PTHREAD_CANCELED);
    EXPECT_EQ(scene->cleanups, 1);
    EXPECT_EQ(scene->done, victim->fate == put_off);
    EXPECT_OK(pthread_mutex_trylock(&scene->lock));

    // The cancelled call has left no waiter behind to swallow this.
    put_byte(scene->quiet[1], 'c');
    EXPECT_EQ(get_byte(scene->quiet[0]), 'c');
    clear_scene(scene);
}

const struct step_kind blocking_steps[] = {
    {"timeout", time_out, 1, 1, sizeof(struct scene), 3},
    {"interrupt", interrupt, 2, 2, sizeof(struct scene), 3},
    {"cancel", cancel, 1, 1, sizeof(struct victim), 4},
    {0},
};
