// Each futex word's waiters are served in order, whatever else shares their bucket.
#include "shim/futex_queue.h"
#include "test/unit/property.h"

#include <pthread.h>

enum { WORDS = 48, WAITERS = 128, STEPS = 10000, RACED_WAITS = 100000 };

static uintptr_t words[WORDS];
static struct futex_waiter waiters[WAITERS];
static struct g gs[WAITERS];
static _Atomic long wakes[WAITERS];

// In place of the scheduler's.
void g_wake_locked(struct g *g, struct lock *guard) {
    EXPECT(guard->held);
    wakes[g - gs]++;
}

void g_take_guard(struct g *g, struct lock *guard) {
    (void)g;
    lock_acquire(guard);
}

void g_unguard_locked(struct g *g, struct lock *guard) {
    (void)g;
    EXPECT(guard->held);
}

static struct futex_bucket *bucket_of(uintptr_t word) {
    struct futex_bucket *bucket = futex_lock(word);
    futex_unlock(bucket);
    return bucket;
}

// The words fall in two buckets, so that the trees are deep.
static void choose_words(struct dice *dice) {
    enum { ADDRESS_BITS = 47 };
    for (int i = 0; i < WORDS; i++)
        do
            words[i] = (dice_next(dice) >> (64 - ADDRESS_BITS)) & ~(sizeof(uint32_t) - 1);
        while (i >= 2 && bucket_of(words[i]) != bucket_of(words[i % 2]));
}

static void enqueue(int id, uintptr_t word, uint32_t bits, bool pi) {
    struct futex_bucket *bucket = futex_lock(word);
    waiters[id].g = &gs[id];
    waiters[id].bits = bits;
    waiters[id].pi = pi;
    waiters[id].woken = false;
    futex_enqueue_locked(&waiters[id], word);
    futex_unlock(bucket);
}

static long wake(uintptr_t word, long limit, uint32_t bits) {
    struct futex_bucket *bucket = futex_lock(word);
    long woken = futex_wake_locked(word, limit, bits);
    futex_unlock(bucket);
    return woken;
}

static void requeue_first(uintptr_t from, uintptr_t to) {
    futex_lock_two(from, to);
    struct futex_waiter *first = futex_first_locked(from);
    if (first)
        futex_move_locked(first, to);
    futex_unlock_two(from, to);
}

// ---- One thread, against a table of arrival times ----

static struct {
    uintptr_t word; // 0 unless queued
    long arrival, wakes;
} model[WAITERS];

// The first to have come to the word after `arrival`, or -1.
static int next_on(uintptr_t word, long arrival) {
    int next = -1;
    for (int id = 0; id < WAITERS; id++)
        if (model[id].word == word && model[id].arrival > arrival &&
            (next < 0 || model[id].arrival < model[next].arrival))
            next = id;
    return next;
}

static void model_arrive(int id, uintptr_t word) {
    static long arrivals;
    model[id].word = word;
    model[id].arrival = ++arrivals;
}

static long model_wake(uintptr_t word, long limit, uint32_t bits) {
    long woken = 0;
    for (int id = next_on(word, 0); id >= 0 && woken < limit; id = next_on(word, model[id].arrival)) {
        if (waiters[id].pi)
            return -EINVAL;
        if (waiters[id].bits & bits) {
            model[id].word = 0;
            model[id].wakes++;
            woken++;
        }
    }
    return woken;
}

static void take_step(struct dice *dice, int word_count) {
    int id = roll(dice, WAITERS);
    uintptr_t word = words[roll(dice, word_count)], other = words[roll(dice, word_count)];
    uint32_t bits = 1 + (uint32_t)roll(dice, 7);
    long limit = 1 << roll(dice, 4);
    if (!model[id].word) {
        EXPECT(!waiters[id].woken || !futex_withdraw(&waiters[id]));
        enqueue(id, word, bits, roll(dice, 50) == 0);
        model_arrive(id, word);
    } else if (roll(dice, 3) == 0) {
        EXPECT(futex_withdraw(&waiters[id]));
        model[id].word = 0;
    } else if (roll(dice, 2)) {
        EXPECT_EQ(wake(word, limit, bits), model_wake(word, limit, bits));
    } else {
        requeue_first(word, other);
        if ((id = next_on(word, 0)) >= 0)
            model_arrive(id, other);
    }
}

static bool release(struct futex_waiter *first, void *unused) {
    (void)unused;
    int id = (int)(first - waiters);
    EXPECT_EQ(id, next_on(first->address, 0));
    model[id].word = 0;
    futex_release_locked(first);
    return true;
}

PROPERTY(waiters_are_served_in_order, 12) {
    int word_count = WORDS >> roll(dice, 4);
    choose_words(dice);
    for (int step = 0; step < STEPS; step++) {
        take_step(dice, word_count);
        uintptr_t word = words[step % word_count];
        int first = next_on(word, 0);
        EXPECT(futex_first_locked(word) == (first < 0 ? NULL : &waiters[first]));
        for (int id = 0; id < WAITERS; id++)
            EXPECT_EQ(load_relaxed(&wakes[id]), model[id].wakes);
    }
    futex_visit_all(release, NULL);
    for (int id = 0; id < WAITERS; id++)
        EXPECT_EQ(model[id].word, 0);
    for (int i = 0; i < word_count; i++)
        EXPECT(!futex_first_locked(words[i]));
}

// ---- Withdrawal against other threads' wakes and requeues ----

enum { RACED_WORDS = 4, RACED_WAITERS = 8, WAKERS = 2 };
static _Atomic long reported; // woken, by the wakers' count
static _Atomic bool finished;

static void *wake_and_requeue(void *dice) {
    while (!finished) {
        requeue_first(words[roll(dice, RACED_WORDS)], words[roll(dice, RACED_WORDS)]);
        if (roll(dice, 4) == 0)
            reported += wake(words[roll(dice, RACED_WORDS)], 1, 1);
    }
    return NULL;
}

PROPERTY(a_waiter_is_woken_or_withdrawn_but_not_both, 4) {
    pthread_t wakers[WAKERS];
    struct dice theirs[WAKERS];
    long woken = 0;
    choose_words(dice);
    for (int i = 0; i < WAKERS; i++) {
        theirs[i].state = dice_next(dice);
        OK(pthread_create(&wakers[i], NULL, wake_and_requeue, &theirs[i]));
    }
    for (int waits = 0; waits < RACED_WAITS || !woken; waits += RACED_WAITERS) {
        for (int id = 0; id < RACED_WAITERS; id++)
            enqueue(id, words[roll(dice, RACED_WORDS)], 1, false);
        for (int id = 0; id < RACED_WAITERS; id++) {
            bool was_woken = !futex_withdraw(&waiters[id]);
            model[id].wakes += was_woken;
            woken += was_woken;
        }
    }
    finished = true;
    for (int i = 0; i < WAKERS; i++)
        OK(pthread_join(wakers[i], NULL));
    EXPECT_EQ(reported, woken);
    for (int id = 0; id < RACED_WAITERS; id++)
        EXPECT_EQ(wakes[id], model[id].wakes);
    for (int i = 0; i < RACED_WORDS; i++)
        EXPECT(!futex_first_locked(words[i]));
}
