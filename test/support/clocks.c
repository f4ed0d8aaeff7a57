// Reads clocks, and lets time pass.
#include "test/support/support.h"

long now(clockid_t clock) {
    struct timespec time;
    OK(clock_gettime(clock, &time));
    return time.tv_sec * SECOND + time.tv_nsec;
}

struct timespec after(clockid_t clock, long milliseconds) {
    long time = now(clock) + milliseconds * MS;
    return (struct timespec){time / SECOND, time % SECOND};
}

void nap(long milliseconds) {
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * MS};
    while (clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left) == EINTR)
        continue;
}

void burn(long milliseconds) {
    long end = now(CLOCK_THREAD_CPUTIME_ID) + milliseconds * MS;
    while (now(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}
