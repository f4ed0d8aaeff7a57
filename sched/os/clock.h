// Time as nanoseconds, read through the vDSO.
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX
#define COARSE_CLOCK_LAG (20 * MILLISECOND) // two of the slowest kernel's ticks

extern int (*clock_vdso)(clockid_t, struct timespec *); // set at activation, where there is a vDSO

int64_t clock_read(clockid_t clock);

// The CPU time of one of this process's kernel threads, or 0 if it has gone.
int64_t clock_thread_cpu(int tid);

static inline int64_t clock_now(void) {
    return clock_read(CLOCK_MONOTONIC);
}

static inline int64_t time_add(int64_t a, int64_t b) {
    int64_t sum = 0;
    return __builtin_add_overflow(a, b, &sum) ? NEVER : sum;
}

static inline int64_t time_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t time_from_spec(struct timespec spec) {
    return spec.tv_sec >= NEVER / SECOND ? NEVER : spec.tv_sec * SECOND + spec.tv_nsec;
}

static inline struct timespec time_to_spec(int64_t time) {
    return time <= 0 ? (struct timespec){0} : (struct timespec){time / SECOND, time % SECOND};
}
