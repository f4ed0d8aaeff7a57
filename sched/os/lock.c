// Waiting for a held lock.
#include "sched/os/lock.h"

#include "sched/os/sys.h"

#include <time.h>

enum {
    SPINS = 100, // a few microseconds: longer than any section, unless its thread was descheduled
    YIELDS = 8,  // then nap, as a real-time thread's yield never lets an ordinary holder run
    NAP_NS = 20000,
};

void backoff(unsigned *attempt) {
    if (*attempt >= SPINS + YIELDS) {
        sys(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NS});
        return;
    }
    if (++*attempt <= SPINS)
        cpu_relax();
    else
        sys(SYS_sched_yield);
}

void lock_contend(struct lock *lock) {
    unsigned attempt = 0;
    do
        backoff(&attempt);
    while (atomic_load_explicit(&lock->held, memory_order_relaxed) || !lock_try(lock));
}
