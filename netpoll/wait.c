// Listing Gs on descriptor records, and waking them.
#include "netpoll/wait.h"

#include "netpoll/epoll.h"

enum {
    ALWAYS = EPOLLERR | EPOLLHUP,
    TROUBLES = ALWAYS | EPOLLRDHUP | EPOLLPRI,
    // Writability is added only on demand: Unix sockets report it each time the peer reads.
    BASIC_INTEREST = EPOLLIN | EPOLLRDNORM | TROUBLES,
};

static bool hold_locked(struct file_wait *wait, struct file *file, uint64_t version) {
    if (wait->file)
        return true;
    if (!file_is_same(file, version) || file->hidden || file->kind == FILE_CLOSING)
        return false;
    wait->file = file;
    file->users++;
    return true;
}

bool file_hold(struct file_wait *wait, struct file *file, uint64_t version, bool announce) {
    lock_acquire(&file->lock);
    bool held = hold_locked(wait, file, version);
    if (held && announce)
        store_relaxed(&m_self()->hazards[HAZARD_CALL], load_relaxed(&file->fd));
    lock_release(&file->lock);
    return held;
}

static void leave_gate_locked(struct file_wait *wait) {
    if (wait->in_gate)
        wait->file->gate[wait->queue] = wait->in_gate = false;
}

static enum await await_locked(struct file_wait *wait, struct file *file, uint64_t version) {
    if (!hold_locked(wait, file, version))
        return AWAIT_GONE;
    leave_gate_locked(wait);
    if (load_relaxed(&file->version) != version)
        return AWAIT_AGAIN;
    uint32_t interest = file->interest | wait->events | BASIC_INTEREST;
    if (interest != file->interest &&
        !epoll_register_locked(file, file->poller ? file->poller : wait->g->domain->poller, interest))
        return AWAIT_UNPOLLABLE;
    wait->arrived = 0;
    file->last_waiter = wait->g;
    ring_append(&file->waiters[wait->queue], &wait->link);
    return AWAIT_LISTED;
}

enum await file_await(struct file_wait *wait, struct file *file, uint64_t version) {
    hazard_clear(HAZARD_CALL);
    lock_acquire(&file->lock);
    enum await result = await_locked(wait, file, version);
    lock_release(&file->lock);
    return result;
}

static void unlist_locked(struct file_wait *wait) {
    if (link_is_listed(&wait->link))
        ring_remove(&wait->file->waiters[wait->queue], &wait->link);
}

int file_resume(struct file_wait *wait) {
    struct file *file = wait->file;
    lock_acquire(&file->lock);
    unlist_locked(wait);
    int fd = load_relaxed(&file->fd);
    store_relaxed(&m_self()->hazards[HAZARD_CALL], fd); // a mover takes the lock before it looks
    lock_release(&file->lock);
    return fd;
}

bool file_enter_gate(struct file_wait *wait) {
    struct file *file = wait->file;
    lock_acquire(&file->lock);
    if (!file->gate[wait->queue])
        file->gate[wait->queue] = wait->in_gate = true;
    lock_release(&file->lock);
    return wait->in_gate;
}

static void wake_locked(struct link *link) {
    struct file_wait *wait = container_of(link, struct file_wait, link);
    unlist_locked(wait);
    g_wake(wait->g);
}

static void advance_version_locked(struct file *file) {
    uint64_t version = load_relaxed(&file->version);
    store_release(&file->version, (version >> 32 << 32) | (uint32_t)(version + 1));
}

void file_release(struct file_wait *wait) {
    struct file *file = wait->file;
    if (!file)
        return;
    hazard_clear(HAZARD_CALL);
    lock_acquire(&file->lock);
    unlist_locked(wait);
    if (wait->in_gate)
        advance_version_locked(file); // for a G that found the gate shut and is about to await
    leave_gate_locked(wait);
    if (wait->queue != POLLING && file->waiters[wait->queue])
        wake_locked(file->waiters[wait->queue]);
    bool last = --file->users == 0 && file->hidden;
    lock_release(&file->lock);
    wait->file = NULL;
    if (unlikely(last))
        hidden_close(file);
}

bool file_leave_epoll(struct file *file) {
    lock_acquire(&file->lock);
    bool alone = file->users == 1;
    if (alone)
        epoll_unregister_locked(file);
    lock_release(&file->lock);
    return alone;
}

void file_forget_troubles(struct file *file) {
    lock_acquire(&file->lock);
    if (file->poller) {
        epoll_unregister_locked(file);
        store_relaxed(&file->troubles, 0);
        file_wake_all_locked(file);
    }
    lock_release(&file->lock);
}

void file_notify(struct file *file, uint16_t generation, uint32_t events, int64_t after) {
    lock_acquire(&file->lock);
    if ((uint16_t)(load_relaxed(&file->version) >> 32) != generation) {
        lock_release(&file->lock);
        return;
    }
    store_relaxed(&file->troubles, load_relaxed(&file->troubles) | (events & TROUBLES));
    advance_version_locked(file);
    if (file->waiters[READING] && events & (EPOLLIN | TROUBLES))
        wake_locked(file->waiters[READING]);
    if (file->waiters[WRITING] && events & (EPOLLOUT | ALWAYS))
        wake_locked(file->waiters[WRITING]);
    for (struct link *link = file->waiters[POLLING], *next; link; link = next) {
        struct file_wait *wait = container_of(link, struct file_wait, link);
        next = ring_after(&file->waiters[POLLING], link);
        if (events & (wait->events | ALWAYS)) {
            wait->arrived = (uint16_t)events;
            wait->arrived_after = after;
            wake_locked(link);
        }
    }
    lock_release(&file->lock);
}

void file_wake_all_locked(struct file *file) {
    advance_version_locked(file);
    for (size_t queue = 0; queue < COUNT_OF(file->waiters); queue++)
        while (file->waiters[queue])
            wake_locked(file->waiters[queue]);
}
