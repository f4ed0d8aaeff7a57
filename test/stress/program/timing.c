// Clocks, deadlines, and the random delays that vary how threads interleave.
#include <sched.h>
#include <unistd.h>

#include "test/stress/program/program.h"

enum { US_PER_SECOND = 1000000, NS_PER_US = 1000, MAX_PAUSE_US = 150, MAX_TERMS = 8000 };

// The sum lives in a vector register and is exact, so a preemption that damages either it or errno shows.
void compute(void) {
    volatile int *error = &errno;
    int terms = choose(MAX_TERMS);
    double sum = 0;
    *error = terms;
    for (int i = 1; i <= terms; i++)
        sum += i;
    EXPECT_EQ(*error, terms);
    EXPECT_EQ(sum, terms * (terms + 1) / 2);
}

void nap(void) {
    usleep(1 + choose(MAX_PAUSE_US));
}

void dally(void) {
    enum { NAPS = 1, YIELDS = 2, COMPUTATIONS = 3, DALLY_CHOICES = 16 };
    int choice = choose(DALLY_CHOICES);
    if (choice < NAPS)
        nap();
    else if (choice < NAPS + YIELDS)
        sched_yield();
    else if (choice < NAPS + YIELDS + COMPUTATIONS)
        compute();
}

long clock_us(clockid_t clock) {
    struct timespec now;
    EXPECT_OK(clock_gettime(clock, &now));
    return now.tv_sec * US_PER_SECOND + now.tv_nsec / NS_PER_US;
}

struct timespec timespec_of(long microseconds) {
    return (struct timespec){microseconds / US_PER_SECOND, microseconds % US_PER_SECOND * NS_PER_US};
}

struct timespec soon(clockid_t clock) {
    return timespec_of(clock_us(clock) + choose(MAX_PAUSE_US));
}
