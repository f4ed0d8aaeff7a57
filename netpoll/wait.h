// Waiting for a descriptor.
//
// A caller reads the record's version, tries its call, and then awaits. If an event came in between, the
// version has moved and it tries again; otherwise the next event wakes it. Registration is edge-triggered
// and made once. An event wakes every poller but only one reader and one writer, each of which wakes the
// next when its call ends.
#pragma once

#include "netpoll/file.h"

enum { POLLING = 2 }; // after enum direction, in a record's `waiters`

struct file_wait {
    struct link link;
    struct g *g;
    struct file *file;     // held, or NULL
    int64_t arrived_after; // `arrived` held at some later time
    uint16_t events;
    uint16_t arrived; // what the kernel has reported to a poller
    uint8_t queue;    // enum direction, or POLLING
    bool in_gate;
};

enum await { AWAIT_LISTED, AWAIT_AGAIN, AWAIT_GONE, AWAIT_UNPOLLABLE };

// Holds the file, so that it outlives its number. Fails if it has been closed since `version` was read.
// With `announce`, the caller is about to use its number; see HAZARD_CALL.
bool file_hold(struct file_wait *wait, struct file *file, uint64_t version, bool announce);

// Holds the file and lists the G as waiting.
enum await file_await(struct file_wait *wait, struct file *file, uint64_t version);

// Stops waiting but keeps the hold. Returns the file's number, announced as HAZARD_CALL, or -1.
int file_resume(struct file_wait *wait);

// Admits one holder for each direction, until it awaits or releases.
bool file_enter_gate(struct file_wait *wait);

void file_release(struct file_wait *wait);

// Records that none of `events` held at `version`, and so will not until the next event.
static inline void file_mark_quiet(struct file *file, uint64_t version, uint32_t events) {
    store_relaxed(&file->quiet, version << 32 | events);
}

static inline bool file_is_quiet(const struct file *file, uint64_t version, uint32_t events) {
    uint64_t quiet = load_relaxed(&file->quiet);
    return quiet >> 32 == (uint32_t)version && events && (events & ~quiet) == 0;
}

// For a holder that is to watch the file itself. Fails if there is another. The next wait registers it again.
bool file_leave_epoll(struct file *file);

// Drops the registration too, so that the next wait hears again of any trouble that still holds.
void file_forget_troubles(struct file *file);

// Takes no lock.
static inline void file_prefetch_waiter(const struct file *file) {
    const struct link *reader = __atomic_load_n(&file->waiters[READING], __ATOMIC_RELAXED);
    __builtin_prefetch(reader ? reader : __atomic_load_n(&file->waiters[POLLING], __ATOMIC_RELAXED), 1);
    __builtin_prefetch(&__atomic_load_n(&file->last_waiter, __ATOMIC_RELAXED)->park, 1);
    __builtin_prefetch(&__atomic_load_n(&file->last_waiter, __ATOMIC_RELAXED)->pub.state, 1);
}

void file_notify(struct file *file, uint16_t generation, uint32_t events, int64_t after);
void file_wake_all_locked(struct file *file);
