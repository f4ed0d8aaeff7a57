// The one retry loop for calls that wait on a descriptor.
#include "shim/io.h"

#include "shim/signal.h"
#include "shim/stream.h"

#include <poll.h>

long io_call_unchanged(struct io *io, bool blocks) {
    long args[6];
    call_args(io->t, args);
    args[0] = io->fd;
    return kernel_call(io->t, call_number(io->t), args, blocks);
}

long io_block_unchanged(struct io *io) {
    return io_call_unchanged(io, false);
}

static short events_for(enum direction direction) {
    return direction == READING ? POLLIN : POLLOUT;
}

static void begin(struct thread *t, enum direction direction) {
    if (t->waiting)
        return;
    call_wait_until(t, NEVER, false);
    t->wait.io.wait =
        (struct file_wait){.g = &t->g, .events = (uint16_t)events_for(direction), .queue = direction};
    t->wait.io.done = 0;
    t->wait.io.timed_out = -EAGAIN;
    t->wait.io.in_kernel = t->wait.io.timed = false;
}

static bool hold(struct io *io, enum direction direction, bool announce) {
    struct thread *t = io->t;
    begin(t, direction);
    return t->wait.io.wait.file || file_hold(&t->wait.io.wait, io->file, io->version, announce);
}

bool io_hold(struct io *io, enum direction direction) {
    return hold(io, direction, true);
}

long io_resume_if_cut_short(struct io *io, long result, size_t wanted) {
    if (result <= 0 || (size_t)result >= wanted || !load_relaxed(&m_self()->interrupted))
        return result;
    program_serve_m(m_self());
    io->more = io->file && !signal_is_due(io->t);
    return result;
}

long io_pass_gate(struct io *io, enum direction direction, bool only_if_ready) {
    struct thread *t = io->t;
    struct pollfd entry = {.fd = io->fd, .events = events_for(direction)};
    if (!io_hold(io, direction))
        return IO_GATED;
    if (!t->wait.io.wait.in_gate && !file_enter_gate(&t->wait.io.wait))
        return -EAGAIN;
    return only_if_ready && sys(SYS_poll, &entry, 1, 0) == 0 ? -EAGAIN : 0;
}

static long end(struct io *io, long result) {
    struct thread *t = io->t;
    if (call_is_unfinished(result)) {
        hazard_clear(HAZARD_CALL);
        return result;
    }
    if (unlikely(io->done) && io->file && io->file->notes.tcp)
        descriptor_keep_error(io->file, result);
    if (t->waiting)
        file_release(&t->wait.io.wait);
    if (io->may_follow_signal)
        signal_catch_up(t);
    if (unlikely(io->done) && result == -EPIPE)
        signal_collect(t);
    return io->done ? (long)io->done + (result > 0 ? result : 0) : result;
}

// The file was closed before the call could hold it: then the call came second, unless it has had an effect.
static long lost_race(struct io *io) {
    io->t->waiting = false;
    return io->done ? (long)io->done : CALL_AGAIN;
}

// Fails in non-blocking mode.
static bool start_timeout(struct io *io, enum direction direction) {
    struct thread *t = io->t;
    int64_t patience = descriptor_patience(io->file, io->fd, direction);
    if (patience == 0)
        return false;
    begin(t, direction);
    t->wait.io.timed = true;
    if (patience != NEVER)
        t->deadline = time_add(clock_now(), patience);
    return true;
}

// Returns CALL_PARK, CALL_AGAIN, or why the call ends instead.
static long await(struct io *io, const struct io_method *method) {
    struct thread *t = io->t;
    bool first = !t->waiting || !t->wait.io.timed;
    if (first && !start_timeout(io, method->direction))
        return end(io, -EAGAIN);
    if (!first && call_is_overdue(t))
        return end(io, t->wait.io.timed_out);
    if (unlikely(signal_is_due(t))) {
        if (!first)
            return end(io, t->deadline == NEVER ? -ERESTARTSYS : -ERESTARTNOHAND);
        // Data beats a signal, and a first attempt may have gone by what the record knew, which can be stale.
        return hold(io, method->direction, false) ? end(io, CALL_AGAIN) : lost_race(io);
    }
    if (stream_is_fast(io->file) && stream_await(&t->wait.io.wait, io->file, io->version, call_time_left(t)))
        return CALL_AGAIN;
    switch (file_await(&t->wait.io.wait, io->file, io->version)) {
    case AWAIT_LISTED:
        return call_park(t, method->reason, (uint32_t)call_arg(t, 0));
    case AWAIT_GONE:
        return lost_race(io);
    case AWAIT_UNPOLLABLE:
        t->wait.io.in_kernel = true;
        break;
    case AWAIT_AGAIN:
        break;
    }
    return CALL_AGAIN;
}

static long in_kernel(struct io *io, const struct io_method *method) {
    unsigned kind = io->file ? load_relaxed(&io->file->kind) : FILE_REGULAR;
    // If Weft has to interrupt the call, its number may mean another file by then.
    if (kind != FILE_REGULAR && kind != FILE_CLOSING && !hold(io, method->direction, false))
        return IO_GATED;
    bool terminal = kind == FILE_TERMINAL;
    if (terminal)
        signal_show_terminal_bits(io->t);
    long result = method->block(io);
    if (terminal)
        signal_sync_mask(io->t);
    return result;
}

static bool is_waitable(const struct file *file) {
    unsigned kind = file ? load_relaxed(&file->kind) : FILE_UNKNOWN;
    return kind >= FILE_SOCKET && kind <= FILE_SIGNALS;
}

long io_run(struct thread *t, const struct io_method *method) {
    struct io io = {.t = t, .fd = (int)call_arg(t, 0)};
    if (t->waiting && t->wait.io.wait.file) {
        io.file = t->wait.io.wait.file;
        io.done = t->wait.io.done;
        if ((io.fd = file_resume(&t->wait.io.wait)) < 0)
            return end(&io, -EBADF);
        if (unlikely(load_relaxed(&io.file->kind) == FILE_UNKNOWN))
            descriptor_classify(io.fd);
    } else if (likely(!t->g.domain->private_files)) {
        io.file = descriptor_find(io.fd);
        if (io.file && unlikely(load_relaxed(&io.file->hidden)))
            return file_is_hidden(io.fd) ? -EBADF : CALL_AGAIN;
    }
    io.version = io.file ? load_acquire(&io.file->version) : 0;

    bool parks = is_waitable(io.file) && !call_stays_in_kernel(t) && !(t->waiting && t->wait.io.in_kernel);
    io.may_follow_signal = method->direction == READING && is_waitable(io.file) && !io.file->notes.tcp;
    long result = method->direction == WRITING && !io.done ? descriptor_take_error(io.file) : 0;
    if (likely(result == 0))
        result = parks ? method->attempt(&io) : IO_IN_KERNEL;
    if (result == -EAGAIN && !io.never_waits)
        return await(&io, method);
    if (result == IO_IN_KERNEL)
        result = in_kernel(&io, method);
    if (unlikely(result == 0) && method->direction == READING && !io.done)
        result = descriptor_take_error(io.file);
    // A call that is to be made again must get the same file, as it would have in the kernel.
    if (likely(!io.more && result != IO_GATED && (result != CALL_AGAIN || !io.file)))
        return end(&io, result);
    begin(t, method->direction);
    if (io.more)
        t->wait.io.done = io.done += (size_t)result;
    hazard_clear(HAZARD_CALL);
    if (io.file && file_hold(&t->wait.io.wait, io.file, io.version, false))
        return CALL_AGAIN;
    return lost_race(&io);
}
