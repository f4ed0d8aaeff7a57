// The epoll instance behind each shared domain.
#include "netpoll/epoll.h"

#include "netpoll/wait.h"
#include "sched/os/alloc.h"

#include <errno.h>
#include <sys/eventfd.h>

// An event's data is a watch, SIGNALLED, or a record's address under the low bits of its generation.
enum { SIGNALLED = WATCH_COUNT, GENERATION_SHIFT = 48 };

struct poller {
    struct file *epoll, *signal;
    _Atomic bool used;
};

static long control(const struct poller *poller, int operation, int fd, uint32_t events, uint64_t data) {
    struct epoll_event event = {.events = events | EPOLLET, .data.u64 = data};
    long result = sys(SYS_epoll_ctl, hidden_use(poller->epoll), operation, fd, &event);
    hazard_clear(HAZARD_OWN);
    return result;
}

static bool watch_own(const struct poller *poller, struct file *file, uint64_t data) {
    if (!file)
        return false;
    lock_acquire(&file->lock); // keeps it on its number
    bool added = control(poller, EPOLL_CTL_ADD, file->fd, EPOLLIN, data) == 0;
    lock_release(&file->lock);
    return added;
}

bool poller_open(struct domain *domain) {
    if (!domain->poller && !(domain->poller = alloc(sizeof(struct poller))))
        return false;
    struct poller *poller = domain->poller;
    poller->used = false;
    poller->epoll = hidden_adopt(sys(SYS_epoll_create1, EPOLL_CLOEXEC));
    poller->signal = hidden_adopt(sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK));
    bool opened = poller->epoll && watch_own(poller, poller->signal, SIGNALLED);
    for (int watch = 0; watch < WATCH_COUNT; watch++)
        opened = opened && watch_own(poller, program_watched_file(watch), (uint64_t)watch);
    if (!opened)
        poller_close(domain);
    return opened;
}

static bool is_registered_with(const struct file *file, const void *poller) {
    return file->poller == poller;
}

void poller_close(struct domain *domain) {
    struct poller *poller = domain->poller;
    if (poller->used)
        epoll_evict(is_registered_with, poller);
    hidden_close(poller->epoll);
    hidden_close(poller->signal);
}

void epoll_evict(bool (*chosen)(const struct file *file, const void *argument), const void *argument) {
    struct file *file = NULL;
    for (long fd = 0; (file = file_next(&fd)); fd++) {
        lock_acquire(&file->lock);
        if (file->poller && chosen(file, argument)) {
            epoll_unregister_locked(file);
            file_wake_all_locked(file);
        }
        lock_release(&file->lock);
    }
}

bool epoll_register_locked(struct file *file, struct poller *poller, uint32_t interest) {
    uint64_t data = (uintptr_t)file | load_relaxed(&file->version) >> 32 << GENERATION_SHIFT;
    long result = control(poller, file->poller ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, file->fd, interest, data);
    if (result == -EEXIST) // the record was reset while the file stayed open
        result = control(poller, EPOLL_CTL_MOD, file->fd, interest, data);
    if (result < 0)
        return false;
    file->poller = poller;
    file->interest = interest;
    if (!load_relaxed(&poller->used))
        poller->used = true;
    return true;
}

void epoll_unregister_locked(struct file *file) {
    if (file->poller)
        control(file->poller, EPOLL_CTL_DEL, file->fd, 0, 0);
    file->poller = NULL;
    file->interest = 0;
}

void poller_wait(struct m *m, int64_t timeout, struct poll_batch *batch) {
    struct poller *poller = m->pub.domain->poller;
    struct timespec limit = time_to_spec(timeout);
    count(m, WEFT_COUNT_POLLS);
    if (m->pub.p)
        store_relaxed(&m->pub.p->polls, load_relaxed(&m->pub.p->polls) + 1);
    batch->began = clock_now();
    long args[6] = {hidden_use(poller->epoll), (long)batch->events, POLL_BATCH,
                    timeout == NEVER ? 0 : (long)&limit};
    long length = timeout > 0 ? sys_interruptible(&m->interrupted, SYS_epoll_pwait2, args)
                              : sys(SYS_epoll_wait, args[0], batch->events, POLL_BATCH, 0);
    hazard_clear(HAZARD_OWN);
    batch->length = length > 0 ? (int)length : 0;
}

static struct file *file_of(uint64_t data) {
    return (struct file *)(data & ((UINT64_C(1) << GENERATION_SHIFT) - 1));
}

bool poller_dispatch(const struct poll_batch *batch) {
    bool signalled = false;
    for (int i = 0; i < batch->length; i++) {
        __builtin_prefetch(file_of(batch->events[i].data.u64), 1);
        __builtin_prefetch((char *)file_of(batch->events[i].data.u64) + CACHE_LINE, 1);
    }
    for (int i = 0; i < batch->length; i++)
        if (batch->events[i].data.u64 > SIGNALLED)
            file_prefetch_waiter(file_of(batch->events[i].data.u64));
    for (int i = 0; i < batch->length; i++) {
        uint64_t data = batch->events[i].data.u64;
        if (likely(data > SIGNALLED))
            file_notify(file_of(data), (uint16_t)(data >> GENERATION_SHIFT), batch->events[i].events,
                        batch->began);
        else if (data == SIGNALLED)
            signalled = true;
        else
            program_watch_fired((enum watch)data);
    }
    return signalled;
}

// Each write is a new edge, so nobody needs to read the counter.
void poller_signal(struct domain *domain) {
    sys(SYS_write, hidden_use(domain->poller->signal), &(uint64_t){1}, sizeof(uint64_t));
    hazard_clear(HAZARD_OWN);
}

bool poller_is_used(const struct domain *domain) {
    return load_relaxed(&domain->poller->used);
}
