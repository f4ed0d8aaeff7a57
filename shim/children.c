// A hash table of the children that threads other than main have created.
#include "shim/children.h"

#include "sched/g.h"
#include "sched/os/alloc.h"
#include "shim/pin.h"

#include <errno.h>
#include <string.h>

enum { CHILD_BUCKETS = 256, SWEPT_CHILDREN = 256 };

struct child {
    struct child *next;
    int pid, parent_id;
};

static struct lock children_lock;
static struct child *children[CHILD_BUCKETS];

static void remember(struct thread *t, int pid) {
    struct child *child = alloc(sizeof *child); // without it, the thread just keeps its M
    if (!child)
        return;
    lock_acquire(&children_lock);
    *child = (struct child){children[pid % CHILD_BUCKETS], pid, t->g.pub.id};
    children[pid % CHILD_BUCKETS] = child;
    lock_release(&children_lock);
}

static struct child **place_of_locked(int pid) {
    struct child **place = &children[(unsigned)pid % CHILD_BUCKETS];
    while (*place && (*place)->pid != pid)
        place = &(*place)->next;
    return place;
}

struct g *children_parent_of(int pid) {
    lock_acquire(&children_lock);
    const struct child *child = *place_of_locked(pid);
    struct g *parent = child ? g_find(child->parent_id) : NULL;
    lock_release(&children_lock);
    return parent;
}

void children_forget_if_gone(int pid) {
    if (!children[pid % CHILD_BUCKETS] || sys(SYS_kill, pid, 0) != -ESRCH)
        return;
    lock_acquire(&children_lock);
    struct child **place = place_of_locked(pid);
    struct child *child = *place;
    if (child)
        *place = child->next;
    lock_release(&children_lock);
    struct thread *parent = child ? thread_of(g_find(child->parent_id)) : NULL;
    if (parent) {
        lock_acquire(&parent->signals.lock); // keeps it from exiting
        if (!parent->exiting && parent->g.pub.id == child->parent_id)
            thread_unbond(parent);
        lock_release(&parent->signals.lock);
    }
    alloc_free(child, sizeof *child);
}

// Children that the kernel reaps are never waited for, so each new one has its whole bucket looked at.
static void forget_gone_neighbours(int pid) {
    int pids[SWEPT_CHILDREN], found = 0;
    lock_acquire(&children_lock);
    for (struct child *child = children[pid % CHILD_BUCKETS]; child && found < SWEPT_CHILDREN;
         child = child->next)
        pids[found++] = child->pid;
    lock_release(&children_lock);
    while (found > 0)
        children_forget_if_gone(pids[--found]);
}

void children_add(struct thread *t, int pid) {
    remember(t, pid);
    forget_gone_neighbours(pid); // itself too: another thread may have been quick to wait for it
}

void children_reset(void) {
    children_lock = (struct lock){0};
    memset(children, 0, sizeof children);
}
