// The life of a kernel thread. Its memory is one mapping: signal stack, stack, record.
#include "sched/m.h"

#include "sched/g.h"
#include "sched/handoff.h"
#include "sched/os/alloc.h"

#include <linux/futex.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#define SPARE_LIFETIME SECOND // long enough to serve the next burst of blocking calls

enum {
    STACKS_BYTES = M_SIGNAL_STACK_BYTES + M_STACK_BYTES,
    SHARE_ALL = CLONE_FS | CLONE_FILES | CLONE_SYSVSEM,
};

static struct lock list_lock;
static struct link *dead_ms; // oldest first
static bool unswept;
static struct m *leader;
static _Atomic long workers; // the Ms that WEFT_MAXTHREADS counts

static struct m *reuse_dead(void) {
    struct m *m = NULL;
    lock_acquire(&list_lock);
    if (dead_ms && !load_acquire(&container_of(dead_ms, struct m, link)->alive)) {
        m = container_of(dead_ms, struct m, link);
        ring_remove(&dead_ms, &m->link);
    }
    lock_release(&list_lock);
    return m;
}

static struct m *map_new(void) {
    char *memory = alloc_pages(STACKS_BYTES + program_m_size);
    if (!memory)
        return NULL;
    struct m *m = (struct m *)(memory + STACKS_BYTES);
    lock_acquire(&list_lock);
    m->pub.next = weft_root.ms;
    store_release(&weft_root.ms, m);
    lock_release(&list_lock);
    return m;
}

static void reset(struct m *m) {
    memset(&m->self, 0, offsetof(struct m, kick_lock) - offsetof(struct m, self));
    m->self = m;
    m->stack_top = (uintptr_t)m;
    m->random = cpu_ticks() + (uint64_t)settings.chaos;
    m->kicked = m->evicted = m->swept = false;
    m->guest = NULL;
    m->pub.entry = (void *)context_entry;
    m->pub.in_runtime = 1;
    for (int i = 0; i < M_HAZARDS; i++)
        m->hazards[i] = -1;
}

struct m *m_alloc(void) {
    struct m *m = reuse_dead();
    if (!m)
        m = map_new();
    if (m)
        reset(m);
    return m;
}

void m_release(struct m *m) {
    m_set_role(m, WEFT_M_DEAD);
    m->pub.p = NULL;
    m->pub.g = NULL;
    lock_acquire(&list_lock);
    ring_append(&dead_ms, &m->link);
    unswept = true;
    lock_release(&list_lock);
}

bool m_sweep(void) {
    lock_acquire(&list_lock);
    struct link *link = unswept ? dead_ms : NULL;
    for (unswept = false; link; link = ring_after(&dead_ms, link)) {
        struct m *m = container_of(link, struct m, link);
        if (load_acquire(&m->alive)) {
            unswept = true;
        } else if (!m->swept) {
            sys(SYS_madvise, m_signal_stack(m), STACKS_BYTES, MADV_DONTNEED);
            m->swept = true;
        }
    }
    bool more = unswept;
    lock_release(&list_lock);
    return more;
}

void m_adopt_leader(struct m *m) {
    list_lock = m->kick_lock = (struct lock){0};
    dead_ms = NULL;
    workers = 0;
    reset(m);
    m->pub = (struct weft_m){.entry = m->pub.entry, .in_runtime = 1, .tid = process_id, .role = WEFT_M_OWNED};
    m->leader = m->owned = true;
    weft_root.ms = leader = m;
    cpu_set_self(m);
}

struct m *m_leader(void) {
    return leader;
}

void m_set_domain(struct m *m, struct domain *domain) {
    struct domain *old = m->pub.domain;
    if (domain)
        atomic_fetch_add(&domain->refs, 1);
    m->pub.domain = domain;
    if (old)
        atomic_fetch_sub(&old->refs, 1);
}

void m_set_kernel_slice(int64_t slice) {
    struct { // the first version of struct sched_attr
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    m_self()->short_slice = slice;
    if (sys(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) < 0 || attributes.policy != SCHED_NORMAL)
        return;
    attributes.runtime = (uint64_t)slice;
    sys(SYS_sched_setattr, 0, &attributes, 0);
}

static void thread_main(void *argument) {
    struct m *m = argument;
    cpu_set_self(m);
    context_reset();
    context_vacate(m, NULL);
    program_start_m(m);
    if (m->short_slice)
        m_set_kernel_slice(0);
    if (m->pub.role == WEFT_M_MONITOR)
        monitor_main(m);
    sched_next(m);
    context_reenter();
}

static bool spawn(struct m *m, struct domain *domain, enum weft_m_role role, unsigned long sharing) {
    enum { FLAGS = CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID };
    m_set_role(m, role);
    m_set_domain(m, domain);
    m->alive = 1;
    m->short_slice = m_self()->short_slice;
    uint64_t mask = m_set_real_mask(~0ULL); // the child inherits our GS, and must set its own first
    long tid = sys_clone(FLAGS | sharing, (void *)m->stack_top, &m->pub.tid, &m->alive, thread_main, m);
    m_set_real_mask(mask);
    if (tid > 0) {
        if (role == WEFT_M_MONITOR || !domain->tid)
            domain->tid = (int)tid;
        return true;
    }
    m->alive = 0;
    m_set_domain(m, NULL);
    m_release(m);
    return false;
}

bool m_start_monitor(struct domain *domain) {
    struct m *m = m_alloc();
    return m && spawn(m, domain, WEFT_M_MONITOR, SHARE_ALL);
}

bool m_start_for_g(struct g *g, unsigned long sharing) {
    struct m *m = m_alloc();
    if (!m)
        return false;
    m->guest = g;
    workers++;
    if (spawn(m, g->domain, WEFT_M_OWNED, sharing & SHARE_ALL))
        return true;
    workers--;
    return false;
}

// Ms that Gs own cannot serve a P, and so a domain whose Ps have none may always start one.
static bool is_at_cap(const struct domain *domain) {
    if (!settings.max_threads || workers <= settings.max_threads)
        return false;
    for (struct m *m = weft_root.ms; m; m = m->pub.next)
        if (m->pub.domain == domain && (m->pub.role == WEFT_M_WORKING || m->pub.role == WEFT_M_BLOCKED))
            return true;
    return false;
}

static bool start_new(struct domain *domain, struct p *p, bool spinning) {
    workers++;
    struct m *m = is_at_cap(domain) ? NULL : m_alloc();
    if (m) {
        m->spinning = spinning;
        p_attach(m, p);
        if (spawn(m, domain, WEFT_M_WORKING, SHARE_ALL))
            return true;
    }
    workers--;
    return false;
}

bool m_start_for_p(struct domain *domain, struct p *p, bool spinning) {
    struct m *self = m_self();
    struct m *spare = NULL;
    lock_acquire(&domain->lock);
    if (domain->spares) {
        spare = container_of(domain->spares->previous, struct m, link); // the newest, so that the rest retire
        ring_remove(&domain->spares, &spare->link);
        spare->spinning = spinning;
        p_attach(spare, p);
        store_release(&spare->note, 1);
    }
    lock_release(&domain->lock);
    count(self, WEFT_COUNT_WAKEUPS);
    if (!spare)
        return self->pub.domain == domain && start_new(domain, p, spinning);
    m_wake_sleeper(&spare->note);
    return true;
}

static void rest_as_leader(struct m *m) {
    m_set_role(m, WEFT_M_LEADER);
    for (;;) {
        program_serve_m(m);
        if (m->guest)
            return;
        program_idle_leader(m);
    }
}

void m_rest(struct m *m) {
    struct domain *domain = m->pub.domain;
    if (m->leader) {
        rest_as_leader(m);
        return;
    }
    lock_acquire(&domain->lock);
    store_relaxed(&m->note, 0);
    ring_append(&domain->spares, &m->link);
    m_set_role(m, WEFT_M_SPARE);
    lock_release(&domain->lock);

    for (int64_t limit = clock_now() + SPARE_LIFETIME;;) {
        program_serve_m(m);
        if (load_acquire(&m->note) || domain->ending || clock_now() >= limit)
            break;
        m_sleep(m, &m->note, 0, limit, false);
    }
    lock_acquire(&domain->lock);
    bool surplus = link_is_listed(&m->link);
    if (surplus)
        ring_remove(&domain->spares, &m->link);
    lock_release(&domain->lock);
    if (surplus)
        m_exit(m, 0);
}

APART void m_exit(struct m *m, int status) {
    m_set_real_mask(~0ULL);
    program_serve_m(m);
    g_flush_cache(m);
    if (m->pub.role != WEFT_M_MONITOR && !m->leader)
        workers--;
    lock_acquire(&m->kick_lock);
    m->last_tid = m->pub.tid;
    m->left_at = clock_now();
    m->pub.tid = 0;
    lock_release(&m->kick_lock);
    m_set_domain(m, NULL);
    if (m->leader)
        m_set_role(m, WEFT_M_DEAD);
    else
        m_release(m);
    for (;;)
        sys(SYS_exit, status);
}

void m_kick(struct m *m, bool interrupt_call) {
    lock_acquire(&m->kick_lock);
    int tid = load_relaxed(&m->pub.tid);
    // The exchange pairs with the one in handoff_enter: either we see the call, or it waits for the signal.
    if (tid && !atomic_exchange(&m->kicked, true) &&
        ((!interrupt_call && handoff_is_in_call(m)) || sys(SYS_tgkill, process_id, tid, SIGURG) < 0))
        m->kicked = false;
    lock_release(&m->kick_lock);
}

void m_sleep(struct m *m, _Atomic unsigned *word, unsigned expected, int64_t deadline, bool realtime) {
    struct timespec until = time_to_spec(deadline);
    long operation = FUTEX_WAIT_BITSET_PRIVATE | (realtime ? FUTEX_CLOCK_REALTIME : 0);
    long args[6] = {(long)word, operation, expected, deadline == NEVER ? 0 : (long)&until, 0, -1};
    sys_interruptible(&m->interrupted, SYS_futex, args);
}

void m_wake_sleeper(_Atomic unsigned *word) {
    sys(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}
