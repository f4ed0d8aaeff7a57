// A P's timers: an intrusive heap, so arming one never allocates.
#pragma once

#include "sched/os/lock.h"

#include <stdint.h>

struct timer {
    int64_t when;
    struct timer *child, *sibling;
    struct timer *above;             // the parent of a first child, otherwise the previous sibling
    struct timers *_Atomic armed_in; // NULL once cancelled or taken
};

struct timers {
    struct lock lock;
    struct timer *root;
    struct timer *latest; // a timer armed lately, likely to be the last due
    _Atomic int64_t next; // when the root is due, or NEVER
};

void timers_init(struct timers *timers);
void timer_arm(struct timers *timers, struct timer *timer, int64_t when);

// Safe from any thread, also on a timer that is not armed.
void timer_cancel(struct timer *timer);

// Removes and returns the earliest timer if it is due at `now`.
struct timer *timers_take_due(struct timers *timers, int64_t now);
