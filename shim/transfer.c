// The read, write, receive and send families.
#include "shim/blocks.h"
#include "shim/io.h"
#include "shim/procfs.h"
#include "shim/rest.h"
#include "shim/signal.h"
#include "shim/socket.h"
#include "shim/stream.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum {
    HANGUPS = POLLHUP | POLLRDHUP,
    // With these a call is left to the kernel: its waits, if any, cannot be pieced together.
    RECEIVES_SPECIALLY = MSG_ERRQUEUE | MSG_OOB,
    SENDS_SPECIALLY = MSG_ERRQUEUE | MSG_FASTOPEN | MSG_ZEROCOPY | MSG_OOB,
};

static bool has_one_buffer(long number) {
    return number == SYS_read || number == SYS_write || number == SYS_recvfrom || number == SYS_sendto;
}

static bool has_message(long number) {
    return number == SYS_recvmsg || number == SYS_sendmsg;
}

static int flags_of(const struct thread *t) {
    long number = call_number(t);
    return has_message(number)                              ? (int)call_arg(t, 2)
           : number == SYS_recvfrom || number == SYS_sendto ? (int)call_arg(t, 3)
                                                            : 0;
}

static bool find_rest(const struct thread *t, size_t done, struct rest *rest) {
    struct iovec only = {(void *)call_arg(t, 1), (size_t)call_arg(t, 2)};
    if (has_one_buffer(call_number(t)))
        return rest_of_vector(rest, (uintptr_t)&only, 1, done);
    if (has_message(call_number(t)))
        return rest_of_message(rest, (uintptr_t)call_arg(t, 1), done);
    return rest_of_vector(rest, (uintptr_t)call_arg(t, 1), (size_t)call_arg(t, 2), done);
}

static APART size_t size_of_parts(const struct thread *t) {
    struct rest rest;
    return find_rest(t, 0, &rest) ? rest.size : 0;
}

static size_t whole_size(const struct thread *t) {
    size_t size = (size_t)call_arg(t, 2);
    return !has_one_buffer(call_number(t)) ? size_of_parts(t)
           : size < LONGEST_TRANSFER       ? size
                                           : LONGEST_TRANSFER;
}

static long expect_more(struct io *io, long result) {
    io->more = result > 0 && io->done + (size_t)result < whole_size(io->t);
    return result;
}

// Goes on from `done`, or starts a call whose buffers are not in the form that the kernel needs.
static APART long transfer_rest(struct io *io, enum direction direction, bool blocking) {
    struct rest rest;
    if (!find_rest(io->t, io->done, &rest) || rest.size == 0)
        return io->done ? 0 : IO_IN_KERNEL;
    long number = direction == READING ? SYS_preadv2 : SYS_pwritev2;
    long args[6] = {io->fd, (long)rest.parts,         (long)rest.message.msg_iovlen, -1,
                    0,      blocking ? 0 : RWF_NOWAIT};
    if (io->file && io->file->kind == FILE_SOCKET) {
        number = direction == READING ? SYS_recvmsg : SYS_sendmsg;
        args[1] = (long)&rest.message;
        args[2] = flags_of(io->t) | (blocking ? 0 : MSG_DONTWAIT) |
                  (io->done && direction == WRITING ? MSG_NOSIGNAL : 0);
    }
    return blocking ? kernel_call(io->t, number, args, false) : sys_args(number, args);
}

static inline long try_socket(struct io *io, enum direction direction) {
    const struct thread *t = io->t;
    long number = call_number(t), flags = flags_of(t) | MSG_DONTWAIT;
    if (unlikely(io->done))
        return transfer_rest(io, direction, false);
    if (number == SYS_read || number == SYS_write)
        return likely(call_arg(t, 2)) ? sys(direction == READING ? SYS_recvfrom : SYS_sendto, io->fd,
                                            call_arg(t, 1), call_arg(t, 2), flags)
                                      : IO_IN_KERNEL;
    if (has_one_buffer(number))
        return sys(number, io->fd, call_arg(t, 1), call_arg(t, 2), flags, call_arg(t, 4), call_arg(t, 5));
    return has_message(number) ? sys(number, io->fd, call_arg(t, 1), flags)
                               : transfer_rest(io, direction, false);
}

// Pipes and the like: RWF_NOWAIT where the kernel has it, and otherwise only once they poll as ready.
static long try_other(struct io *io, enum direction direction) {
    struct file *file = io->file;
    long number = call_number(io->t);
    if (number != SYS_read && number != SYS_write && number != SYS_readv && number != SYS_writev &&
        number != SYS_preadv2 && number != SYS_pwritev2)
        return IO_IN_KERNEL;
    if (!file->notes.no_nowait) {
        long result = transfer_rest(io, direction, false);
        if (result != -EOPNOTSUPP)
            return result;
        file->notes.no_nowait = true;
    }
    size_t smallest = file->kind == FILE_SIGNALS  ? sizeof(struct signalfd_siginfo)
                      : file->kind == FILE_EVENTS ? sizeof(uint64_t)
                                                  : 1;
    long wrong_way =
        (sys(SYS_fcntl, io->fd, F_GETFL) & O_ACCMODE) == (direction == READING ? O_WRONLY : O_RDONLY);
    if (wrong_way || whole_size(io->t) < smallest || descriptor_is_nonblocking(file, io->fd))
        return IO_IN_KERNEL;
    long refusal = io_pass_gate(io, direction, true);
    return refusal ? refusal : IO_IN_KERNEL;
}

// The kernel cannot see the signals that are pending here, so they are lent to it for one record at a time.
static APART long read_lent_signals(struct io *io) {
    struct thread *t = io->t;
    struct signalfd_siginfo record;
    struct pollfd entry = {.fd = io->fd, .events = POLLIN};
    struct rest rest;
    size_t done = 0;
    if (has_message(call_number(t)) || call_number(t) == SYS_recvfrom)
        return 0;
    for (uint64_t lent; find_rest(t, done, &rest) && rest.size >= sizeof record && (lent = signal_lend(t));
         done += sizeof record) {
        bool got = sys(SYS_poll, &entry, 1, 0) > 0 && sys(SYS_read, io->fd, &record, sizeof record) > 0;
        signal_take_back(t, lent, got ? (int)record.ssi_signo : 0);
        if (!got)
            break;
        if (!rest_fill(&rest, &record, sizeof record))
            return done ? (long)done : -EFAULT;
    }
    return (long)done;
}

// After a short or failed read of plain TCP the next would only fail, unless something other than data has
// happened.
static inline bool ends_drained(const struct io *io) {
    const struct file *file = io->file;
    return file->notes.plain_tcp && descriptor_is_sole(file) && !load_relaxed(&file->troubles) &&
           has_one_buffer(call_number(io->t)) && call_arg(io->t, 2) && !(flags_of(io->t) & ~MSG_DONTWAIT);
}

static inline long receive_plainly(struct io *io) {
    struct thread *t = io->t;
    struct file *file = io->file;
    if (!t->waiting && !file->notes.nonblocking && !io->never_waits &&
        file_is_quiet(file, io->version, POLLIN))
        return -EAGAIN;
    long result = try_socket(io, READING);
    if (result == -EAGAIN || (result > 0 && result < call_arg(t, 2)))
        file_mark_quiet(file, io->version, POLLIN | POLLRDNORM | POLLPRI | POLLRDHUP);
    return unlikely(result == -ENOTSOCK) ? IO_IN_KERNEL : result;
}

static bool wants_control_data(const struct thread *t) {
    uint64_t size = 0;
    return call_number(t) == SYS_recvmsg &&
           user_get64(&size, (uintptr_t)call_arg(t, 1) + offsetof(struct msghdr, msg_controllen)) && size;
}

// Whether a read with MSG_WAITALL on a stream can be made in pieces.
static bool can_gather(const struct thread *t) {
    return !(flags_of(t) & (MSG_PEEK | MSG_DONTWAIT | RECEIVES_SPECIALLY)) && !wants_control_data(t);
}

// A TCP read that has data leaves an error for the next call, so it must not be made to find only that.
static long receive_more(struct io *io) {
    struct pollfd entry = {.fd = io->fd, .events = POLLIN};
    int queued = 0;
    if (sys(SYS_poll, &entry, 1, 0) == 0)
        return -EAGAIN;
    bool ended = entry.revents & POLLHUP && sys(SYS_ioctl, io->fd, FIONREAD, &queued) == 0 && !queued;
    return ended ? 0 : try_socket(io, READING);
}

static long try_receive(struct io *io) {
    struct thread *t = io->t;
    struct file *file = io->file;
    int flags = flags_of(t);
    descriptor_note_receive_flags(file, flags);
    bool all = flags & MSG_WAITALL && file->notes.stream;
    if (unlikely(flags & RECEIVES_SPECIALLY || (all && !can_gather(t)) ||
                 (load_relaxed(&descriptor_low_water_used) && descriptor_has_low_water(io->fd))))
        return IO_IN_KERNEL;
    io->never_waits = flags & MSG_DONTWAIT;
    if (ends_drained(io))
        return receive_plainly(io);
    if (all && !io_hold(io, READING))
        return IO_GATED;
    long result = unlikely(io->done) && file->notes.tcp ? receive_more(io) : try_socket(io, READING);
    if (unlikely(result == -ENOTSOCK || (result == -EAGAIN && load_relaxed(&file->troubles) & HANGUPS)))
        return IO_IN_KERNEL; // a datagram socket that has been shut down says so only to a blocking call
    return all ? expect_more(io, result) : result;
}

static long try_read(struct io *io) {
    unsigned kind = load_relaxed(&io->file->kind);
    if (likely(kind == FILE_SOCKET))
        return stream_note(io->file, try_receive(io));
    if (kind == FILE_PIPE)
        return stream_note(io->file, try_other(io, READING));
    long result = kind == FILE_SIGNALS ? read_lent_signals(io) : 0;
    return result ? result : try_other(io, READING);
}

// Whether a read that gave EAGAIN did so only because another thread had overridden the socket's mode.
static bool met_override(const struct io *io, int64_t began) {
    if (!io->file || !io->file->notes.stream || !descriptor_is_sole(io->file) ||
        flags_of(io->t) & (MSG_DONTWAIT | RECEIVES_SPECIALLY))
        return false;
    return clock_now() - began < descriptor_patience(io->file, io->fd, READING) / 2;
}

static long block_read(struct io *io) {
    long result = io->file && io->file->kind == FILE_SIGNALS ? read_lent_signals(io) : 0;
    if (result)
        return result;
    int64_t began = io->file && io->file->kind == FILE_SOCKET ? clock_now() : 0;
    result = io->done ? transfer_rest(io, READING, true) : io_call_unchanged(io, false);
    if (unlikely(flags_of(io->t) & MSG_WAITALL) && io->file && io->file->notes.stream && can_gather(io->t))
        io_resume_if_cut_short(io, result, whole_size(io->t) - io->done);
    return result == -EAGAIN && met_override(io, began) ? CALL_AGAIN : result;
}

static long try_write(struct io *io) {
    struct file *file = io->file;
    unsigned kind = load_relaxed(&file->kind);
    if (kind == FILE_PIPE && whole_size(io->t) > PIPE_BUF && !io_hold(io, WRITING))
        return IO_GATED;
    if (unlikely(kind != FILE_SOCKET))
        return kind == FILE_PIPE ? expect_more(io, stream_note(file, try_other(io, WRITING))) : IO_IN_KERNEL;
    if (unlikely(flags_of(io->t) & SENDS_SPECIALLY))
        return IO_IN_KERNEL;
    io->never_waits = flags_of(io->t) & MSG_DONTWAIT ||
                      (file->notes.nonblocking && descriptor_is_sole(file) && !io->t->waiting);
    if (unlikely(io->done) && load_relaxed(&file->troubles) & POLLHUP)
        return 0; // the error is for the next call
    if (file->notes.stream && !io->never_waits && !io_hold(io, WRITING))
        return IO_GATED;
    long result = stream_note(file, try_socket(io, WRITING));
    if (unlikely(result == -ENOTSOCK))
        return IO_IN_KERNEL;
    if (io->never_waits)
        return result;
    if (unlikely(io->t->waiting) && result > 0 && !file->notes.tcp)
        io->t->wait.io.timed = false; // on a Unix socket each piece has the whole timeout
    if (likely(file->notes.stream))
        return expect_more(io, result);
    // Polling says nothing about the queue of a peer that is named in the call.
    bool addressed =
        call_number(io->t) == SYS_sendmsg || (call_number(io->t) == SYS_sendto && call_arg(io->t, 4));
    return result == -EAGAIN && addressed ? IO_IN_KERNEL : result;
}

static long block_write(struct io *io) {
    struct thread *t = io->t;
    if (unlikely(io->file && load_relaxed(&io->file->kind) == FILE_THREAD_NAME) &&
        call_number(t) == SYS_write)
        return procfs_write_name(t, io->file);
    long result = io->done ? transfer_rest(io, WRITING, true) : io_call_unchanged(io, false);
    if (result <= 0 || io->done + (size_t)result >= whole_size(t))
        return result;
    if (!io->file || io->file->kind != FILE_SOCKET)
        signal_collect(t); // a pipe that broke midway has raised SIGPIPE
    return flags_of(t) & MSG_DONTWAIT ? result : io_resume_if_cut_short(io, result, whole_size(t) - io->done);
}

static const struct io_method reading = {READING, WEFT_WAIT_READ, try_read, block_read};
static const struct io_method writing = {WRITING, WEFT_WAIT_WRITE, try_write, block_write};

// A call that is under way holds another file, which has had this number.
static bool is_on_regular_file(const struct thread *t, const struct file *file) {
    return file && load_relaxed(&file->kind) == FILE_REGULAR && !t->waiting && !load_relaxed(&file->hidden);
}

long call_read(struct thread *t) {
    const struct file *file = file_peek(call_arg(t, 0));
    if (is_on_regular_file(t, file))
        return call_plain(t);
    bool awaits_answer = t->has_sent;
    t->has_sent = false;
    if (awaits_answer && sched_note_exchange(m_self(), &t->g))
        return CALL_SWITCHED;
    if (likely(!file || load_relaxed(&file->kind) != FILE_SIGNALS) &&
        likely(!load_relaxed(&t->any_signal_wakes)))
        return io_run(t, &reading);
    t->any_signal_wakes = true;
    long result = io_run(t, &reading);
    t->any_signal_wakes = call_is_unfinished(result);
    return result;
}

long call_write(struct thread *t) {
    if (is_on_regular_file(t, file_peek(call_arg(t, 0))))
        return call_plain(t);
    if (unlikely(call_number(t) == SYS_sendmsg) && !t->waiting)
        socket_note_passed_files((uintptr_t)call_arg(t, 1));
    if (unlikely(flags_of(t) & MSG_ZEROCOPY))
        blocks_retire();
    t->has_sent = true;
    return io_run(t, &writing);
}

// preadv2 and pwritev2 at the current position with no flags are readv and writev.
long call_vector2(struct thread *t) {
    if (call_arg(t, 3) != -1 || (int)call_arg(t, 5))
        return call_may_block(t);
    return call_number(t) == SYS_preadv2 ? call_read(t) : call_write(t);
}
