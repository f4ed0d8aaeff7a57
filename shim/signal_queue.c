// Queues of pending signals, with the kernel's order and limits.
#include "sched/g.h"
#include "sched/os/alloc.h"
#include "shim/signal.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>

enum { FIRST_REALTIME = 32, INFO_BYTES = 48 }; // the kernel keeps no more of a siginfo

struct entry {
    struct link link;
    int info[INFO_BYTES / sizeof(int)]; // the number first
};

struct signal_queue process_signals;
static _Atomic unsigned long entries;

static struct entry *find_locked(struct signal_queue *queue, struct link *from, int number) {
    for (; from; from = ring_after(&queue->entries, from))
        if (container_of(from, struct entry, link)->info[0] == number)
            return container_of(from, struct entry, link);
    return NULL;
}

static bool is_at_limit(void) {
    struct rlimit limit = {0};
    sys(SYS_prlimit64, 0, RLIMIT_SIGPENDING, 0, &limit);
    return entries >= limit.rlim_cur;
}

long queue_add_locked(struct signal_queue *queue, const siginfo_t *info) {
    bool realtime = info->si_signo >= FIRST_REALTIME;
    if (!realtime && queue->pending & SIGNAL_BIT(info->si_signo))
        return 0;
    bool refusable = realtime && info->si_code < 0 && info->si_code != SI_TIMER;
    struct entry *entry = refusable && is_at_limit() ? NULL : alloc(sizeof *entry);
    if (entry) {
        memcpy(entry->info, info, INFO_BYTES);
        ring_append(&queue->entries, &entry->link);
        entries++;
    } else if (refusable) {
        return -EAGAIN;
    }
    queue->pending |= SIGNAL_BIT(info->si_signo); // without an entry, it arrives without its details
    return 0;
}

static void describe(const struct entry *entry, int number, siginfo_t *info) {
    *info = (siginfo_t){.si_signo = number};
    if (entry)
        memcpy(info, entry->info, INFO_BYTES);
}

int queue_take(struct signal_queue *queue, uint64_t set, siginfo_t *info) {
    if (!(queue->pending & set))
        return 0;
    lock_acquire(&queue->lock);
    set &= queue->pending;
    int number = __builtin_ffsl((long)(set & SIGNALS_FAULTS ? set & SIGNALS_FAULTS : set));
    struct entry *entry = find_locked(queue, queue->entries, number);
    if (number) {
        describe(entry, number, info);
        if (!entry || !find_locked(queue, ring_after(&queue->entries, &entry->link), number))
            queue->pending &= ~SIGNAL_BIT(number);
    }
    if (entry) {
        ring_remove(&queue->entries, &entry->link);
        entries--;
    }
    lock_release(&queue->lock);
    alloc_free(entry, sizeof *entry);
    return number;
}

bool queue_peek(struct signal_queue *queue, int number, siginfo_t *info) {
    lock_acquire(&queue->lock);
    bool pending = queue->pending & SIGNAL_BIT(number);
    if (pending)
        describe(find_locked(queue, queue->entries, number), number, info);
    lock_release(&queue->lock);
    return pending;
}

void queue_discard(struct signal_queue *queue, uint64_t set) {
    siginfo_t info;
    while (queue_take(queue, set, &info))
        continue;
}

void queue_discard_everywhere(uint64_t set) {
    struct g *g = NULL;
    queue_discard(&process_signals, set);
    for (size_t at = 0; entries && (g = g_each(&at));)
        queue_discard(&thread_of(g)->signals, set);
    if (signals_unwatched & set)
        signal_route();
}

void queue_after_fork(struct thread *t) {
    t->signals = process_signals = (struct signal_queue){0};
    entries = 0;
}

int signal_take(struct thread *t, uint64_t set, siginfo_t *info) {
    int number = queue_take(&t->signals, set, info);
    if (number)
        return number;
    number = queue_take(&process_signals, set, info);
    if (number && signals_unwatched & SIGNAL_BIT(number))
        signal_route();
    return number;
}
