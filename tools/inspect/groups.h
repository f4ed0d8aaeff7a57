// Threads grouped by backtrace, and the ways to print them.
#pragma once

#include "tools/inspect/unwind.h"

struct member {
    const struct weft_g *g;
    const struct backtrace *backtrace;
};

// Threads with the same backtrace, state and wait reason.
struct group {
    const struct member *members; // by id
    size_t count;
};

struct report {
    struct target *target;
    struct objects *objects;
    const struct capture *capture;
    struct group *groups;
    size_t group_count;
};

void groups_print_text(const struct report *report);
void groups_print_json(const struct report *report);
void groups_print_folded(const struct report *report);
