// Two threads pass a turn back and forth, each workload by another means. One operation is one hand-over.
#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "test/bench/programs/workloads.h"

enum { YIELDERS = 8 };
static const long DISTANT_NS = 60L * NS_PER_SECOND;

static void play(void (*player)(int side, long turns), long handovers) {
    run_team(2, player, (handovers + 1) / 2);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_changed = PTHREAD_COND_INITIALIZER;
static int turn;

static void take_turns(int side, long turns, const struct timespec *deadline) {
    for (long i = 0; i < turns; i++) {
        pthread_mutex_lock(&lock);
        while (turn != side) {
            if (deadline)
                pthread_cond_timedwait(&turn_changed, &lock, deadline);
            else
                pthread_cond_wait(&turn_changed, &lock);
        }
        turn = !side;
        pthread_cond_signal(&turn_changed);
        pthread_mutex_unlock(&lock);
    }
}

static void condvar_player(int side, long turns) {
    take_turns(side, turns, NULL);
}

static void condvar(long count) {
    play(condvar_player, count);
}

static void timed_condvar_player(int side, long turns) {
    struct timespec deadline = deadline_after(DISTANT_NS);
    take_turns(side, turns, &deadline);
}

static void timed_condvar(long count) {
    play(timed_condvar_player, count);
}

static sem_t may_go[2];

static void semaphore_player(int side, long turns) {
    for (long i = 0; i < turns; i++) {
        sem_wait(&may_go[side]);
        sem_post(&may_go[!side]);
    }
}

static void semaphore(long count) {
    sem_init(&may_go[0], 0, 1);
    sem_init(&may_go[1], 0, 0);
    play(semaphore_player, count);
}

static int inbox[2], outbox[2];

static void descriptor_player(int side, long turns) {
    char ball = 0;
    for (long i = 0; i < turns; i++) {
        if (side == 1)
            require(read(inbox[side], &ball, 1) == 1, "read");
        require(write(outbox[side], &ball, 1) == 1, "write");
        if (side == 0)
            require(read(inbox[side], &ball, 1) == 1, "read");
    }
}

static void pipes(long count) {
    for (int side = 0; side < 2; side++) {
        int ends[2];
        require(pipe(ends) == 0, "pipe");
        inbox[side] = ends[0];
        outbox[!side] = ends[1];
    }
    play(descriptor_player, count);
    for (int side = 0; side < 2; side++) {
        close(inbox[side]);
        close(outbox[side]);
    }
}

static void socket_pair(long count) {
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, inbox) == 0, "socketpair");
    outbox[0] = inbox[0];
    outbox[1] = inbox[1];
    play(descriptor_player, count);
    close(inbox[0]);
    close(inbox[1]);
}

static pthread_t players[2];
static pthread_barrier_t introduced;
static bool use_handler;

static void ignore(int signal) {
    (void)signal;
}

static void await_signal(void) {
    sigset_t set;
    sigemptyset(&set);
    if (use_handler) {
        require(sigsuspend(&set) < 0 && errno == EINTR, "sigsuspend");
        return;
    }
    sigaddset(&set, SIGUSR1);
    require(sigwaitinfo(&set, NULL) == SIGUSR1, "sigwaitinfo");
}

static void signal_player(int side, long turns) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    players[side] = pthread_self();
    pthread_barrier_wait(&introduced);
    for (long i = 0; i < turns; i++) {
        if (side == 1)
            await_signal();
        require_zero(pthread_kill(players[!side], SIGUSR1), "pthread_kill");
        if (side == 0)
            await_signal();
    }
}

static void kill_sigwait(long count) {
    pthread_barrier_init(&introduced, NULL, 2);
    play(signal_player, count);
    pthread_barrier_destroy(&introduced);
}

static void kill_handler(long count) {
    use_handler = true;
    signal(SIGUSR1, ignore);
    kill_sigwait(count);
}

static void yielder(int member, long count) {
    for (long i = share_of(count, member, YIELDERS); i > 0; i--)
        sched_yield();
}

static void yield(long count) {
    run_team(YIELDERS, yielder, count);
}

const struct workload handover_workloads[] = {
    {"condvar", "ns per hand-over through a mutex and a condvar", .repeat = condvar},
    {"timed-condvar", "the same with a timeout that never expires", .repeat = timed_condvar},
    {"semaphore", "ns per hand-over through semaphores", .repeat = semaphore},
    {"pipe", "ns per hand-over through pipes", .repeat = pipes},
    {"socketpair", "ns per hand-over through a socket pair", .repeat = socket_pair},
    {"kill-sigwait", "ns per hand-over through pthread_kill and sigwaitinfo", .repeat = kill_sigwait},
    {"kill-handler", "ns per hand-over through pthread_kill and a handler", .repeat = kill_handler},
    {"yield", "ns per sched_yield among 8 threads", .repeat = yield},
    {0},
};
