// The registers and stack of every G at one moment.
#pragma once

#include "tools/inspect/snapshot.h"

struct stack {
    struct weft_registers regs;
    uint64_t top;         // the end of the stack, as far as can be told
    struct transfer copy; // from the stack pointer up; it may stop short of `top`
};

struct capture {
    struct snapshot *snapshot;
    struct stack *stacks; // one for each of the snapshot's Gs
    int64_t pause_ns;
    char *block, *early_block; // what the copies point into: those of this pass, and of the one before
};

// A live target is paused, briefly.
struct capture capture_take(struct target *target);
void capture_free(struct capture *capture);
