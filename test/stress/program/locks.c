// Steps that take locks of every kind. The locks belong to the whole program, and nest in index order.
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/stress/program/program.h"

enum { MUTEXES = 4, RWLOCKS = 2, MAX_ROUNDS = 8 };

// `unprotected` is updated in two halves, so it keeps up with `entries` only under mutual exclusion.
struct guarded {
    atomic_int writers, readers;
    atomic_long entries;
    volatile long unprotected;
};

struct mutex {
    pthread_mutex_t lock;
    int type;
    struct guarded data;
};

struct rwlock {
    pthread_rwlock_t lock;
    struct guarded data;
};

static struct lock_set {
    struct mutex mutexes[MUTEXES];
    struct rwlock rwlocks[RWLOCKS];
} private_locks, *shared_locks;

static pthread_spinlock_t spinlock;
static struct guarded spinlock_data, stream_data;

static void *map_shared(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED);
    return memory;
}

static void write_guarded(struct guarded *data, void (*meanwhile)(void)) {
    EXPECT_EQ(data->writers++, 0);
    long value = data->unprotected;
    meanwhile();
    data->unprotected = value + 1;
    data->entries++;
    EXPECT_EQ(data->readers, 0);
    EXPECT_EQ(--data->writers, 0);
}

static void read_guarded(struct guarded *data) {
    data->readers++;
    long value = data->unprotected;
    dally();
    EXPECT_EQ(data->writers, 0);
    EXPECT_EQ(data->unprotected, value);
    data->readers--;
}

static void init_mutex(struct mutex *mutex, int sharing, bool robust) {
    static const int types[] = {PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK,
                                PTHREAD_MUTEX_ADAPTIVE_NP};
    mutex->type = types[choose(COUNT(types))];
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, mutex->type);
    pthread_mutexattr_setpshared(&attributes, sharing);
    pthread_mutexattr_setrobust(&attributes, robust ? PTHREAD_MUTEX_ROBUST : PTHREAD_MUTEX_STALLED);
    pthread_mutexattr_setprotocol(&attributes, choose(4) ? PTHREAD_PRIO_NONE : PTHREAD_PRIO_INHERIT);
    EXPECT_OK(pthread_mutex_init(&mutex->lock, &attributes));
}

static void init_set(struct lock_set *set, int sharing) {
    for (int i = 0; i < MUTEXES; i++)
        init_mutex(&set->mutexes[i], sharing, choose(4) == 0);
    for (int i = 0; i < RWLOCKS; i++) {
        pthread_rwlockattr_t attributes;
        pthread_rwlockattr_init(&attributes);
        pthread_rwlockattr_setpshared(&attributes, sharing);
        if (i % 2)
            pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
        EXPECT_OK(pthread_rwlock_init(&set->rwlocks[i].lock, &attributes));
    }
}

void locks_prepare(void) {
    shared_locks = map_shared(sizeof *shared_locks);
    init_set(&private_locks, PTHREAD_PROCESS_PRIVATE);
    init_set(shared_locks, PTHREAD_PROCESS_SHARED);
    pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
}

// Blocks at once, or after a try or a timed wait has failed. Returns the final attempt's result.
static int acquire(pthread_mutex_t *lock) {
    enum { TRY_FIRST, TIME_OUT_FIRST, WAYS = 4 };
    int way = choose(WAYS), error = EBUSY;
    struct timespec deadline = soon(CLOCK_REALTIME);
    if (way == TRY_FIRST)
        error = pthread_mutex_trylock(lock);
    else if (way == TIME_OUT_FIRST)
        error = pthread_mutex_timedlock(lock, &deadline);
    return error == (way == TIME_OUT_FIRST ? ETIMEDOUT : EBUSY) ? pthread_mutex_lock(lock) : error;
}

static void check_ownership(struct mutex *mutex) {
    if (mutex->type == PTHREAD_MUTEX_RECURSIVE) {
        EXPECT_OK(pthread_mutex_lock(&mutex->lock));
        EXPECT_OK(pthread_mutex_unlock(&mutex->lock));
    } else if (mutex->type == PTHREAD_MUTEX_ERRORCHECK) {
        EXPECT_EQ(pthread_mutex_lock(&mutex->lock), EDEADLK);
    } else {
        EXPECT_EQ(pthread_mutex_trylock(&mutex->lock), EBUSY);
    }
}

static void nest_mutexes(struct lock_set *set) {
    int chosen = choose(1 << MUTEXES);
    for (int i = 0; i < MUTEXES; i++) {
        if (!(chosen >> i & 1))
            continue;
        EXPECT_OK(acquire(&set->mutexes[i].lock));
        write_guarded(&set->mutexes[i].data, dally);
    }
    for (struct mutex *mutex = set->mutexes; chosen; mutex++, chosen >>= 1) {
        if (chosen & 1) {
            check_ownership(mutex);
            EXPECT_OK(pthread_mutex_unlock(&mutex->lock));
        } else if (mutex->type == PTHREAD_MUTEX_ERRORCHECK) {
            EXPECT_EQ(pthread_mutex_unlock(&mutex->lock), EPERM);
        }
    }
}

static void use_rwlock(struct lock_set *set) {
    struct rwlock *rwlock = &set->rwlocks[choose(RWLOCKS)];
    pthread_rwlock_t *lock = &rwlock->lock;
    struct timespec deadline = soon(CLOCK_REALTIME);
    bool writing = choose(3) == 0;
    int error = ETIMEDOUT;
    if (choose(3) == 0)
        error = (writing ? pthread_rwlock_timedwrlock : pthread_rwlock_timedrdlock)(lock, &deadline);
    if (error == ETIMEDOUT)
        error = (writing ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(lock);
    EXPECT_OK(error);
    if (writing) {
        write_guarded(&rwlock->data, dally);
        EXPECT_EQ(pthread_rwlock_rdlock(lock), EDEADLK);
    } else {
        read_guarded(&rwlock->data);
        EXPECT_EQ(pthread_rwlock_trywrlock(lock), EBUSY);
    }
    EXPECT_OK(pthread_rwlock_unlock(lock));
}

static void contend(struct part *part, void (*use)(struct lock_set *), struct lock_set *set) {
    meet(part);
    for (int rounds = 1 + choose(MAX_ROUNDS); rounds > 0; rounds--)
        use(set);
}

static void mutexes(struct part *part) {
    contend(part, nest_mutexes, &private_locks);
}

static void rwlocks(struct part *part) {
    contend(part, use_rwlock, &private_locks);
}

static void use_either(struct lock_set *set) {
    (choose(2) ? nest_mutexes : use_rwlock)(set);
}

static void shared(struct part *part) {
    contend(part, use_either, shared_locks);
}

void locks_exercise_shared(void) {
    use_either(shared_locks);
}

static void spin(struct part *part) {
    meet(part);
    EXPECT_OK(pthread_spin_lock(&spinlock));
    write_guarded(&spinlock_data, compute);
    EXPECT_OK(pthread_spin_unlock(&spinlock));
}

static void stream_lock(struct part *part) {
    meet(part);
    flockfile(stdin);
    EXPECT_OK(ftrylockfile(stdin));
    write_guarded(&stream_data, dally);
    funlockfile(stdin);
    funlockfile(stdin);
}

struct doomed {
    struct mutex mutex;
    atomic_bool held;
};

static void *abandon(void *argument) {
    struct doomed *doomed = argument;
    EXPECT_OK(pthread_mutex_lock(&doomed->mutex.lock));
    doomed->held = true;
    dally();
    return NULL;
}

// The owner of a robust mutex is a thread that ends, or a process that is killed.
static void owner_dies(struct part *part) {
    bool forked = roll(&part->agreed, 4) == 0;
    struct doomed *doomed = forked ? map_shared(sizeof *doomed) : part->shared;
    pthread_mutex_t *lock = &doomed->mutex.lock;
    init_mutex(&doomed->mutex, forked ? PTHREAD_PROCESS_SHARED : PTHREAD_PROCESS_PRIVATE, true);
    pthread_t thread = forked ? 0 : spawn(abandon, doomed);
    pid_t child = forked ? fork() : 1;
    EXPECT(child >= 0);
    if (child == 0) {
        abandon(doomed);
        raise(SIGKILL);
    }
    while (!doomed->held)
        nap();
    EXPECT_EQ(acquire(lock), EOWNERDEAD);
    EXPECT_OK(pthread_mutex_consistent(lock));
    EXPECT_OK(pthread_mutex_unlock(lock));
    if (forked) {
        EXPECT_EQ(RETRY(RESTARTS, waitpid(child, NULL, 0)), child);
        EXPECT_OK(munmap(doomed, sizeof *doomed));
    } else {
        join(thread);
    }
}

static void verify_data(const struct guarded *data) {
    EXPECT_EQ(data->unprotected, data->entries);
}

static void verify_set(struct lock_set *set) {
    for (int i = 0; i < MUTEXES; i++) {
        verify_data(&set->mutexes[i].data);
        EXPECT_OK(pthread_mutex_trylock(&set->mutexes[i].lock));
        EXPECT_OK(pthread_mutex_unlock(&set->mutexes[i].lock));
    }
    for (int i = 0; i < RWLOCKS; i++) {
        verify_data(&set->rwlocks[i].data);
        EXPECT_OK(pthread_rwlock_trywrlock(&set->rwlocks[i].lock));
    }
}

void locks_verify(void) {
    verify_set(&private_locks);
    verify_set(shared_locks);
    verify_data(&spinlock_data);
    verify_data(&stream_data);
}

const struct step_kind lock_steps[] = {
    {"mutexes", mutexes, 1, 4, 0, 6},
    {"rwlocks", rwlocks, 1, 4, 0, 3},
    {"shared-locks", shared, 1, 3, 0, 2},
    {"spinlock", spin, 1, 3, 0, 1},
    {"stream-lock", stream_lock, 1, 3, 0, 1},
    {"owner-dies", owner_dies, 1, 1, sizeof(struct doomed), 1},
    {0},
};
