// A G as the program's kernel would keep it: the scheduler's record, plus what the shim emulates.
#pragma once

#include "netpoll/wait.h"
#include "sched/handoff.h"
#include "sched/os/ranges.h"
#include "sched/stack.h"
#include "shim/futex_queue.h"

#include <signal.h>

// Signals that have been sent and not yet taken, oldest first.
struct signal_queue {
    struct lock lock;
    _Atomic uint64_t pending; // bit n - 1 stands for signal n, here and in every mask
    struct link *entries;
};

// Something that only another G can do, as it acts on that G's kernel thread. See request.h.
struct request {
    struct request *next;
    struct thread *caller;
    long (*serve)(struct thread *target, struct thread *caller);
    long result;
    _Atomic bool done;
};

struct thread {
    struct g g;

    // The call in progress. `wait` and `deadline` hold something only while `waiting` is set. The flags that
    // every call tests are in another word, as a wide load stalls on a narrow store.
    bool waiting;
    bool has_blocked;               // so a signal now interrupts it, where before it would have come first
    bool has_sent;                  // since it last read; see sched_note_exchange
    _Alignas(int) bool call_pinned; // it has been sent to the leader for this call
    bool visiting;                  // main is on the leader to serve requests
    int16_t restart;                // it has just ended with this restart code
    _Atomic bool exiting;
    _Atomic bool any_signal_wakes; // even a blocked one, which a signalfd may be waiting for
    int64_t deadline;
    union {
        struct futex_waiter futex;
        struct {
            struct futex_waiter *waiters;
            uint32_t count;
        } futexes;
        struct {
            struct file_wait wait;
            size_t done;
            int timed_out; // the result if it does
            bool in_kernel, timed;
        } io;
        struct {
            struct file_wait only;
            int64_t began;
            uint32_t count;
            int epoll; // its number now
        } poll;
        struct request request;
    } wait;
    struct futex_waiter condvar_waiter; // in use while its `g` is set; see condvar.h
    pthread_mutex_t *condvar_mutex;
    struct stall stall;
    struct poll_waits *poll_waits; // for polls of several descriptors; kept between calls

    _Atomic uint64_t mask;
    _Atomic uint64_t shown_mask;      // what the router goes by; see signal_set_mask
    _Atomic uint64_t awaited_signals; // in sigtimedwait
    uint64_t saved_mask;              // what a call's temporary mask replaced
    bool has_saved_mask;
    bool tied;            // kernel state names its M, which it therefore keeps for life
    bool creating;        // it is inside pthread_create
    _Atomic bool owns_pi; // others may be waiting on a priority-inheritance futex that it holds

    unsigned locks;              // taken through weft.h
    bool ended_domain;           // it has just emptied one, whose threads must go first
    struct signal_queue signals; // its lock also guards `requests` and `exiting`
    stack_t alternate_stack;
    struct request *requests;

    uint64_t collided_at; // see lock_contended
    uint32_t pause;
    uintptr_t clear_tid, robust_list;
    struct stack_claim stack;
};

// An M as the shim keeps it.
struct machine {
    struct m m;
    uint64_t real_mask;
    uintptr_t robust_list; // registered with the kernel
    struct range mapping;  // mapping_is_shared's last answer, which spares most calls a lock
    uint64_t mapping_changes;

    // Filled by the signal handler, and emptied by signal_serve_inbox.
    _Atomic uint64_t inbox_pending;
    bool has_fault;
    struct fault {
        siginfo_t info;
        uint64_t error, trap, address;
    } fault;
    siginfo_t inbox[64];
};

static inline struct thread *thread_of(struct g *g) {
    return (struct thread *)g;
}

static inline struct machine *machine_self(void) {
    return (struct machine *)m_self();
}

// The thread that the program means by `id`: its own for 0, or one that has shown it a real id. NULL if the
// id names no thread of this process.
struct thread *thread_find(struct thread *self, long id);

// A kernel thread whose scheduling and credentials are the thread's own; 0 for the caller's.
int thread_real_id(struct thread *self, struct thread *thread);

// Where glibc keeps a thread's id, from its FS base. Known from the first clone.
extern _Atomic long thread_id_offset;
