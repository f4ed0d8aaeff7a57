// The router: finds a thread for each signal sent to the process.
//
// It watches a signalfd without reading it, and takes a signal from the kernel only once some thread can
// have it, one of each number at a time. The rest stay there, which keeps their order, sigpending and the
// program's own signalfds native. Whoever polls is the router, and so is the leader while it is idle.
#include "netpoll/epoll.h"
#include "preempt/handler.h"
#include "sched/g.h"
#include "sched/m.h"
#include "shim/children.h"
#include "shim/signal.h"
#include "shim/sleep.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>

#define CAUSED_BY_CALLS (SIGNAL_BIT(SIGPIPE) | SIGNAL_BIT(SIGXFSZ))

enum { CODE_SECCOMP = 1 };

_Atomic uint64_t signals_unwatched, signals_refused;
static _Atomic uint64_t announced; // pending here, and the users of signalfds have been told
static struct lock router_lock;    // before any other
static struct lock search_lock;    // a leaf
static struct file *_Atomic watcher;
static struct g *_Atomic last_taker[SIGNAL_COUNT + 1];

void signal_router_reset(void) {
    router_lock = search_lock = (struct lock){0};
    watcher = NULL;
    signals_unwatched = signals_refused = announced = 0;
    for (int number = 1; number <= SIGNAL_COUNT; number++)
        last_taker[number] = NULL;
}

struct file *signal_router_file(void) {
    lock_acquire(&router_lock);
    uint64_t watched = ~signals_unwatched;
    if (!watcher)
        watcher = hidden_adopt(sys(SYS_signalfd4, -1, &watched, sizeof watched, SFD_CLOEXEC));
    lock_release(&router_lock);
    return watcher;
}

struct file *program_watched_file(enum watch watch) {
    return watch == WATCH_SIGNALS ? signal_router_file() : sleep_clock_file();
}

void program_watch_fired(enum watch watch) {
    if (watch == WATCH_SIGNALS)
        signal_route();
    else
        sleep_clock_stepped();
}

static bool accepts(struct g *g, int number) {
    const struct thread *t = thread_of(g);
    return g && g_is_alive(g) && !t->exiting && (~t->shown_mask | t->awaited_signals) & SIGNAL_BIT(number);
}

static struct g *find_running_taker(int number) {
    struct g *chosen = NULL;
    uint32_t seen = 0;
    for (struct m *m = weft_root.ms; m; m = m->pub.next) {
        struct g *g = m->pub.g;
        if (accepts(g, number) && g->pub.state == WEFT_G_RUNNING && m_random(m_self()) % ++seen == 0)
            chosen = g;
    }
    return chosen;
}

// The bit is set before the search, so a thread that the search passes too early sees it and clears it.
static struct g *search_for_taker(int number) {
    struct g *g = NULL;
    lock_acquire(&search_lock);
    if (!(atomic_fetch_or(&signals_refused, SIGNAL_BIT(number)) & SIGNAL_BIT(number)))
        for (size_t at = 0; (g = g_each(&at)) && !accepts(g, number);)
            continue;
    if (g)
        signal_note_accepted(SIGNAL_BIT(number));
    lock_release(&search_lock);
    return g;
}

// Main first, as in the kernel, except that a profiling timer is for a thread that is using the CPU.
static struct thread *find_taker(int number) {
    struct g *g = number == SIGPROF || number == SIGVTALRM ? find_running_taker(number) : NULL;
    struct g *likely_ones[] = {g, weft_root.main_g, m_self()->pub.g, last_taker[number]};
    for (size_t i = 0; i < COUNT_OF(likely_ones); i++)
        if (accepts(likely_ones[i], number))
            return thread_of(likely_ones[i]);
    last_taker[number] = g = search_for_taker(number);
    return thread_of(g);
}

bool signal_has_taker(int number) {
    return find_taker(number);
}

static void alert_signalfd_users(void) {
    struct g *g = NULL;
    for (size_t at = 0; (g = g_each(&at));)
        if (thread_of(g)->any_signal_wakes)
            g_alert(g, ATTEND_SIGNAL, true);
}

static void alert_taker(int number) {
    struct thread *taker = find_taker(number);
    if (taker)
        g_alert(&taker->g, ATTEND_SIGNAL, true);
    else if (!(atomic_fetch_or(&announced, SIGNAL_BIT(number)) & SIGNAL_BIT(number)))
        alert_signalfd_users();
}

void signal_retarget(uint64_t set) {
    for (set &= process_signals.pending; set; set &= set - 1)
        alert_taker(__builtin_ffsl((long)set));
}

long signal_process(const siginfo_t *info) {
    int number = info->si_signo;
    struct thread *taker = find_taker(number);
    if (taker && !(taker->mask & SIGNAL_BIT(number))) {
        if (action_ignores(number))
            return 0;
        if (action_is_default(number) && &taker->g != m_self()->pub.g) {
            action_perform_default(NULL, info); // at once: the taker may be far back in a queue
            return 0;
        }
    }
    lock_acquire(&process_signals.lock);
    long result = queue_add_locked(&process_signals, info);
    lock_release(&process_signals.lock);
    announced &= ~SIGNAL_BIT(number);
    // Looks again, now that a thread which blocks it will pass it on.
    struct g *parent = number == SIGCHLD && info->si_code > 0 ? children_parent_of(info->si_pid) : NULL;
    if (accepts(parent, number))
        g_alert(parent, ATTEND_SIGNAL, true);
    else
        alert_taker(number);
    return result;
}

long signal_take_from_kernel(uint64_t set, siginfo_t *info) {
    *info = (siginfo_t){0}; // the static analyser cannot see that the kernel fills it
    return sys(SYS_rt_sigtimedwait, &set, info, &(struct timespec){0}, sizeof set);
}

static uint64_t pending_in_kernel(void) {
    uint64_t pending = 0;
    sys(SYS_rt_sigpending, &pending, sizeof pending);
    return pending & ~SIGNALS_OPEN;
}

static void set_unwatched_locked(uint64_t unwatched) {
    uint64_t watched = ~unwatched;
    signals_unwatched = unwatched;
    if (!watcher)
        return;
    sys(SYS_signalfd4, hidden_use(watcher), &watched, sizeof watched, 0);
    hazard_clear(HAZARD_OWN);
}

static bool is_for_this_thread(const struct thread *t, const siginfo_t *info) {
    if (info->si_code == SI_TKILL || (info->si_signo == SIGSYS && info->si_code == CODE_SECCOMP))
        return true;
    if (SIGNAL_BIT(info->si_signo) & CAUSED_BY_CALLS)
        return info->si_code == SI_USER && info->si_pid == process_id;
    // The kernel does not say whether a timer or a descriptor named this thread, but only a tied one can be.
    bool from_kernel = info->si_code == SI_TIMER || info->si_signo == SIGIO || info->si_signo == SIGURG ||
                       (info->si_code > 0 && info->si_code != SI_KERNEL && info->si_signo != SIGCHLD);
    return t->tied && from_kernel;
}

// For a signal that this M has taken from the kernel, which may have been aimed at it.
static void pass_on(const siginfo_t *info) {
    struct m *m = m_self();
    struct thread *t = thread_of(m->leader ? weft_root.main_g : m->pub.g);
    if (!t || !is_for_this_thread(t, info) || signal_thread(t, t->g.pub.id, info) == -ESRCH)
        signal_process(info);
}

// Returns the signals that had to stay in the kernel.
static uint64_t route_once_locked(void) {
    uint64_t left = 0;
    for (uint64_t set = pending_in_kernel(); set; set &= set - 1) {
        int number = __builtin_ffsl((long)set);
        siginfo_t info;
        while (!(process_signals.pending & SIGNAL_BIT(number)) && find_taker(number) &&
               signal_take_from_kernel(SIGNAL_BIT(number), &info) > 0)
            pass_on(&info);
        left |= SIGNAL_BIT(number);
    }
    return left ? left & pending_in_kernel() : 0;
}

void signal_route(void) {
    lock_acquire(&router_lock);
    // A thread that starts accepting a signal looks at `signals_unwatched` afterwards, and we look at the
    // threads again after changing it.
    for (uint64_t left; (left = route_once_locked()) != signals_unwatched;)
        set_unwatched_locked(left);
    lock_release(&router_lock);
}

APART void signal_catch_up(const struct thread *t) {
    uint64_t internal = SIGNALS_OPEN | SIGNAL_BIT(SIGNAL_CANCEL) | SIGNAL_BIT(SIGNAL_SET_IDS);
    uint64_t wanted = load_relaxed(&signals_handled) & ~load_relaxed(&t->mask) & ~internal;
    if (wanted && wanted & signal_left_to_router(t) && (pending_in_kernel() & wanted || router_lock.held))
        signal_route();
}

void program_idle_leader(struct m *m) {
    struct pollfd entry = {.fd = watcher ? hidden_use(watcher) : -1, .events = POLLIN};
    long ready = sys_interruptible(&m->interrupted, SYS_poll, (long[6]){(long)&entry, 1, -1});
    hazard_clear(HAZARD_OWN);
    if (ready > 0)
        signal_route();
    else if (ready == -EINVAL) // RLIMIT_NOFILE is 0
        m_sleep(m, &m->note, 0, NEVER, false);
}

void signal_collect(struct thread *t) {
    siginfo_t info;
    if (signal_take_from_kernel(CAUSED_BY_CALLS, &info) <= 0)
        return;
    if (info.si_pid == process_id)
        signal_thread(t, t->g.pub.id, &info);
    else
        signal_process(&info);
}

void signal_adopt_pending(struct thread *t) {
    siginfo_t info;
    for (long number; (number = signal_take_from_kernel(t->mask, &info)) > 0;) {
        bool own = info.si_code == SI_TKILL ||
                   (is_for_this_thread(t, &info) && !(t->signals.pending & SIGNAL_BIT(number)));
        queue_add_locked(own ? &t->signals : &process_signals, &info);
    }
}

void program_take_signal(struct m *m, const siginfo_t *info, ucontext_t *context, bool fault) {
    struct machine *machine = (struct machine *)m;
    if (fault) {
        const greg_t *registers = context->uc_mcontext.gregs;
        machine->fault = (struct fault){*info, (uint64_t)registers[REG_ERR], (uint64_t)registers[REG_TRAPNO],
                                        (uint64_t)registers[REG_CR2]};
        machine->has_fault = true;
        return;
    }
    machine->inbox[info->si_signo - 1] = *info;
    machine->inbox_pending |= SIGNAL_BIT(info->si_signo);
    // No more until the inbox has been emptied.
    *(uint64_t *)&context->uc_sigmask |= ~SIGNALS_OPEN;
    machine->real_mask = 0;
}

void signal_serve_inbox(void) {
    struct machine *machine = machine_self();
    struct thread *t = thread_of(machine->m.pub.g);

    for (uint64_t set = load_relaxed(&machine->inbox_pending); set; set &= set - 1) {
        int number = __builtin_ffsl((long)set);
        siginfo_t info = machine->inbox[number - 1];
        machine->inbox_pending &= ~SIGNAL_BIT(number);
        pass_on(&info);
    }
    if (machine->m.pub.role != WEFT_M_MONITOR)
        signal_sync_mask(t);
}
