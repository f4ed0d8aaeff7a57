// Domains: the Gs that share per-thread kernel state, such as credentials or affinity.
//
// A domain starts with one G, which has its M to itself and needs no other thread. When a second G arrives
// it becomes shared, and gains Ps, a poller and a monitor. It ends, with all its threads, when it is empty.
//
// So that Ps need not all write its `g_count`, that counts places rather than Gs. A P takes places in bulk
// for the Gs that it creates, and keeps those of the Gs that exit on it with status 0. The monitor gives
// these `vacancies` back at each tick, as does whoever needs the true number.
#pragma once

#include "sched/sched.h"

// Forgets every domain, at activation and after fork.
void domain_table_init(void);

// A domain with one G, which `change` leads to from `parent` (or NULL). It takes over the signature.
struct domain *domain_create(const struct domain *parent, struct change *change);

// The living domain that the same change from `parent` led to before, with one more G counted in it; or NULL.
struct domain *domain_join(const struct domain *parent, const struct change *change);

// Called by an M in the domain. Fails without descriptors, memory or threads.
bool domain_share(struct domain *domain);

// Counts a new G in, for a creator in the domain. `p` is the domain's P that it has, or NULL.
void domain_admit(struct domain *domain, struct p *p);

bool domain_has_vacancies(const struct domain *domain);
// Gives them back, which ends the domain if it is empty, and the process with its last domain.
void domain_settle(struct domain *domain);
uint32_t domain_count_all_gs(void);

// Counts a G out. Ends the process, with `status`, if that was its last. Returns whether the domain ended.
bool domain_leave(struct domain *domain, int status);

// Returns once the kernel has no thread of any domain that has ended.
void domain_await_ends(void);

void domain_wake_monitor(struct domain *domain);

// The monitor sleeps long only while a P is polling. Call this after a sequentially consistent change to
// `polling` or `free`: it pairs with the monitor's last look at those, after it has set `monitor_asleep`.
static inline void domain_rouse_monitor(struct domain *domain) {
    if (unlikely(domain->monitor_asleep))
        domain_wake_monitor(domain);
}
