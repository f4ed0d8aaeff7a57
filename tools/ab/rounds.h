// The schedule of a comparison: rounds of one run on each side, at each level of connections.
#pragma once

#include "tools/ab/trial.h"

struct schedule {
    struct trial_plan trial;
    long rounds;
    int level_count;
    long levels[MAX_LEVELS];
    bool control;
};

// Fills `result`, calling `save` after each finished pair. Returns the exit status.
int rounds_run(const struct schedule *schedule, struct result *result, void (*save)(const struct result *));
