// Steps in which workers wait for each other: condvars, semaphores, barriers, once and bare futexes.
// A lost wake-up is a hang; a wrong one breaks a count.
#include <limits.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/stress/program/program.h"

enum { MAX_ITEMS = 12, MAX_ROUNDS = 6, MAX_SLOTS = 3 };

// In glibc, zeroed memory is an initialised mutex, condvar or once control.
struct queue {
    pthread_mutex_t lock;
    pthread_cond_t not_full, not_empty;
    int slots[MAX_SLOTS], head, tail;
};

static void wait_on(pthread_cond_t *condition, pthread_mutex_t *lock) {
    if (choose(4)) {
        EXPECT_OK(pthread_cond_wait(condition, lock));
        return;
    }
    clockid_t clock = choose(2) ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    struct timespec deadline = soon(clock);
    int error = pthread_cond_clockwait(condition, lock, clock, &deadline);
    EXPECT(error == 0 || error == ETIMEDOUT);
}

static void notify_and_unlock(pthread_cond_t *condition, pthread_mutex_t *lock) {
    int (*notify)(pthread_cond_t *) = choose(4) ? pthread_cond_signal : pthread_cond_broadcast;
    bool while_locked = choose(2);
    if (while_locked)
        EXPECT_OK(notify(condition));
    EXPECT_OK(pthread_mutex_unlock(lock));
    if (!while_locked)
        EXPECT_OK(notify(condition));
}

// In the steps below, the first roles give and the rest take, the same total on each side.
struct trade {
    bool gives;
    int items;
};

static struct trade agree_trade(struct part *part) {
    int givers = 1 + roll(&part->agreed, part->cast_size - 1), takers = part->cast_size - givers;
    int total = 1 + roll(&part->agreed, MAX_ITEMS);
    bool gives = part->role < givers;
    int peers = gives ? givers : takers, rank = gives ? part->role : part->role - givers;
    return (struct trade){gives, total / peers + (rank < total % peers)};
}

static void bounded_queue(struct part *part) {
    struct queue *queue = part->shared;
    int capacity = 1 + roll(&part->agreed, MAX_SLOTS);
    for (struct trade trade = agree_trade(part); trade.items > 0; trade.items--) {
        EXPECT_OK(pthread_mutex_lock(&queue->lock));
        while (queue->tail - queue->head == (trade.gives ? capacity : 0))
            wait_on(trade.gives ? &queue->not_full : &queue->not_empty, &queue->lock);
        int *cursor = trade.gives ? &queue->tail : &queue->head, position = *cursor;
        dally();
        if (trade.gives)
            queue->slots[position % capacity] = position;
        EXPECT_EQ(queue->slots[position % capacity], position);
        EXPECT_EQ((*cursor)++, position);
        notify_and_unlock(trade.gives ? &queue->not_empty : &queue->not_full, &queue->lock);
    }
}

struct relay {
    pthread_mutex_t lock;
    pthread_cond_t moved;
    int baton;
};

static void relay(struct part *part) {
    struct relay *race = part->shared;
    int legs = (1 + roll(&part->agreed, MAX_ROUNDS)) * part->cast_size;
    for (int leg = part->role; leg < legs; leg += part->cast_size) {
        EXPECT_OK(pthread_mutex_lock(&race->lock));
        while (race->baton < leg)
            wait_on(&race->moved, &race->lock);
        EXPECT_EQ(race->baton++, leg);
        EXPECT_OK(pthread_cond_broadcast(&race->moved));
        EXPECT_OK(pthread_mutex_unlock(&race->lock));
    }
}

struct tokens {
    sem_t semaphore;
    atomic_int posted;
};

static void take_token(sem_t *semaphore) {
    if (choose(3) == 0) {
        struct timespec deadline = soon(CLOCK_REALTIME);
        if (RETRY(NEVER_RESTARTS, sem_timedwait(semaphore, &deadline)) == 0)
            return;
        EXPECT_EQ(errno, ETIMEDOUT);
    }
    EXPECT_OK(RETRY(RESTARTS, sem_wait(semaphore)));
}

static void semaphore(struct part *part) {
    struct tokens *tokens = part->shared;
    if (part->role == 0)
        EXPECT_OK(sem_init(&tokens->semaphore, choose(2), 0));
    meet(part);
    for (struct trade trade = agree_trade(part); trade.items > 0; trade.items--) {
        dally();
        if (trade.gives) {
            tokens->posted++;
            EXPECT_OK(sem_post(&tokens->semaphore));
        } else {
            take_token(&tokens->semaphore);
            EXPECT(tokens->posted-- > 0);
        }
    }
    meet(part);
    EXPECT(sem_trywait(&tokens->semaphore) < 0 && errno == EAGAIN);
}

struct rounds {
    atomic_int arrived[MAX_ROUNDS], leaders[MAX_ROUNDS];
};

static void barrier(struct part *part) {
    struct rounds *rounds = part->shared;
    int count = 1 + roll(&part->agreed, MAX_ROUNDS);
    for (int round = 0; round < count; round++) {
        dally();
        rounds->arrived[round]++;
        rounds->leaders[round] += pthread_barrier_wait(part->meeting) != 0;
        EXPECT_EQ(rounds->arrived[round], part->cast_size);
        if (round > 0)
            EXPECT_EQ(rounds->leaders[round - 1], 1);
    }
}

struct once {
    pthread_once_t control;
    int runs;
};

static __thread struct once *current_once;

static void initialise(void) {
    nap();
    current_once->runs++;
}

static void once(struct part *part) {
    current_once = part->shared;
    meet(part);
    EXPECT_OK(pthread_once(&current_once->control, initialise));
    EXPECT_EQ(current_once->runs, 1);
}

struct futexes {
    atomic_int gate, overflow, woken;
};

static long futex(atomic_int *word, int operation, long value, long second, atomic_int *other, int third) {
    return syscall(SYS_futex, word, operation, value, second, other, third);
}

static void wait_for_gate(struct futexes *words, int privacy) {
    while (!words->gate) {
        struct timespec deadline = soon(CLOCK_MONOTONIC);
        long timeout = choose(3) ? 0 : (long)&deadline;
        long result =
            RETRY(timeout ? NEVER_RESTARTS : RESTARTS,
                  futex(&words->gate, FUTEX_WAIT_BITSET | privacy, 0, timeout, NULL, 1 << choose(2)));
        EXPECT(result == 0 || errno == EAGAIN || (timeout && errno == ETIMEDOUT));
        words->woken += result == 0;
    }
}

static long wake_up_to(atomic_int *word, int privacy, int limit, int bits) {
    long woken = futex(word, FUTEX_WAKE_BITSET | privacy, limit, 0, NULL, bits);
    EXPECT(woken >= 0 && woken <= limit);
    return woken;
}

// Nothing else ever wakes these words, so the waker's counts add up to the waits that returned 0.
static void bare_futex(struct part *part) {
    struct futexes *words = part->shared;
    int privacy = roll(&part->agreed, 2) ? FUTEX_PRIVATE_FLAG : 0;
    meet(part);
    if (part->role > 0) {
        wait_for_gate(words, privacy);
        meet(part);
        return;
    }
    long woken = 0;
    for (int round = choose(MAX_ROUNDS); round > 0; round--) {
        dally();
        if (choose(3))
            woken += wake_up_to(&words->gate, privacy, 1 + choose(2), 1 + choose(3));
        else
            EXPECT(futex(&words->gate, FUTEX_CMP_REQUEUE | privacy, 0, 1, &words->overflow, 0) >= 0);
    }
    words->gate = 1;
    woken += wake_up_to(&words->gate, privacy, INT_MAX, FUTEX_BITSET_MATCH_ANY);
    woken += wake_up_to(&words->overflow, privacy, INT_MAX, FUTEX_BITSET_MATCH_ANY);
    meet(part);
    EXPECT_EQ(words->woken, woken);
}

const struct step_kind waiting_steps[] = {
    {"queue", bounded_queue, 2, 5, sizeof(struct queue), 4},
    {"relay", relay, 2, 4, sizeof(struct relay), 2},
    {"semaphore", semaphore, 2, 4, sizeof(struct tokens), 3},
    {"barrier", barrier, 2, MAX_WORKERS, sizeof(struct rounds), 1},
    {"once", once, 2, 4, sizeof(struct once), 1},
    {"futex", bare_futex, 2, 4, sizeof(struct futexes), 2},
    {0},
};
