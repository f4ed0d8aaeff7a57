// Lending an idle P to a G, which waits on its M for one descriptor rather than park.
//
// A lent P hears of no other work, so it is lent only while some other P is polling. A borrower counts itself
// in `lent` and then reads `polling`. The last poller to wake does the reverse, so one sees the other.
#pragma once

#include "sched/sched.h"

#include <poll.h>

// Whether the M's P has nothing else to do, and another is polling.
bool lend_is_possible(const struct m *m);
// Returns true if the descriptor has become ready. Gives up after a moment, at an interruption, or when the P
// is needed.
bool lend_for_poll(struct m *m, struct pollfd *entry, int64_t timeout);

void lend_recall(struct domain *domain);

// Call after a sequentially consistent decrease of `polling`.
static inline void lend_recall_if_needed(struct domain *domain) {
    if (unlikely(domain->lent) && !domain->polling)
        lend_recall(domain);
}
