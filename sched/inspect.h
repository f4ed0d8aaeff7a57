// What tools may read of a live process or a core, and how it adds up. They share nothing else with the
// runtime but the settings parser (sched/settings.h), so that run, ab, probe and doctor judge a setting as it
// does.
//
// The exported `weft_root` leads to every record. Records are reused but never unmapped, so a pointer is
// always safe to follow, although what it leads to may be changing. Each record here is the head of a
// larger, private one. A change to a record's layout, or to the meaning of a value in one, raises
// WEFT_LAYOUT. Times are CLOCK_MONOTONIC nanoseconds.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define WEFT_MAGIC 0x746f6f7274666577 // "weftroot"
enum { WEFT_LAYOUT = 1 };

struct g;
struct m;
struct p;
struct domain;

// In the order of the kernel's signal frame.
struct weft_registers {
    uint64_t r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, flags;
};

enum weft_g_state { WEFT_G_DEAD, WEFT_G_RUNNABLE, WEFT_G_RUNNING, WEFT_G_IN_KERNEL, WEFT_G_PARKED };
enum { WEFT_G_STATES = WEFT_G_PARKED + 1 };

// X(constant, name). What `awaited` holds is on the right.
#define WEFT_WAIT_REASONS(X)                                                                                 \
    X(NONE, "")                                                                                              \
    X(FUTEX, "futex")     /* the word's address */                                                           \
    X(CONDVAR, "condvar") /* its address */                                                                  \
    X(SLEEP, "sleep")                                                                                        \
    X(SIGNAL, "signal")                                                                                      \
    X(READ, "read") /* the descriptor, here and in the next four */                                          \
    X(WRITE, "write")                                                                                        \
    X(ACCEPT, "accept")                                                                                      \
    X(CONNECT, "connect")                                                                                    \
    X(POLL, "poll")                   /* the first of the set */                                             \
    X(THREAD, "thread")               /* the id of the thread whose kernel state it is changing */           \
    X(KERNEL_THREAD, "kernel-thread") /* none is to be had for its blocking call */

enum weft_wait_reason {
#define X(constant, name) WEFT_WAIT_##constant,
    WEFT_WAIT_REASONS(X)
#undef X
        WEFT_WAIT_COUNT
};

// X(constant, name): why a domain exists, or why a G has an M to itself.
#define WEFT_CAUSES(X)                                                                                       \
    X(NONE, "")                                                                                              \
    X(START, "start")                                                                                        \
    X(CREDENTIALS, "credentials")                                                                            \
    X(NAMESPACES, "namespaces")                                                                              \
    X(SANDBOX, "sandbox")                                                                                    \
    X(AFFINITY, "affinity")                                                                                  \
    X(PRIORITY, "priority")                                                                                  \
    X(THREAD_STATE, "thread-state")                                                                          \
    X(IDENTITY, "identity")                                                                                  \
    X(CHILDREN, "children")                                                                                  \
    X(SHARED_LOCK, "shared-lock")                                                                            \
    X(REQUESTED, "requested")                                                                                \
    X(RESOURCES, "resources")

enum weft_cause {
#define X(constant, name) WEFT_CAUSE_##constant,
    WEFT_CAUSES(X)
#undef X
        WEFT_CAUSE_COUNT
};

struct weft_g {
    // The program's registers, unless the G is on an M whose `in_runtime` is 0: then they are that kernel
    // thread's. `rip` may be a return address, and registers that a function call clobbers may be stale.
    struct weft_registers regs;
    uint64_t tls;           // the FS base, which is also the pthread_t
    struct m *_Atomic m;    // the M it is on, or NULL
    uint64_t awaited;       // see WEFT_WAIT_REASONS
    int64_t since;          // when it parked or entered the kernel, to a few milliseconds
    _Atomic int32_t id;     // what gettid gives it
    _Atomic uint8_t state;  // enum weft_g_state
    uint8_t reason;         // enum weft_wait_reason, while parked
    int16_t call;           // the system call it is parked or blocked in
    _Atomic int64_t cpu_ns; // sampled
    char name[16];          // any bytes, ending in NUL
};

// X(constant, name). Each M counts for itself; the total is the sum over every M record, dead ones too.
#define WEFT_COUNTERS(X)                                                                                     \
    X(CREATED, "created")                                                                                    \
    X(EXITED, "exited")                                                                                      \
    X(SWITCHES, "switches")                                                                                  \
    X(STEALS, "steals")                                                                                      \
    X(GLOBAL_TURNS, "global_turns")                                                                          \
    X(PREEMPTIONS, "preemptions")                                                                            \
    X(HANDOFFS, "handoffs")                                                                                  \
    X(WAKEUPS, "wakeups") /* kernel wakes of another M */                                                    \
    X(POLLS, "polls")                                                                                        \
    X(TRAPS, "traps")                                                                                        \
    X(DELAY_SAMPLES, "delay_samples") /* sampled waits from runnable to running, and their sum */            \
    X(DELAY_NS, "delay_ns")

enum weft_counter {
#define X(constant, name) WEFT_COUNT_##constant,
    WEFT_COUNTERS(X)
#undef X
        WEFT_COUNTER_COUNT
};

enum weft_m_role {
    WEFT_M_DEAD,
    WEFT_M_WORKING, // runs or seeks Gs, or waits in epoll, for its P
    WEFT_M_BLOCKED, // in a call for its G, with its P handed off
    WEFT_M_OWNED,   // kept for one G; see `cause`
    WEFT_M_SPARE,
    WEFT_M_MONITOR,
    WEFT_M_LEADER, // the process's first thread, routing signals while main runs elsewhere
};
enum { WEFT_M_ROLES = WEFT_M_LEADER + 1 };

enum weft_event_kind {
    WEFT_EVENT_RUN,     // `g` starts running
    WEFT_EVENT_PARK,    // `g` stops; `detail` is an enum weft_wait_reason
    WEFT_EVENT_PREEMPT, // `g` stops, still runnable
    WEFT_EVENT_YIELD,   // likewise
    WEFT_EVENT_EXIT,    // `g` ends
    WEFT_EVENT_HANDOFF, // `g` loses P `p` to a call, numbered `detail` (or -1), that blocks
    WEFT_EVENT_WAKE,    // `g` becomes runnable; `detail` is its waker's id, or 0 for a timer or the poller
};

struct weft_event {
    int64_t time;
    int32_t g, detail;
    uint16_t kind;   // enum weft_event_kind
    int16_t p;       // the P's id, or -1
    uint32_t domain; // its domain's id
};

enum { WEFT_TRACE_EVENTS = 1 << 16 };

// Event i is at i % WEFT_TRACE_EVENTS, and is complete once `written` exceeds i.
struct weft_trace_ring {
    _Atomic uint64_t written;
    struct weft_event events[WEFT_TRACE_EVENTS];
};

struct weft_m {
    void *entry; // private
    struct g *_Atomic g;
    struct p *p;
    struct domain *_Atomic domain;
    struct m *next;                       // in the list of all Ms
    struct weft_trace_ring *_Atomic ring; // NULL until this M has traced an event
    _Atomic int32_t tid;
    _Atomic uint8_t in_runtime;
    _Atomic uint8_t role; // enum weft_m_role
    uint8_t cause;        // enum weft_cause
    uint64_t counters[WEFT_COUNTER_COUNT];
};

enum weft_p_state { WEFT_P_FREE, WEFT_P_RUNNING, WEFT_P_POLLING };

struct weft_p {
    _Atomic uint32_t head, tail; // its queue holds tail - head Gs, and `runnext`
    struct g *_Atomic runnext;   // its low bit is a flag
    struct m *_Atomic m;
    _Atomic uint32_t state; // enum weft_p_state
    int32_t id;
    _Atomic int64_t busy_ns; // sampled
};

enum { WEFT_MAX_PROCS = 1024 }; // bounds `gomaxprocs` and each `p_count`

struct weft_domain {
    struct domain *next; // in the list of all domains
    struct p *ps;        // `p_count` records, `p_size` apart
    _Atomic uint32_t p_count;
    _Atomic uint32_t g_count; // 0: the record is not in use
    _Atomic uint32_t queued;  // Gs in the global queue
    uint32_t id;
    uint8_t cause; // enum weft_cause
};

enum weft_status { WEFT_NO_THREADS_YET, WEFT_ACTIVE, WEFT_STOOD_DOWN, WEFT_OFF };
enum { WEFT_CALLS = 512, WEFT_CALL_NAME_SIZE = 24, WEFT_TRAP_SITES = 64, WEFT_CHUNK_GS = 256 };

struct weft_root {
    uint64_t magic;
    uint32_t layout;
    _Atomic uint32_t status; // enum weft_status
    char why[128];           // it stood down or is off

    // The one field that tools write. Ms record events until this time, so a killed tool leaves nothing on.
    _Atomic int64_t trace_until;

    uint32_t gomaxprocs, g_size, p_size;
    _Atomic uint32_t g_count; // G i is at g_chunks[i / WEFT_CHUNK_GS] + i % WEFT_CHUNK_GS * g_size
    struct g **g_chunks;
    struct g *main_g; // not in the chunks
    struct m *_Atomic ms;
    struct domain *_Atomic domains;

    _Atomic uint64_t stacks_in_use, stacks_cached, stack_bytes_reserved; // in slabs
    uint64_t sites_patched, sites_skipped;

    struct {
        _Atomic uint64_t pc, count;
    } traps[WEFT_TRAP_SITES]; // the first sites to trap
    _Atomic uint64_t handoffs[WEFT_CALLS];

    // The call table: row n starts with its name, char[WEFT_CALL_NAME_SIZE], which is empty if unknown.
    uint64_t calls, call_size;
};

// Sums over the records, so that weft.h and `weft stat` count alike. Each function takes a live record or a
// copy of one, whose enums must be in range.
struct tally {
    uint64_t threads, states[WEFT_G_STATES], reasons[WEFT_WAIT_COUNT];
    uint64_t kernel_threads, roles[WEFT_M_ROLES], owned[WEFT_CAUSE_COUNT];
    uint64_t domains, domain_causes[WEFT_CAUSE_COUNT];
    uint64_t queued_local, queued_global;
    uint64_t counters[WEFT_COUNTER_COUNT];
};

static inline void tally_g(struct tally *tally, const struct weft_g *g) {
    uint8_t state = atomic_load_explicit(&g->state, memory_order_relaxed);
    tally->threads += state != WEFT_G_DEAD;
    tally->states[state]++;
    tally->reasons[g->reason] += state == WEFT_G_PARKED;
}

static inline void tally_m(struct tally *tally, const struct weft_m *m) {
    uint8_t role = atomic_load_explicit(&m->role, memory_order_relaxed);
    tally->kernel_threads += role != WEFT_M_DEAD;
    tally->roles[role]++;
    tally->owned[m->cause] += role == WEFT_M_OWNED;
    for (int i = 0; i < WEFT_COUNTER_COUNT; i++)
        tally->counters[i] += m->counters[i];
}

// For a domain that is in use.
static inline void tally_domain(struct tally *tally, const struct weft_domain *domain) {
    tally->domains++;
    tally->domain_causes[domain->cause]++;
    tally->queued_global += atomic_load_explicit(&domain->queued, memory_order_relaxed);
}

// The two ends are read at different moments, so the head may seem to have passed the tail.
static inline uint32_t tally_queue_length(const struct weft_p *p) {
    uint32_t tail = atomic_load_explicit(&p->tail, memory_order_acquire);
    int32_t length = (int32_t)(tail - atomic_load_explicit(&p->head, memory_order_relaxed));
    return (length > 0 ? length : 0) + (atomic_load_explicit(&p->runnext, memory_order_relaxed) != 0);
}

static inline void tally_p(struct tally *tally, const struct weft_p *p) {
    tally->queued_local += tally_queue_length(p);
}
