// Waiting for the next piece of a fast stream.
#include "shim/stream.h"

#include "sched/lend.h"

bool stream_await_slowly(struct io *io) {
    struct m *m = m_self();
    struct file *file = io->file;
    // A timeout starts only after the loan, so it must be long enough for the kernel to be as inexact.
    bool ready = lend_is_possible(m) && descriptor_patience(file, io->fd, READING) >= SECOND &&
                 io_hold(io, READING) && file_leave_epoll(file) && lend_until_readable(m, io->fd);
    if (ready)
        file_mark_quiet(file, io->version, 0); // no event will say that it is not
    else
        store_relaxed(&file->notes.pieces, 0);
    return ready;
}
