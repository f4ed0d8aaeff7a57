// Turns a captured stack into a list of calls.
#pragma once

#include "tools/inspect/capture.h"
#include "tools/inspect/objects.h"

// Innermost first. Each pc after the first lies within its call instruction, unless a signal came between.
struct backtrace {
    uint64_t *pcs;
    size_t count;
    bool complete; // it reaches the start of the thread
};

struct unwinder;

struct unwinder *unwinder_new(struct target *target, struct objects *objects);
void unwinder_free(struct unwinder *unwinder);

// Equal backtraces are the same pointer, which lasts as long as the unwinder.
const struct backtrace *unwinder_walk(struct unwinder *unwinder, const struct stack *stack);
