// Mutexes of every kind and the other locks, within a process and between processes, and when holders die.
#include "test/support/support.h"

#include <semaphore.h>

static const struct {
    const char *name;
    int type, protocol, robust;
} kinds[] = {
    {"robust", PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST},
    {"robust, PI", PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_ROBUST},
    {"robust, recursive", PTHREAD_MUTEX_RECURSIVE, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST},
    {"recursive", PTHREAD_MUTEX_RECURSIVE, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED},
    {"error-checking", PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED},
    {"PI", PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED},
    {"normal", PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED},
    {"adaptive", PTHREAD_MUTEX_ADAPTIVE_NP, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED},
};

// The table is ordered so that each of these is a prefix.
enum { ROBUST_KINDS = 3, OWNED_KINDS = 6 };
enum { ANY_KIND = 0 }; // for tests that do not use the mutex

static const char *kind_name(int row) {
    return kinds[row].name;
}

#define KINDS(count) .rows = (count), .row_name = kind_name

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    pthread_rwlock_t rwlock;
    pthread_barrier_t barrier;
    sem_t semaphore;
    long counter;
    atomic_bool held, may_go;
} * locks;

enum { PARTIES = 4, ROUNDS = 100 };

static void make_locks(int kind, int sharing) {
    pthread_mutexattr_t mutex;
    pthread_condattr_t condition;
    pthread_rwlockattr_t rwlock;
    pthread_barrierattr_t barrier;
    locks = sharing == PTHREAD_PROCESS_SHARED ? shared_memory(PAGE) : calloc(1, PAGE);
    OK(pthread_mutexattr_init(&mutex) || pthread_mutexattr_settype(&mutex, kinds[kind].type) ||
       pthread_mutexattr_setprotocol(&mutex, kinds[kind].protocol) ||
       pthread_mutexattr_setrobust(&mutex, kinds[kind].robust) ||
       pthread_mutexattr_setpshared(&mutex, sharing) || pthread_mutex_init(&locks->mutex, &mutex));
    OK(pthread_condattr_init(&condition) || pthread_condattr_setpshared(&condition, sharing) ||
       pthread_cond_init(&locks->condition, &condition));
    OK(pthread_rwlockattr_init(&rwlock) || pthread_rwlockattr_setpshared(&rwlock, sharing) ||
       pthread_rwlock_init(&locks->rwlock, &rwlock));
    OK(pthread_barrierattr_init(&barrier) || pthread_barrierattr_setpshared(&barrier, sharing) ||
       pthread_barrier_init(&locks->barrier, &barrier, PARTIES));
    OK(sem_init(&locks->semaphore, sharing, 1));
}

static job *party;

static long run_two_parties(long first) {
    struct task *one = start(party, first), *other = start(party, first + 1);
    return finish(one) + finish(other);
}

// Runs PARTIES threads, half of them in another process if the locks are shared.
static void expect_full_count(int kind, int sharing, job *run) {
    make_locks(kind, sharing);
    party = run;
    if (sharing == PTHREAD_PROCESS_SHARED) {
        pid_t child = start_child(run_two_parties, 0);
        OK(run_two_parties(2));
        OK(finish_child(child));
    } else {
        struct task *half = start(run_two_parties, 0);
        OK(run_two_parties(2));
        OK(finish(half));
    }
    EXPECT_EQ(locks->counter, PARTIES * ROUNDS);
}

// Loses counts unless the caller excludes everyone else.
static void count_slowly(void) {
    long seen = locks->counter;
    if (seen % 16 == 0)
        usleep(100);
    locks->counter = seen + 1;
}

static long count_under_mutex(long unused) {
    for (int i = 0; i < ROUNDS; i++) {
        OK(pthread_mutex_lock(&locks->mutex));
        count_slowly();
        OK(pthread_mutex_unlock(&locks->mutex));
    }
    return 0;
}

static long count_in_turn(long turn) {
    OK(pthread_mutex_lock(&locks->mutex));
    for (int i = 0; i < ROUNDS; i++) {
        while (locks->counter % PARTIES != turn)
            OK(pthread_cond_wait(&locks->condition, &locks->mutex));
        locks->counter++;
        OK(pthread_cond_broadcast(&locks->condition));
    }
    return pthread_mutex_unlock(&locks->mutex);
}

static long count_under_write_lock(long unused) {
    for (int i = 0; i < ROUNDS; i++) {
        OK(pthread_rwlock_wrlock(&locks->rwlock));
        EXPECT_EQ(pthread_rwlock_rdlock(&locks->rwlock), EDEADLK);
        count_slowly();
        OK(pthread_rwlock_unlock(&locks->rwlock));
        OK(pthread_rwlock_rdlock(&locks->rwlock));
        OK(pthread_rwlock_unlock(&locks->rwlock));
    }
    return 0;
}

static long count_under_semaphore(long unused) {
    for (int i = 0; i < ROUNDS; i++) {
        OK(sem_wait(&locks->semaphore));
        count_slowly();
        OK(sem_post(&locks->semaphore));
    }
    return 0;
}

static long count_at_barrier(long unused) {
    for (int i = 0; i < ROUNDS; i++) {
        int role = pthread_barrier_wait(&locks->barrier);
        if (role == PTHREAD_BARRIER_SERIAL_THREAD)
            locks->counter += PARTIES;
    }
    return 0;
}

TEST(a_mutex_excludes_threads, KINDS(COUNT(kinds))) {
    expect_full_count(row, PTHREAD_PROCESS_PRIVATE, count_under_mutex);
}

TEST(a_mutex_excludes_threads_of_two_processes, KINDS(COUNT(kinds))) {
    expect_full_count(row, PTHREAD_PROCESS_SHARED, count_under_mutex);
}

TEST(a_condition_orders_threads, KINDS(COUNT(kinds))) {
    expect_full_count(row, PTHREAD_PROCESS_PRIVATE, count_in_turn);
}

TEST(a_condition_orders_threads_of_two_processes, KINDS(COUNT(kinds))) {
    expect_full_count(row, PTHREAD_PROCESS_SHARED, count_in_turn);
}

// In these the row is PTHREAD_PROCESS_PRIVATE or PTHREAD_PROCESS_SHARED.

TEST(a_write_lock_excludes, .rows = 2) {
    expect_full_count(ANY_KIND, row, count_under_write_lock);
}

TEST(a_semaphore_excludes, .rows = 2) {
    expect_full_count(ANY_KIND, row, count_under_semaphore);
}

TEST(a_barrier_picks_one_thread_a_round, .rows = 2) {
    expect_full_count(ANY_KIND, row, count_at_barrier);
}

static long lock(long unused) {
    return pthread_mutex_lock(&locks->mutex);
}

static long hold_until_told(long unused) {
    OK(lock(0));
    locks->held = true;
    AWAIT(locks->may_go);
    return 0;
}

static long hold_in_thread(long unused) {
    return in_thread(hold_until_told, 0);
}

static long act_as_stranger(long unused) {
    struct timespec deadline = after(CLOCK_REALTIME, 2);
    EXPECT_EQ(pthread_mutex_trylock(&locks->mutex), EBUSY);
    EXPECT_EQ(pthread_mutex_timedlock(&locks->mutex, &deadline), ETIMEDOUT);
    EXPECT_EQ(pthread_mutex_unlock(&locks->mutex), EPERM);
    return 0;
}

static long act_as_stranger_in_thread(long unused) {
    return in_thread(act_as_stranger, 0);
}

// Both children number their threads from the same starting point.
TEST(no_other_thread_of_any_process_passes_for_the_owner, KINDS(OWNED_KINDS)) {
    make_locks(row, PTHREAD_PROCESS_SHARED);
    start_child(hold_in_thread, 0);
    AWAIT(locks->held);
    OK(in_child(act_as_stranger_in_thread, 0));
    OK(act_as_stranger_in_thread(0));
}

TEST(no_other_thread_passes_for_the_owner_of_a_shared_mutex, KINDS(OWNED_KINDS)) {
    make_locks(row, PTHREAD_PROCESS_SHARED);
    start(hold_until_told, 0);
    AWAIT(locks->held);
    OK(act_as_stranger_in_thread(0));
    OK(act_as_stranger(0));
}

static long recover(long unused) {
    EXPECT_EQ(lock(0), EOWNERDEAD);
    OK(pthread_mutex_consistent(&locks->mutex));
    OK(pthread_mutex_unlock(&locks->mutex));
    return lock(0);
}

TEST(a_robust_mutex_tells_the_next_locker_that_its_thread_ended, KINDS(ROBUST_KINDS)) {
    for (int sharing = PTHREAD_PROCESS_PRIVATE; sharing <= PTHREAD_PROCESS_SHARED; sharing++) {
        make_locks(row, sharing);
        OK(in_thread(lock, 0));
        OK(recover(0));
    }
}

TEST(a_robust_mutex_wakes_a_waiter_when_its_thread_ends, KINDS(ROBUST_KINDS)) {
    for (int sharing = PTHREAD_PROCESS_PRIVATE; sharing <= PTHREAD_PROCESS_SHARED; sharing++) {
        make_locks(row, sharing);
        start(hold_until_told, 0);
        AWAIT(locks->held);
        struct task *waiter = start_blocked(recover, 0);
        locks->may_go = true;
        OK(finish(waiter));
    }
}

TEST(a_robust_mutex_wakes_a_waiter_when_its_process_is_killed, KINDS(ROBUST_KINDS)) {
    make_locks(row, PTHREAD_PROCESS_SHARED);
    pid_t child = start_child(hold_in_thread, 0);
    AWAIT(locks->held);
    struct task *waiter = start_blocked(recover, 0);
    OK(kill(child, SIGKILL));
    OK(finish(waiter));
}

static long lock_before_first_thread(long unused) {
    OK(lock(0));
    in_thread(identity, 0);
    nap(5);
    return raise(SIGKILL);
}

TEST(a_robust_mutex_taken_before_the_first_thread_is_still_recovered, KINDS(ROBUST_KINDS),
     .threadless = true) {
    make_locks(row, PTHREAD_PROCESS_SHARED);
    EXPECT_EQ(in_child(lock_before_first_thread, 0), -SIGKILL);
    OK(recover(0));
}

TEST(a_robust_mutex_that_is_not_mended_is_lost, KINDS(ROBUST_KINDS)) {
    make_locks(row, PTHREAD_PROCESS_PRIVATE);
    OK(in_thread(lock, 0));
    EXPECT_EQ(lock(0), EOWNERDEAD);
    OK(pthread_mutex_unlock(&locks->mutex));
    EXPECT_EQ(lock(0), ENOTRECOVERABLE);
}
