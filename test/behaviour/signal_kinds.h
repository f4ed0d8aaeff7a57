// A signal of each kind that may take its own way to a thread, and jobs with which a child sends them.
#pragma once

#include "test/support/support.h"

enum { A_REAL_TIME_SIGNAL = 40 }; // SIGRTMIN is no constant

// A runtime is likely to use SIGURG and SIGSYS itself; faults and SIGPIPE take another way than the rest.
static const int numbers[] = {SIGUSR1, SIGTERM, SIGCHLD, SIGURG,
                              SIGSYS,  SIGSEGV, SIGPIPE, A_REAL_TIME_SIGNAL};

static inline const char *number_name(int row) {
    return strsignal(numbers[row]);
}

#define EVERY_KIND .rows = COUNT(numbers), .row_name = number_name

static inline long signal_parent(long number) {
    return kill(getppid(), number);
}

static inline long queue_to_parent(long count) {
    for (int i = 0; i < count; i++)
        OK(sigqueue(getppid(), SIGRTMIN, (union sigval){.sival_int = i}));
    return 0;
}
