// What Weft knows of each descriptor, and who waits on it.
//
// A record belongs to an open file, not to a number. When the program closes a number that a call still
// waits on, the file moves to a hidden number and the record goes with it (test/model/close.pml). Weft's own
// descriptors are hidden records too. Records are reused but never freed.
#pragma once

#include "sched/sched.h"

enum file_kind {
    FILE_UNKNOWN, // not looked at yet
    FILE_REGULAR, // or /dev/null: calls run in the kernel, and are never interrupted
    FILE_PLAIN,   // calls run in the kernel
    FILE_TERMINAL,
    FILE_SOCKET,
    FILE_PIPE,
    FILE_EVENTS, // eventfd, timerfd, inotify
    FILE_SIGNALS,
    FILE_EPOLL,
    FILE_THREAD_NAME, // stands in for /proc/self/task/ID/comm
    FILE_CLOSING,
};

enum direction { READING, WRITING };

struct file {
    struct lock lock;
    _Atomic int fd; // -1 if the file was closed and could not be kept
    // The high half changes when the number stops meaning this file, and the low half at each event.
    _Atomic uint64_t version;
    _Atomic uint64_t quiet; // the version's low half, over the poll events known to be absent then
    _Atomic uint8_t kind;   // enum file_kind
    _Atomic bool hidden;
    bool gate[2];              // by direction: a G is in a call that could block though the file is ready
    uint32_t users;            // calls that have waited on it and not finished
    struct link *waiters[3];   // by direction, woken one at a time; then pollers, woken together
    struct g *last_waiter;     // only a hint, for prefetching
    struct poller *poller;     // that it is registered with
    uint32_t interest;         // and for what
    _Atomic uint32_t troubles; // every hang-up, error and urgent-data event seen

    // The rest is the caller's. It is zeroed with `kind`.
    struct file_notes {
        _Atomic uint32_t sole_since; // see shim/descriptor.h
        _Atomic uint8_t known;       // a bit for each `timeout` that has been read
        _Atomic uint8_t error;       // see descriptor_keep_error
        _Atomic uint8_t flow;        // see shim/stream.h
        bool nonblocking, stream, tcp, plain_tcp, no_nowait, overridden;
        int64_t timeout[2];
        int thread_id;
    } notes;
    struct file *next_free;
};

// Higher numbers get no record, and their calls run in the kernel.
enum { FILE_LIMIT = 1 << 24, FILE_CHUNK = 1 << 12 };
extern struct file *_Atomic *_Atomic file_chunks[FILE_LIMIT / FILE_CHUNK];

static inline struct file *file_peek(long fd) {
    struct file *_Atomic *chunk =
        (unsigned)fd < FILE_LIMIT ? load_acquire(&file_chunks[(unsigned)fd / FILE_CHUNK]) : NULL;
    return chunk ? load_acquire(&chunk[(unsigned)fd % FILE_CHUNK]) : NULL;
}

// A record that looks hidden may be on its way to or from this number, so that is checked under its lock.
bool file_is_surely_hidden(int fd);

static inline bool file_is_hidden(long fd) {
    const struct file *file = file_peek(fd);
    return file && unlikely(load_relaxed(&file->hidden)) && file_is_surely_hidden((int)fd);
}

static inline bool file_is_same(const struct file *file, uint64_t version) {
    return (load_acquire(&file->version) ^ version) >> 32 == 0;
}

// Creates the record if need be. NULL without memory.
struct file *file_get(int fd);
// The first record at or above `*fd`, which it updates; NULL if there is none.
struct file *file_next(long *fd);

// The kernel has just given out this number: resets its record, and returns it locked (or NULL).
struct file *file_opened_lock(int fd);

// These bracket a call that closes or replaces a number. Pass what the first returns to the second.
// `sole` says that no other descriptor shares the file.
uint64_t file_closing(int fd, bool sole);
void file_closed(int fd, uint64_t token);

// Forgets every record, in a child of fork.
void file_table_reset(bool close_hidden);

// ---- Hidden descriptors ----

// Takes over `fd` (which may be an error) and moves it out of the program's way. NULL on failure.
struct file *hidden_adopt(long fd);
void hidden_close(struct file *file);
// The program wants this hidden number: moves ours elsewhere. Fails if there is no other.
bool hidden_vacate(int fd);
// Lets the caller, the process's only thread, open descriptors above the program's limit until it narrows.
void hidden_widen(void);
void hidden_narrow(void);
// Held while RLIMIT_NOFILE may not be the program's: take it to read or set that, and across fork.
extern struct lock file_limit_lock;

// A number may change under its user. So an M announces the one that it is about to use, and whoever moves
// the file waits for, and if need be interrupts, every M that has announced the old one.
enum hazard { HAZARD_CALL, HAZARD_OWN };

static inline int hidden_use(const struct file *file) {
    struct m *m = m_self();
    int fd = 0;
    do
        m->hazards[HAZARD_OWN] = fd = file->fd;
    while (unlikely(fd != file->fd));
    return fd;
}

static inline void hazard_clear(enum hazard hazard) {
    store_release(&m_self()->hazards[hazard], -1);
}
