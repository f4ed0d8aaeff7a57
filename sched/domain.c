// Creating, sharing and ending domains.
#include "sched/domain.h"

#include "sched/g.h"
#include "sched/handoff.h"
#include "sched/m.h"
#include "sched/os/alloc.h"
#include "sched/poller.h"

#include <string.h>

enum { PLACES_AT_ONCE = 256 };

static struct lock domains_lock;
static uint32_t last_id;
static unsigned living;

void domain_table_init(void) {
    domains_lock = (struct lock){0};
    weft_root.domains = NULL;
    weft_root.p_size = sizeof(struct p);
    living = 0;
}

static struct domain *find_record_locked(void) {
    struct domain *domain = weft_root.domains;
    while (domain && (domain->pub.g_count || domain->refs))
        domain = domain->pub.next;
    if (domain)
        return domain;
    domain = alloc(sizeof *domain);
    if (domain) {
        domain->pub.next = weft_root.domains;
        store_release(&weft_root.domains, domain);
    }
    return domain;
}

struct domain *domain_create(const struct domain *parent, struct change *change) {
    lock_acquire(&domains_lock);
    struct domain *domain = find_record_locked();
    if (domain) {
        alloc_free(domain->change.signature, domain->change.size);
        struct domain fresh = {
            .pub = {.ps = domain->pub.ps, .g_count = 1, .id = ++last_id, .cause = change->cause},
            .poller = domain->poller,
            .parent_id = parent ? parent->pub.id : 0,
            .private_files = parent && parent->private_files,
            .filter = parent ? parent->filter : NULL,
            .change = *change,
        };
        size_t link = offsetof(struct domain, pub.ps); // others follow `next` without the lock
        memcpy((char *)domain + link, (char *)&fresh + link, sizeof fresh - link);
        *change = (struct change){0};
        living++;
    }
    lock_release(&domains_lock);
    return domain;
}

static bool count_in(struct domain *domain) {
    uint32_t seen = domain->pub.g_count;
    while (seen)
        if (atomic_compare_exchange_weak(&domain->pub.g_count, &seen, seen + 1))
            return true;
    return false;
}

struct domain *domain_join(const struct domain *parent, const struct change *change) {
    if (!change->size || parent->private_files)
        return NULL;
    lock_acquire(&domains_lock);
    struct domain *domain = weft_root.domains;
    for (; domain; domain = domain->pub.next)
        if (domain->parent_id == parent->pub.id && domain->change.size == change->size &&
            memcmp(domain->change.signature, change->signature, change->size) == 0 && count_in(domain))
            break;
    lock_release(&domains_lock);
    return domain;
}

// A domain confined to fewer CPUs than the process started with gets no more Ps than it has CPUs.
static uint32_t count_ps(const struct domain *domain) {
    uint64_t mask[WEFT_MAX_PROCS / 64] = {0};
    uint32_t cpus = 0;
    if (domain->pub.cause != WEFT_CAUSE_AFFINITY || sys(SYS_sched_getaffinity, 0, sizeof mask, mask) < 0)
        return weft_root.gomaxprocs;
    for (size_t cpu = 0; cpu < WEFT_MAX_PROCS; cpu++)
        cpus += mask[cpu / 64] >> cpu % 64 & 1;
    return cpus < weft_root.gomaxprocs ? cpus : weft_root.gomaxprocs;
}

static bool share_locked(struct domain *domain) {
    if (!domain->pub.ps)
        domain->pub.ps = alloc_pages(weft_root.gomaxprocs * sizeof(struct p));
    if (domain->private_files || !domain->pub.ps || !poller_open(domain))
        return false;
    uint32_t total = count_ps(domain);
    domain->free_ps = NULL;
    domain->free = 0;
    for (uint32_t id = total; id-- > 0;) {
        struct p *p = domain_p(domain, id);
        *p = (struct p){.pub.id = (int32_t)id, .now = clock_now()};
        timers_init(&p->timers);
        p_put_free(domain, p);
    }
    domain->pub.p_count = total;
    if (m_start_monitor(domain))
        return true;
    domain->pub.p_count = 0;
    poller_close(domain);
    return false;
}

bool domain_share(struct domain *domain) {
    if (likely(load_acquire(&domain->shared)))
        return true;
    lock_acquire(&domain->share_lock);
    bool shared = domain->shared || share_locked(domain);
    domain->shared = shared;
    lock_release(&domain->share_lock);
    // The G that was alone here can give up its M now.
    for (struct m *m = weft_root.ms; shared && m; m = m->pub.next) {
        struct g *g = m->pub.g;
        if (g && m->pub.domain == domain && m->owned)
            g_alert(g, ATTEND_PLACE, false);
    }
    return shared;
}

void domain_wake_monitor(struct domain *domain) {
    if (atomic_exchange(&domain->monitor_asleep, 0))
        m_wake_sleeper(&domain->monitor_asleep);
}

void domain_admit(struct domain *domain, struct p *p) {
    uint32_t seen = p ? load_relaxed(&p->vacancies) : 0;
    if (likely(seen && atomic_compare_exchange_strong(&p->vacancies, &seen, seen - 1)))
        return;
    domain->pub.g_count += p ? PLACES_AT_ONCE : 1;
    if (p)
        p->vacancies += PLACES_AT_ONCE - 1;
}

static bool count_out_locked(struct domain *domain, uint32_t places, int status) {
    if (!places || atomic_fetch_sub(&domain->pub.g_count, places) > places)
        return false;
    if (--living == 0)
        sys(SYS_exit_group, status);
    domain->ending = true;
    domain->monitor_asleep = 0;
    m_wake_sleeper(&domain->monitor_asleep); // which sees the other threads out
    return true;
}

static void settle_locked(struct domain *domain) {
    uint32_t places = 0;
    for (uint32_t id = 0; id < domain->pub.p_count; id++)
        if (domain_p(domain, id)->vacancies)
            places += atomic_exchange(&domain_p(domain, id)->vacancies, 0);
    count_out_locked(domain, places, 0);
}

// Returns how many Gs the process has.
static uint32_t settle_all_locked(void) {
    uint32_t total = 0;
    for (struct domain *domain = weft_root.domains; domain; domain = domain->pub.next) {
        settle_locked(domain);
        total += domain->pub.g_count;
    }
    return total;
}

bool domain_has_vacancies(const struct domain *domain) {
    for (uint32_t id = 0; id < domain->pub.p_count; id++)
        if (domain_p(domain, id)->vacancies)
            return true;
    return false;
}

void domain_settle(struct domain *domain) {
    if (!domain_has_vacancies(domain))
        return;
    lock_acquire(&domains_lock);
    settle_locked(domain);
    lock_release(&domains_lock);
}

uint32_t domain_count_all_gs(void) {
    lock_acquire(&domains_lock);
    uint32_t total = settle_all_locked();
    lock_release(&domains_lock);
    return total;
}

APART bool domain_leave(struct domain *domain, int status) {
    lock_acquire(&domains_lock);
    settle_all_locked(); // other domains too: if this G is the last, its status is the process's
    bool ended = count_out_locked(domain, 1, status);
    lock_release(&domains_lock);
    return ended;
}

// The id of a thread that left long ago may be in use again.
static bool is_still_leaving(const struct m *m) {
    bool lately = (m->alive && !m->pub.tid) || clock_now() - m->left_at < SECOND;
    return !m->leader && lately && sys(SYS_tgkill, process_id, m->last_tid, 0) == 0;
}

void domain_await_ends(void) {
    unsigned attempt = 0;
    for (struct domain *domain = weft_root.domains; domain; domain = domain->pub.next)
        while (domain->ending && domain->refs)
            backoff(&attempt);
    for (struct m *m = weft_root.ms; m; m = m->pub.next)
        while (is_still_leaving(m))
            backoff(&attempt);
}
