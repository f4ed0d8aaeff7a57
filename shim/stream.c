// Waiting for the next piece of a fast stream.
#include "shim/stream.h"

#include "sched/lend.h"

// Anything but plain readiness is left for epoll to report, so that the record learns of it.
static bool await_on_loan(struct m *m, const struct file_wait *wait, int64_t timeout) {
    struct pollfd entry = {m->hazards[HAZARD_CALL], (short)(wait->events | POLLRDHUP | POLLPRI), 0};
    return lend_for_poll(m, &entry, timeout) &&
           !(entry.revents & (POLLERR | POLLHUP | POLLRDHUP | POLLPRI | POLLNVAL));
}

bool stream_await(struct file_wait *wait, struct file *file, uint64_t version, int64_t timeout) {
    struct m *m = m_self();
    uint8_t flow = load_relaxed(&file->notes.flow);
    bool ready = flow && lend_is_possible(m) && file_hold(wait, file, version, true) &&
                 file_leave_epoll(file) && await_on_loan(m, wait, timeout);
    store_relaxed(&file->notes.flow, ready ? flow - 1 : 0);
    if (ready)
        file_mark_quiet(file, version, 0); // no event will say that it is not
    return ready;
}
