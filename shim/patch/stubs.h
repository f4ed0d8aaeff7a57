// Carries out a plan: builds a segment's stubs and diverts its code to them.
#pragma once

#include "sched/os/sys.h"
#include "shim/patch/plan.h"

static inline uintptr_t patch_page_down(uintptr_t address) {
    return address & -(uintptr_t)PAGE_BYTES;
}

// Where an instruction of a stub came from. Both are distances from the start of the mapping.
struct origin {
    uint32_t stub;
    int32_t original;
};

// One read-only mapping: this header, the origins in ascending order, and the code.
struct stubs {
    uint32_t size;
    uint32_t origin_count;
    struct origin origins[];
};

// Maps and writes the stubs of a plan that has copies. Returns 0, or -ENOMEM if there is no room within reach
// of the code, or the error with which they were refused execution.
int stubs_build(const struct plan *plan, const struct stubs **built);
void stubs_free(const struct stubs *stubs);

// Writes the jumps into the plan's code, which must be writable.
void stubs_divert(const struct stubs *stubs, const struct plan *plan);

// `pc` must be in the mapping.
uintptr_t stubs_original_pc(const struct stubs *stubs, uintptr_t pc);
