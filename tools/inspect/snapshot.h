// Checked copies of the runtime's records. Every enum in a snapshot is in range and every string ends.
// Pointers are the target's. Unless the target is stopped, the records are of slightly different moments.
#pragma once

#include "sched/inspect.h"
#include "tools/inspect/target.h"

struct g_copy {
    uint64_t address;
    struct weft_g g;
};

struct m_copy {
    uint64_t address;
    struct weft_m m;
};

struct p_copy {
    uint64_t address;
    uint32_t domain;
    struct weft_p p;
};

struct snapshot {
    struct weft_root root;
    int64_t now;       // in a core, the latest time that any G recorded
    struct g_copy *gs; // the living, by id
    struct m_copy *ms; // dead ones too, by address
    struct p_copy *ps; // of the domains in use, by domain and id
    size_t g_count, m_count, p_count;
    size_t blank_count; // records of Gs that have never been written, or that a core has lost
    struct tally tally;
};

enum snapshot_depth { SNAPSHOT_WITHOUT_GS, SNAPSHOT_WHOLE };

// Exits with a message if the records are damaged or the process has gone. Unless Weft is active, only the
// root is filled.
struct snapshot *snapshot_take(struct target *target, enum snapshot_depth depth);
void snapshot_free(struct snapshot *snapshot);

// The two halves of snapshot_take, for a caller that outlives a failure and must free what was read.
struct snapshot *snapshot_new(void);
void snapshot_fill(struct snapshot *snapshot, struct target *target, enum snapshot_depth depth);

// Exits with the reason unless Weft is running the target's threads.
void snapshot_require_active(struct target *target);

// These give NULL if there is no such record.
const struct g_copy *snapshot_find_g(const struct snapshot *snapshot, int32_t id);
const struct m_copy *snapshot_find_m(const struct snapshot *snapshot, const struct m *address);
