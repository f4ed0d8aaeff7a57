// What the scheduler needs of netpoll: one poller for each shared domain.
#pragma once

#include "sched/sched.h"

#include <sys/epoll.h>

// A whole batch fits in a P's ring.
enum { POLL_BATCH = 128 };

struct poll_batch {
    int length;
    int64_t began; // each event held at some later time
    struct epoll_event events[POLL_BATCH];
};

bool poller_open(struct domain *domain);
void poller_close(struct domain *domain);

// Collects events, waiting up to `timeout` (which may be 0 or NEVER) or until the M is interrupted.
void poller_wait(struct m *m, int64_t timeout, struct poll_batch *batch);
// Wakes the Gs that the events concern. Returns whether one was a `poller_signal`.
bool poller_dispatch(const struct poll_batch *batch);

// Wakes one waiting M, or failing that reaches the next to poll.
void poller_signal(struct domain *domain);

// Whether any G has ever waited on it.
bool poller_is_used(const struct domain *domain);
