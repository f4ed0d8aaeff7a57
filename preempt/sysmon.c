// The monitor: one thread for each shared domain, with no P. While any P is running it ticks, and does what
// a busy M cannot: takes Ps from blocked Ms, ends slices, and runs overdue timers and polls. Otherwise it
// sleeps.
#include "sched/domain.h"
#include "sched/handoff.h"
#include "sched/m.h"
#include "sched/observe.h"
#include "sched/poller.h"
#include "sched/runq.h"

#define SLICE (10 * MILLISECOND)
#define BLOCKED_AFTER (20 * MICROSECOND)    // a call that has lasted this long is not about to return
#define UNANSWERED_AFTER (50 * MILLISECOND) // well beyond a kernel slice, so that load alone rarely does it
#define FASTEST_TICK (20 * MICROSECOND)
#define HOG_TICK MILLISECOND // bounds how long a hog delays a network event or a new timer
#define SLOWEST_TICK (2 * MILLISECOND)
#define CALM_TICK (20 * MILLISECOND) // see is_calm
#define SHORTEST_HOG_RUN (150 * MICROSECOND)
#define KERNEL_SLICE (100 * MICROSECOND) // the shortest that Linux allows
#define CHAOS_TICK (50 * MICROSECOND)
#define DROWSY_AFTER (10 * MILLISECOND) // spares a lightly loaded server a wake of the monitor per request
#define TIDY_EVERY (10 * MILLISECOND)

struct monitor {
    struct m *m;
    struct domain *domain;
    int64_t now, started, busy_at, tidy_at, print_at, previous;
    int64_t stirred_at; // when it last saw a switch, a poll or stranded work
    int64_t tick;       // doubles while nothing needs doing
    int64_t wake_at;    // the latest time for the next look
    uint32_t polls;
    int idle_ps; // as the latest look began
    bool untidy, calm;
};

static void look_again_by(struct monitor *monitor, int64_t when) {
    monitor->wake_at = time_min(monitor->wake_at, when);
}

static bool has_idle_p(const struct domain *domain) {
    return load_relaxed(&domain->polling) || load_relaxed(&domain->free);
}

static void retake(struct monitor *monitor, struct p *p, struct m *m, long call) {
    struct g *g = m->pub.g;
    if (!handoff_retake(m, p->seen.call_state))
        return;
    p->seen.kicked_at = 0;
    m_set_role(m, WEFT_M_BLOCKED);
    handoff_count(monitor->m, g, p, call);
    monitor->tick = FASTEST_TICK; // one blocking call is often followed by more
    if (!p_hand_off(monitor->domain, p) && call >= 0) {
        // No other M is to be had, so this one must come back. Its G waits for a turn.
        m->evicted = true;
        m_kick(m, true);
    }
}

static void watch_call(struct monitor *monitor, struct p *p, struct m *m, bool computing) {
    const struct domain *domain = monitor->domain;
    int64_t lasted = monitor->now - p->seen.call_at;
    bool needed = runq_has_work(p) || domain->pub.queued || !domain->polling;
    struct g *g = m->pub.g;
    // A call that is using the CPU gains nothing from a second M, until it has had its slice.
    if (g && (lasted >= SLICE || (needed && !computing && lasted >= BLOCKED_AFTER)))
        retake(monitor, p, m, g->pub.call);
    else if (needed && lasted < BLOCKED_AFTER)
        look_again_by(monitor, monitor->now + BLOCKED_AFTER);
}

static bool should_preempt(struct monitor *monitor, struct p *p, const struct g *g, bool same_g) {
    const struct domain *domain = monitor->domain;
    if (settings.chaos)
        return true;
    bool woken = runq_length(p) || load_relaxed(&domain->woken.length) || (same_g && p->pub.runnext);
    if (monitor->now - p->seen.tick_at >= SLICE)
        return woken || load_relaxed(&domain->preempted.length);
    return woken && load_relaxed(&g->hog) && !has_idle_p(domain);
}

static void watch_program(struct monitor *monitor, struct p *p, struct m *m, bool same_g) {
    struct g *g = m->pub.g;
    if (!g)
        return;
    if (load_relaxed(&g->hog))
        look_again_by(monitor, monitor->now + HOG_TICK);
    bool unshared = same_g && runq_has_work(p) && has_idle_p(monitor->domain);
    if (unshared)
        sched_wake_p(monitor->domain);
    if (m->kicked) {
        // An M that cannot take a signal is asleep in a page fault. Its handler runs before any more of the
        // program does, so outside the runtime its P is safe to take.
        if (!p->seen.kicked_at) {
            m_kick(m, false); // waits for a kicker that has yet to send its signal
            p->seen.kicked_at = monitor->now;
        } else if (monitor->now - p->seen.kicked_at >= UNANSWERED_AFTER && !m_is_in_runtime(m)) {
            retake(monitor, p, m, -1);
        }
    } else if (should_preempt(monitor, p, g, same_g)) {
        store_relaxed(&p->preempt_tick, p->seen.tick);
        p->seen.kicked_at = monitor->now;
        m_kick(m, false);
    } else if (same_g && (g->attention || (unshared && runq_own_next(p)))) {
        store_relaxed(&p->reminded, unshared);
        m_kick(m, false);
    }
}

static void watch_running_p(struct monitor *monitor, struct p *p, struct m *m) {
    uint64_t call_state = m->call_state;
    bool in_call = handoff_is_in_call(m);
    if (m->pub.p != p || m->call_state != call_state)
        return;
    uint32_t tick = load_relaxed(&p->tick), switches = load_relaxed(&p->switches);
    bool same_g = switches == p->seen.switches && tick == p->seen.tick;
    if (!same_g)
        monitor->stirred_at = monitor->now;
    if (tick != p->seen.tick)
        p->seen.tick_at = monitor->now;
    if (call_state != p->seen.call_state) {
        p->seen.call_at = monitor->now;
        p->seen.kicked_at = 0;
    }
    int64_t cpu = observe_charge(m, m->pub.g);
    bool computing = cpu - p->seen.cpu > (monitor->now - monitor->previous) / 2;
    if (same_g || !monitor->calm)
        p->pub.busy_ns += time_min(monitor->now - monitor->previous, monitor->calm ? NEVER : SLICE);
    p->seen.cpu = cpu;
    p->seen.tick = tick;
    p->seen.switches = switches;
    p->seen.call_state = call_state;
    if (in_call)
        watch_call(monitor, p, m, computing);
    else
        watch_program(monitor, p, m, same_g);

    const struct g *g = m->pub.g;
    if (g && load_relaxed(&g->hog) && !monitor->m->short_slice && !monitor->domain->filter)
        m_set_kernel_slice(KERNEL_SLICE); // it must get a CPU from the hogs on time
    if (same_g || (g && load_relaxed(&g->hog))) {
        int64_t due = load_relaxed(&p->timers.next);
        look_again_by(monitor, due > monitor->now + SHORTEST_HOG_RUN ? due : monitor->now + SHORTEST_HOG_RUN);
    }
}

static uint32_t count_polls(const struct domain *domain) {
    uint32_t polls = 0;
    for (uint32_t id = 0; id < domain->pub.p_count; id++)
        polls += load_relaxed(&domain_p(domain, id)->polls);
    return polls;
}

// Returns whether the domain needs another look soon.
static bool watch(struct monitor *monitor) {
    struct domain *domain = monitor->domain;
    monitor->idle_ps = domain->polling + domain->free;
    uint32_t polls = count_polls(domain);
    bool busy = polls != monitor->polls;
    monitor->polls = polls;
    if (!busy && !domain->polling) {
        sched_poll(monitor->m);
        busy = true;
    }
    for (uint32_t id = 0; id < domain->pub.p_count; id++)
        if (domain_p(domain, id)->pub.state != WEFT_P_POLLING)
            sched_run_timers(domain_p(domain, id), monitor->now);

    bool stranded = domain->pub.queued || !domain->polling;
    for (uint32_t id = 0; id < domain->pub.p_count; id++) {
        struct p *p = domain_p(domain, id);
        struct m *m = p->pub.m;
        if (p->pub.state == WEFT_P_RUNNING && m)
            watch_running_p(monitor, p, m);
        if (p->pub.state == WEFT_P_FREE) {
            stranded |= runq_has_work(p);
            busy |= p->timers.next != NEVER;
        }
    }
    if (stranded && has_idle_p(domain))
        sched_wake_p(domain);
    stall_wake_first(domain);
    return busy || stranded || domain->stalled;
}

static bool any_p_runs(const struct domain *domain) {
    return domain->polling + domain->free < (int)domain->pub.p_count;
}

// As when no M could be had for it.
static bool free_p_needs_m(const struct domain *domain) {
    for (uint32_t id = 0; id < domain->pub.p_count; id++) {
        const struct p *p = domain_p(domain, id);
        if (p->pub.state == WEFT_P_FREE && (runq_has_work(p) || p->timers.next != NEVER))
            return true;
    }
    return false;
}

static void do_chores(struct monitor *monitor) {
    domain_settle(monitor->domain);
    if (monitor->now >= monitor->tidy_at) {
        monitor->untidy = program_tidy();
        monitor->untidy |= m_sweep() || monitor->domain->spares;
        monitor->tidy_at = monitor->now + TIDY_EVERY;
    }
    if (monitor->now >= monitor->print_at) {
        observe_print(monitor->domain, monitor->now - monitor->started);
        monitor->print_at = monitor->now + settings.schedtrace * MILLISECOND;
    }
}

// A G that has had its P to itself for a while, and offers whatever it wakes to the other Ps.
static bool runs_alone(const struct monitor *monitor, const struct p *p) {
    struct m *m = p->pub.m;
    const struct g *g = m ? m->pub.g : NULL;
    return g && !g->attention && load_relaxed(&g->promptness) < PROMPT_STREAK && !runq_has_work(p) &&
           p->timers.next - monitor->now >= CALM_TICK;
}

// While such Gs run beside a polling P, any new work wakes that P, which rouses the monitor. Ticking
// meanwhile would only disturb the cores: it made a bulk transfer a fifth slower. Call after setting
// `monitor_asleep`.
static bool is_calm(const struct monitor *monitor) {
    const struct domain *domain = monitor->domain;
    if (!domain->polling || domain->polling + domain->free != monitor->idle_ps ||
        count_polls(domain) != monitor->polls)
        return false;
    for (uint32_t id = 0; id < domain->pub.p_count; id++)
        if (domain_p(domain, id)->pub.state == WEFT_P_RUNNING && !runs_alone(monitor, domain_p(domain, id)))
            return false;
    return true;
}

static void rest(struct monitor *monitor) {
    struct domain *domain = monitor->domain;
    unsigned expected = 0;
    monitor->calm = false;
    if (monitor->now - monitor->busy_at > DROWSY_AFTER) {
        domain->monitor_asleep = expected = 1;
        if (!any_p_runs(domain) && domain->polling && !free_p_needs_m(domain) &&
            !domain_has_vacancies(domain))
            monitor->wake_at = monitor->untidy ? monitor->now + 10 * TIDY_EVERY : NEVER;
    } else if (monitor->now - monitor->stirred_at > DROWSY_AFTER && !settings.chaos) {
        domain->monitor_asleep = expected = 1;
        if ((monitor->calm = is_calm(monitor)))
            monitor->wake_at = monitor->now + CALM_TICK;
    }
    if (monitor->calm)
        observe_exact_cpu += EXACT_PER_MONITOR;
    if (!domain->ending)
        m_sleep(monitor->m, &domain->monitor_asleep, expected, time_min(monitor->wake_at, monitor->print_at),
                false);
    if (monitor->calm)
        observe_exact_cpu -= EXACT_PER_MONITOR;
    if (expected && !atomic_exchange(&domain->monitor_asleep, 0))
        monitor->busy_at = monitor->stirred_at = clock_now();
}

static _Noreturn void end_domain(struct m *self, struct domain *domain) {
    for (unsigned attempt = 0; domain->refs > 1; backoff(&attempt))
        for (struct m *m = weft_root.ms; m; m = m->pub.next)
            if (m != self && m->pub.domain == domain)
                m_kick(m, false);
    poller_close(domain);
    m_exit(self, 0);
}

void monitor_main(struct m *m) {
    int64_t start = clock_now();
    struct monitor monitor = {
        .m = m,
        .domain = m->pub.domain,
        .now = start,
        .started = start,
        .busy_at = start,
        .stirred_at = start,
        .print_at = settings.schedtrace ? start : NEVER,
        .tick = HOG_TICK,
    };
    while (!monitor.domain->ending) {
        monitor.previous = monitor.now;
        monitor.now = clock_now();
        monitor.wake_at = NEVER;
        if (watch(&monitor))
            monitor.busy_at = monitor.stirred_at = monitor.now;
        else if (any_p_runs(monitor.domain))
            monitor.busy_at = monitor.now;
        do_chores(&monitor);
        look_again_by(&monitor, monitor.now + (settings.chaos ? CHAOS_TICK : monitor.tick));
        monitor.tick = time_min(monitor.tick + monitor.tick / 2, SLOWEST_TICK);
        rest(&monitor);
    }
    end_domain(m, monitor.domain);
}
