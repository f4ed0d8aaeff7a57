// The scheduler.
//
// A G is one of the program's threads, an M a kernel thread, a P the right to run a G. A domain is a set of
// Gs that share per-thread kernel state, with the Ps and Ms that serve them.
//
// The runtime runs on its M's stack, from the top at each entry, and keeps nothing there. A parked call is
// the G's registers plus a wait record, and is simply tried again when the G next runs. So a needless
// wake-up is always harmless, and every way of interrupting a G is "leave word, then wake it".
//
// An idle P keeps its M, which sleeps in epoll until the P's next timer. The kernel thus wakes one M for
// each burst of readiness with no help from us. For other work there is Go's protocol: whoever queues a G
// then wakes an idle P unless an M is already spinning (seeking work), and an M that stops spinning looks
// at every queue once more after announcing it. One of the two sees the other (test/model/wakeup.pml).
//
// Rejected: Go's single poller, which costs a second kernel wake for each request at low load; and a stack
// per parked call, which costs a page per thread.
//
// Lock order: any lock of a higher layer, of which guards (park.c) come last, then domains_lock, a domain's
// lock, then one of the leaves: timers, an M's kick_lock, the M list, the G table. The allocator's comes
// last.
#pragma once

#include "sched/context.h"
#include "sched/inspect.h"
#include "sched/os/clock.h"
#include "sched/os/lock.h"
#include "sched/os/sys.h"
#include "sched/os/text.h"
#include "sched/ring.h"
#include "sched/settings.h"
#include "sched/timer.h"

// Reasons for a G to stop on its way back to the program.
enum attention {
    ATTEND_SIGNAL = 1,  // one may be deliverable
    ATTEND_PLACE = 2,   // it may be on the wrong M, or lack a P
    ATTEND_REQUEST = 4, // another G has asked it to do something
};

enum { PROMPT_STREAK = 2 }; // a G that has been prompt so many times in a row is relied on; see ready.c

// Call numbers from here up are Weft's own, made from ordinary functions.
enum { CALL_FIRST_FUNCTION = 0x4000, CALL_MOST_FUNCTIONS = 64 };

struct g {
    struct weft_g pub;
    _Atomic unsigned attention;
    _Atomic unsigned park; // see park.c, for this and the next
    _Atomic uintptr_t guard;
    struct domain *domain;
    struct g *next;   // in a global queue or a free list
    int64_t deadline; // of the call it is parked in, on the clock that `realtime` selects
    int64_t ready_at; // when it was queued, if that is being sampled
    _Atomic bool realtime;
    bool in_call;              // its registers hold a system call that has not finished
    _Atomic bool hog;          // it has used a whole slice since it last parked
    _Atomic int8_t promptness; // see sched_ready
    uint8_t extent;            // enum vector_extent: what `vector` holds
    uint8_t bound_for;         // enum weft_cause
    _Atomic unsigned pins;     // while not 0 it stays on its M. Only the G itself changes this.
    _Atomic unsigned bonds;    // while not 0 it has an M to itself
    struct timer timer;
    struct vector_state vector;
};

enum { M_HAZARDS = 2 };

struct m {
    struct weft_m pub;
    struct m *self;
    uintptr_t stack_top;
    uintptr_t resume_pc;
    _Atomic unsigned interrupted; // a real signal has arrived since this was cleared
    bool child_used_futex;        // in the record of a child that is not an M
    _Atomic bool visited;         // its G is in context_visit
    bool leader;                  // the process's first thread, which runs no G but main
    bool owned;                   // its G has it alone, needs no P, and blocks in the kernel
    bool spinning;
    bool expects_more; // it has taken a G from one that went on running, and that may be making others
    bool short_slice;  // see m_set_kernel_slice
    uint64_t tls;      // the FS base and controls now in the processor,
    struct vector_controls controls; // the latter only between Gs
    uint64_t random;
    struct g *free_gs;
    unsigned free_g_count;
    _Atomic int hazards[M_HAZARDS]; // descriptor numbers that it is about to use; see netpoll/file.h
    _Atomic uint64_t call_state;    // see handoff.c
    _Atomic int64_t cpu_charged;    // how much of its CPU time Gs have been given

    _Alignas(CACHE_LINE) struct lock kick_lock;
    _Atomic bool kicked;     // Weft's SIGURG is on its way
    _Atomic bool evicted;    // the monitor cut its call short, having no other M
    _Atomic unsigned note;   // a spare M sleeps on this
    _Atomic unsigned alive;  // the kernel clears this when the thread has left its stack
    struct g *_Atomic guest; // a G sent to this very M
    struct link link;        // among its domain's spares, or the dead
    bool swept;              // dead, and its stacks have been given back
    int last_tid;            // of the latest thread to leave this record, and when
    int64_t left_at;
};

enum { RUNQ_SIZE = 256 };

struct p {
    _Alignas(CACHE_LINE) struct weft_p pub;
    _Atomic uint32_t tick;         // counts slices; `runnext` inherits the current one
    _Atomic uint32_t switches;     // counts Gs run
    _Atomic uint32_t preempt_tick; // the monitor has ended the slice with this number
    _Atomic bool reminded;         // the monitor wants `runnext` offered
    _Atomic bool lent;             // see lend.h
    _Atomic uint32_t polls;        // counts calls of poller_wait
    _Atomic uint32_t vacancies;    // see domain.h
    uint32_t wakes;
    uint32_t exchanges;  // by the running G; see sched_note_exchange
    uint64_t woke_at;    // in CPU ticks, if the running G's promptness is being sampled
    _Atomic int64_t now; // a recent time
    struct p *next_free;
    struct timers timers;
    struct g *_Atomic ring[RUNQ_SIZE];

    // The monitor's notes.
    _Alignas(CACHE_LINE) struct {
        uint32_t tick, switches;
        uint64_t call_state;
        int64_t tick_at, call_at, kicked_at, cpu;
    } seen;
};

struct g_queue {
    struct g *first, *last;
    _Atomic uint32_t length;
};

// A change to per-thread kernel state, as far as needed to know it when it comes again.
struct change {
    uint8_t cause;   // enum weft_cause
    size_t size;     // of `signature`; 0 if no repeat can be trusted to do the same
    void *signature; // from alloc
    long result;
};

struct domain {
    struct weft_domain pub;

    // Every call reads this group, so it stays off the line that `queued` is written in.
    // `shared`: it has Ps and a monitor. Otherwise its one G has an M to itself.
    _Alignas(CACHE_LINE) _Atomic bool shared;
    _Atomic bool ending;
    bool private_files; // its descriptor table is not the process's
    _Atomic int tid;    // of a kernel thread that stays in it
    uint32_t parent_id; // `change` led here from that domain
    struct change change;
    struct lock share_lock;
    struct poller *poller;
    const struct filter *_Atomic filter; // the seccomp filters installed since activation

    _Alignas(CACHE_LINE) struct lock lock; // for the rest of this group
    struct g_queue woken, preempted;       // the global queue
    struct p *free_ps;
    struct link *spares;
    struct link *stalled; // Gs whose blocking calls await an M

    _Alignas(CACHE_LINE) _Atomic int spinning; // Ms seeking work, or being woken to
    _Atomic unsigned refs;                     // its Ms, and wakers from outside
    _Atomic int polling, free, lent;           // Ps in those states
    _Atomic unsigned monitor_asleep;           // see domain_rouse_monitor
};

extern struct weft_root weft_root;
extern struct settings settings;
extern int process_id;

static inline struct m *m_self(void) {
    return cpu_self();
}

// Whether the M is running Weft's code, which a signal must not abandon.
static inline bool m_is_in_runtime(const struct m *m) {
    return m->pub.in_runtime || m->visited;
}

static inline void count(struct m *m, enum weft_counter counter) {
    m->pub.counters[counter]++;
}

static inline uint32_t m_random(struct m *m) {
    m->random = m->random * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(m->random >> 32);
}

static inline bool g_is_main(const struct g *g) {
    return g == weft_root.main_g;
}

static inline bool p_slice_is_over(const struct p *p) {
    return load_relaxed(&p->preempt_tick) == load_relaxed(&p->tick);
}

static inline struct p *domain_p(const struct domain *domain, uint32_t id) {
    return &domain->pub.ps[id];
}

// ---- Leaving the M (schedule.c, park.c, yield.c). Each returns the G that the M is to continue with. ----

struct g *sched_next(struct m *m);
struct g *sched_park(struct m *m, struct g *g); // until woken, or `deadline`
struct g *sched_yield_m(struct m *m, struct g *g);
struct g *sched_preempt(struct m *m, struct g *g); // if the monitor has ended its slice
struct g *sched_place(struct m *m, struct g *g);   // answers ATTEND_PLACE
struct g *sched_move_to_leader(struct m *m, struct g *g);
// A G is counted out before its joiner is woken, between these two, so that it cannot be the later to exit.
void sched_begin_exit(struct m *m, struct g *g, int status);
struct g *sched_end_exit(struct m *m, struct g *g, int status);

// The G has sent something and is about to read the answer. With a quick enough peer it would never park, and
// would keep the P for a whole slice, so now and then it yields. Returns whether it did.
bool sched_note_exchange(struct m *m, struct g *g);

// sched_park in two steps, between which a G that is off its M lists itself as a waiter. The first fails,
// with nothing done, unless the park is an ordinary one.
bool sched_begin_park(struct m *m, struct g *g);
// The second releases a lock from g_take_guard, which is cheaper than sched_park for both the G and its
// waker.
struct g *sched_end_park_unlock(struct m *m, struct g *g, struct lock *guard);
// Puts a G on the M: here, one that is not to park after all.
struct g *sched_mount(struct m *m, struct g *g);

// ---- Waking (park.c, ready.c) ----

// Makes the G's current or next park return, unless that is a guarded one: for the waker that it has listed
// itself with.
void g_wake(struct g *g);
// The same for the holder of a lock that may be the G's guard.
void g_wake_locked(struct g *g, struct lock *guard);
// Ends any park. The caller holds no lock that can be a guard.
void g_rouse(struct g *g);
// Acquires the lock of a wait queue that the G is about to park on.
void g_take_guard(struct g *g, struct lock *guard);
// Makes a guarded park an ordinary one, as the G is moving to another lock's queue.
void g_unguard_locked(struct g *g, struct lock *guard);
// Leaves word for a G, and makes it look wherever it is. A call in the kernel is cut short only on request.
void g_alert(struct g *g, enum attention why, bool interrupt_call);
void sched_ready(struct m *m, struct g *g);
// Call as the G parks, if `woke_at` is set.
void sched_judge_promptness(struct p *p, struct g *g);
// The G has gone on computing while one that it woke waited for it.
void sched_note_lingering(struct g *g);
// Finds an M for an idle P, if any, unless one is spinning already.
void sched_wake_p(struct domain *domain);
// The running G is not about to park: lets other Ps have what it has woken.
void sched_offer(struct m *m);
// Wakes the Gs whose timers are due. Returns whether there were any.
bool sched_run_timers(struct p *p, int64_t now);
// The same for the P's owner, who reads the clock only if there is a timer.
static inline bool sched_run_own_timers(struct p *p) {
    return load_relaxed(&p->timers.next) != NEVER && sched_run_timers(p, clock_now());
}
// How long the P's owner may ask the kernel to wait.
static inline int64_t sched_time_to_next_timer(const struct p *p) {
    if (load_relaxed(&p->timers.next) == NEVER)
        return NEVER;
    int64_t left = load_relaxed(&p->timers.next) - clock_now();
    return left - left / 512; // polling lets itself be late by a thousandth of the wait
}
// Polls without blocking.
void sched_poll(struct m *m);

// ---- What higher layers provide ----

extern const size_t program_g_size; // a G record is the head of a larger one
extern const size_t program_m_size;
_Noreturn void program_enter(struct g *g); // from context_entry
struct g *program_attend(void);            // from context_reenter
void program_prefetch(const struct g *g);  // what it will touch first
void program_start_m(struct m *m);         // prepares a new kernel thread, whose signals are all blocked
void program_serve_m(struct m *m);         // deals with the real signals that it has had
void program_idle_leader(struct m *m);     // waits until the leader is interrupted
bool program_tidy(void);                   // the monitor has a moment; returns whether more is to come
_Noreturn void monitor_main(struct m *m);
