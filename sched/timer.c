// A pairing heap with one addition. Servers arm the same timeout over and over and nearly always cancel it,
// so a timer that is due after the latest one becomes that one's child. Such timers form a chain, in which
// arming, cancelling and expiring are all O(1).
#include "sched/timer.h"

#include "sched/os/clock.h"
#include "sched/os/sys.h"

void timers_init(struct timers *timers) {
    *timers = (struct timers){.next = NEVER};
}

static void adopt(struct timer *parent, struct timer *child) {
    child->above = parent;
    child->sibling = parent->child;
    if (child->sibling)
        child->sibling->above = child;
    parent->child = child;
}

static struct timer *meld(struct timer *a, struct timer *b) {
    if (!a || !b)
        return a ? a : b;
    struct timer *earlier = b->when < a->when ? b : a;
    adopt(earlier, earlier == a ? b : a);
    return earlier;
}

// The two passes that give the heap its amortised bound: pair neighbours, then fold from the far end.
static struct timer *meld_siblings(struct timer *first) {
    struct timer *pairs = NULL;
    while (first) {
        struct timer *second = first->sibling;
        struct timer *rest = second ? second->sibling : NULL;
        struct timer *pair = meld(first, second);
        pair->sibling = pairs;
        pairs = pair;
        first = rest;
    }
    struct timer *root = NULL;
    while (pairs) {
        struct timer *rest = pairs->sibling;
        root = meld(root, pairs);
        pairs = rest;
    }
    return root;
}

static void set_root(struct timers *timers, struct timer *root) {
    timers->root = root;
    if (root)
        root->above = root->sibling = NULL;
    store_relaxed(&timers->next, root ? root->when : NEVER);
}

// The timer's children, melded, are no earlier than its parent, and so can take its place.
static void remove_locked(struct timers *timers, struct timer *timer) {
    struct timer *heir = meld_siblings(timer->child);
    if (timers->latest == timer)
        timers->latest = timer->above;
    if (timer == timers->root) {
        set_root(timers, heir);
    } else {
        if (heir) {
            heir->sibling = timer->sibling;
            if (heir->sibling)
                heir->sibling->above = heir;
        } else {
            heir = timer->sibling;
        }
        if (heir)
            heir->above = timer->above;
        *(timer->above->child == timer ? &timer->above->child : &timer->above->sibling) = heir;
    }
    store_release(&timer->armed_in, NULL); // the owner may arm it again at once
}

APART void timer_arm(struct timers *timers, struct timer *timer, int64_t when) {
    timer->when = when;
    timer->child = NULL;
    lock_acquire(&timers->lock);
    store_relaxed(&timer->armed_in, timers);
    if (timers->latest && timers->latest->when <= when)
        adopt(timers->latest, timer);
    else
        set_root(timers, meld(timers->root, timer));
    timers->latest = timer;
    lock_release(&timers->lock);
}

static APART void cancel(struct timers *timers, struct timer *timer) {
    lock_acquire(&timers->lock);
    if (load_relaxed(&timer->armed_in))
        remove_locked(timers, timer);
    lock_release(&timers->lock);
}

void timer_cancel(struct timer *timer) {
    struct timers *timers = load_acquire(&timer->armed_in);
    if (timers)
        cancel(timers, timer);
}

struct timer *timers_take_due(struct timers *timers, int64_t now) {
    if (load_relaxed(&timers->next) > now)
        return NULL;
    lock_acquire(&timers->lock);
    struct timer *due = timers->root && timers->root->when <= now ? timers->root : NULL;
    if (due)
        remove_locked(timers, due);
    lock_release(&timers->lock);
    return due;
}
