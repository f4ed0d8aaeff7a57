// Waiting for the next piece of a fast stream.
#include "shim/stream.h"

#include "sched/lend.h"

bool stream_await_slowly(struct io *io) {
    struct m *m = m_self();
    struct file *file = io->file;
    bool borrows = lend_is_possible(m) && io_hold(io, READING) && file_leave_epoll(file) &&
                   io_start_timeout(io, READING);
    if (borrows && lend_until_readable(m, io->fd, call_time_left(io->t)))
        file_mark_quiet(file, io->version, 0); // no event will say that it is not
    else
        store_relaxed(&file->notes.pieces, 0);
    return borrows;
}
