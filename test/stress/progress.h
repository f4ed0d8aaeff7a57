// What a random program shows its watchdog, through shared memory, so that a hang can be described.
#pragma once

#include <stdbool.h>

enum { MAX_WORKERS = 8, ACTIVITY_SIZE = 64 };

struct progress {
    char activity[MAX_WORKERS][ACTIVITY_SIZE]; // each worker's current step, or empty
    bool finished;                             // tells a complete run from an early exit(0)
};
