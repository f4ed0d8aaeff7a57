// Writes recorded events as a timeline in the Chrome trace format.
#pragma once

#include "tools/inspect/snapshot.h"

#include <stdio.h>

struct recording {
    struct target *target;
    const struct snapshot *first, *last; // for the names of threads, and what was running at the start
    int64_t start, end;
    struct weft_event *events; // those of each M are in order
    size_t count;
    uint64_t dropped;
    char *calls[WEFT_CALLS + 1]; // the name of call n is at n + 1
};

// Keeps the earliest `limit` events (at least 1), so that every track ends at the same moment.
void timeline_cut(struct recording *recording, size_t limit);

void timeline_write(const struct recording *recording, FILE *out);
