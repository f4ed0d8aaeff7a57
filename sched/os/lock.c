// Waiting for a held lock.
#include "sched/os/lock.h"

#include "sched/os/clock.h"
#include "sched/os/sys.h"

enum {
    SPINS = 100, // a few microseconds: longer than any section, unless its thread was descheduled
    YIELDS = 8,  // then nap, as a real-time thread's yield never lets an ordinary holder run
    NAP_NS = 20000,
};

// Naps grow with the crowd that takes them. Otherwise thousands of waiters leave the holder no CPU.
static atomic_long nappers;

void backoff(unsigned *attempt) {
    if (++*attempt <= SPINS) {
        cpu_relax();
    } else if (*attempt <= SPINS + YIELDS && !load_relaxed(&nappers)) {
        sys(SYS_sched_yield);
    } else {
        struct timespec nap = time_to_spec(++nappers * NAP_NS);
        sys(SYS_nanosleep, &nap);
        nappers--;
    }
}

void backoff_after_fork(void) {
    nappers = 0;
}

APART void lock_contend(struct lock *lock) {
    unsigned attempt = 0;
    do
        backoff(&attempt);
    while (atomic_load_explicit(&lock->held, memory_order_relaxed) || !lock_try(lock));
}
