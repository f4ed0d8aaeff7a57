// Reading clocks.
#include "sched/os/clock.h"

#include "sched/os/sys.h"

static int clock_by_call(clockid_t clock, struct timespec *now) {
    return (int)sys(SYS_clock_gettime, clock, now);
}

int (*clock_vdso)(clockid_t, struct timespec *) = clock_by_call;

APART int64_t clock_read(clockid_t clock) {
    struct timespec now = {0};
    clock_vdso(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t clock_thread_cpu(int tid) {
    enum { PER_THREAD_SCHED = 6 }; // the low bits of the kernel's CPU clock ids
    struct timespec used = {0};
    clock_by_call((clockid_t)(~(unsigned)tid << 3 | PER_THREAD_SCHED), &used);
    return time_from_spec(used);
}
