// Timers expire once, in order and never early, unless they are cancelled.
#include "sched/os/clock.h"
#include "sched/timer.h"
#include "test/unit/property.h"

#include <pthread.h>

enum { TIMERS = 256, STEPS = 20000, RACED_STEPS = 200000, TIMEOUT = 1000 };

static struct timer timers[TIMERS];
static struct timers heaps[2];
static int64_t due[TIMERS]; // NEVER unless armed

static int64_t earliest(void) {
    int64_t first = NEVER;
    for (int i = 0; i < TIMERS; i++)
        first = time_min(first, due[i]);
    return first;
}

static void expire(int64_t now) {
    for (struct timer *timer; (timer = timers_take_due(heaps, now));) {
        EXPECT_EQ(due[timer - timers], earliest());
        EXPECT_LE(due[timer - timers], now);
        EXPECT(!timer->armed_in);
        due[timer - timers] = NEVER;
    }
    EXPECT_GE(earliest(), now + 1);
}

PROPERTY(timers_expire_in_order, 20) {
    int64_t now = 0;
    int steady = roll(dice, 5); // in four, arm the same timeout as a server does, which builds the chain
    timers_init(heaps);
    for (int i = 0; i < TIMERS; i++)
        due[i] = NEVER;
    for (int step = 0; step < STEPS; step++) {
        int i = roll(dice, TIMERS);
        timer_cancel(&timers[i]);
        due[i] = NEVER;
        if (roll(dice, 4)) {
            due[i] = now + (roll(dice, 4) < steady ? TIMEOUT : roll(dice, 2 * TIMEOUT) - 10);
            timer_arm(heaps, &timers[i], due[i]);
        }
        if (roll(dice, 8) == 0)
            expire(now += roll(dice, 1 << roll(dice, 9)));
        EXPECT_EQ(heaps->next, earliest());
    }
    expire(NEVER - 1);
}

TEST(a_long_chain_expires_in_order, .threadless = true) {
    static struct timer chain[500000]; // too long for recursion, or for quadratic time
    timers_init(heaps);
    for (size_t i = 0; i < COUNT(chain); i++)
        timer_arm(heaps, &chain[i], (int64_t)i);
    for (size_t i = 0; i < COUNT(chain); i++)
        EXPECT(timers_take_due(heaps, NEVER - 1) == &chain[i]);
    EXPECT_EQ(heaps->next, NEVER);
}

// Odd timers are never due, and so must survive whatever happens around them.
enum { RACED_TIMERS = 16 };
static _Atomic long expired;
static _Atomic bool finished;

static void *expire_even_timers(void *unused) {
    for (unsigned turn = 0; !finished; turn++) {
        struct timer *timer = timers_take_due(&heaps[turn % 2], TIMEOUT - 1);
        EXPECT(!timer || (timer - timers) % 2 == 0);
        expired += timer != NULL;
    }
    return unused;
}

// As when a G wakes, and parks again on another P, while the monitor runs the timers.
PROPERTY(cancelling_races_with_expiry, 4) {
    pthread_t monitor;
    timers_init(&heaps[0]);
    timers_init(&heaps[1]);
    OK(pthread_create(&monitor, NULL, expire_even_timers, NULL));
    for (int step = 0; step < RACED_STEPS || !expired; step++) {
        int i = step % RACED_TIMERS;
        EXPECT(i % 2 == 0 || step < RACED_TIMERS || timers[i].armed_in);
        timer_cancel(&timers[i]);
        EXPECT(!timers[i].armed_in);
        timer_arm(&heaps[roll(dice, 2)], &timers[i], i % 2 * TIMEOUT + roll(dice, TIMEOUT));
    }
    finished = true;
    OK(pthread_join(monitor, NULL));
    int survivors = 0;
    for (size_t heap = 0; heap < COUNT(heaps); heap++)
        for (struct timer *timer; (timer = timers_take_due(&heaps[heap], NEVER - 1));)
            survivors += (timer - timers) % 2;
    EXPECT_EQ(survivors, RACED_TIMERS / 2);
}
