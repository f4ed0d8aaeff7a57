// accept, connect, sendfile, the calls for many messages, and the socket options that affect waiting.
#include "shim/socket.h"

#include "shim/io.h"
#include "shim/rest.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

void socket_note_passed_files(uintptr_t message) {
    struct msghdr header;
    struct cmsghdr part;
    if (!user_read(&header, message, sizeof header))
        return;
    for (size_t at = 0; at + sizeof part <= header.msg_controllen; at += CMSG_ALIGN(part.cmsg_len)) {
        uintptr_t start = (uintptr_t)header.msg_control + at;
        uint32_t fd = 0;
        if (!user_read(&part, start, sizeof part) || part.cmsg_len < sizeof part ||
            part.cmsg_len > header.msg_controllen - at)
            return;
        if (part.cmsg_level == SOL_SOCKET && part.cmsg_type == SCM_RIGHTS)
            for (size_t i = sizeof part; i + sizeof fd <= part.cmsg_len && user_get32(&fd, start + i);
                 i += sizeof fd)
                descriptor_share(fd);
    }
}

static bool is_listening(int fd) {
    int listening = 0;
    sys(SYS_getsockopt, fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening});
    return listening;
}

// There is no flag to keep one accept from blocking. So one G at a time goes in, once the listener is ready,
// and blocks only if another process was quicker.
static long try_accept(struct io *io) {
    struct file *file = io->file;
    if (file->kind != FILE_SOCKET || (!io->t->waiting && descriptor_is_sole(file) && file->notes.nonblocking))
        return IO_IN_KERNEL;
    long refusal = io_pass_gate(io, READING, true);
    // A ready listener's mode does not matter, and asking costs a call.
    if (refusal == -EAGAIN && !io->t->wait.io.timed &&
        (descriptor_is_nonblocking(file, io->fd) || !is_listening(io->fd)))
        return IO_IN_KERNEL;
    return refusal ? refusal : IO_IN_KERNEL;
}

static long block_accept(struct io *io) {
    const struct file *listener = io->file;
    int flags = call_number(io->t) == SYS_accept4 ? (int)call_arg(io->t, 3) : 0;
    bool known = listener && listener->kind == FILE_SOCKET;
    struct file_notes notes =
        descriptor_socket_notes(known && listener->notes.stream, known && listener->notes.tcp, flags);
    notes.plain_tcp = notes.tcp;
    long fd = io_call_unchanged(io, false);
    descriptor_opened(io->t, fd, known ? FILE_SOCKET : FILE_UNKNOWN, notes);
    return fd;
}

long call_accept(struct thread *t) {
    static const struct io_method accepting = {READING, WEFT_WAIT_ACCEPT, try_accept, block_accept};
    return io_run(t, &accepting);
}

// For calls with no flag of their own: O_NONBLOCK for just this one, where nobody else can see it.
static long try_overridden(struct io *io, const long args[6]) {
    if (io->file->kind != FILE_SOCKET || !descriptor_is_sole(io->file) || io->file->notes.nonblocking)
        return IO_IN_KERNEL;
    long result = io_pass_gate(io, WRITING, false);
    if (result)
        return result;
    descriptor_override_mode(io->file, io->fd, true);
    handoff_enter(m_self()); // sendfile may wait for the disk
    result = sys_args(call_number(io->t), args);
    handoff_leave(m_self());
    descriptor_override_mode(io->file, io->fd, false);
    return result == -EINTR ? CALL_AGAIN : result;
}

// Asking again is how the kernel reports the outcome.
static long try_connect(struct io *io) {
    struct thread *t = io->t;
    if (!io->file->notes.stream)
        return IO_IN_KERNEL;
    long result = try_overridden(io, (long[6]){io->fd, call_arg(t, 1), call_arg(t, 2)});
    if (result == -EISCONN && t->wait.io.timed)
        result = 0;
    if (result == 0)
        io->file->notes.plain_tcp = io->file->notes.tcp;
    if (result == -EAGAIN && t->wait.io.wait.in_gate)
        return IO_IN_KERNEL; // a Unix listener's backlog is full, which polling does not show
    if (result != -EINPROGRESS && result != -EALREADY)
        return result;
    if (!t->wait.io.timed)
        t->wait.io.timed_out = (int)result;
    return -EAGAIN;
}

long call_connect(struct thread *t) {
    static const struct io_method connecting = {WRITING, WEFT_WAIT_CONNECT, try_connect, io_block_unchanged};
    struct file *file = t->waiting ? NULL : file_peek(call_arg(t, 0));
    if (file) // it may have been polled while unconnected, which shows as a hang-up
        file_forget_troubles(file);
    return io_run(t, &connecting);
}

static void sendfile_args(const struct io *io, long args[6]) {
    call_args(io->t, args);
    args[0] = io->fd;
    args[3] -= (long)io->done;
}

static long try_sendfile(struct io *io) {
    long args[6];
    sendfile_args(io, args);
    if (io->done && io->file->troubles & POLLHUP)
        return 0; // the error is for the next call
    long result = try_overridden(io, args);
    io->more = result > 0 && (size_t)result < (size_t)args[3];
    return result;
}

static long block_sendfile(struct io *io) {
    long args[6];
    sendfile_args(io, args);
    return io_resume_if_cut_short(io, kernel_call(io->t, SYS_sendfile, args, false), (size_t)args[3]);
}

long call_sendfile(struct thread *t) {
    static const struct io_method sending = {WRITING, WEFT_WAIT_WRITE, try_sendfile, block_sendfile};
    return io_run(t, &sending);
}

// recvmmsg and sendmmsg, for which `done` counts messages.
static void messages_args(const struct io *io, long args[6]) {
    call_args(io->t, args);
    args[0] = io->fd;
    args[1] += (long)(io->done * sizeof(struct mmsghdr));
    args[2] = (long)(((unsigned)args[2] < UIO_MAXIOV ? (unsigned)args[2] : UIO_MAXIOV) - io->done);
}

// On a stream the kernel may have sent only part of the last message, whose length records how much.
// Returns 0 once it is whole.
static long finish_message(const struct io *io, size_t index) {
    uintptr_t message = (uintptr_t)call_arg(io->t, 1) + index * sizeof(struct mmsghdr);
    uintptr_t length = message + offsetof(struct mmsghdr, msg_len);
    struct rest rest;
    uint32_t sent = 0;
    while (user_get32(&sent, length) && rest_of_message(&rest, message, sent) && rest.size) {
        long result = sys(SYS_sendmsg, io->fd, &rest.message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (result < 0 || !user_put32(length, sent + (uint32_t)result))
            return result < 0 ? result : -EFAULT;
    }
    return 0;
}

static long try_messages(struct io *io) {
    long args[6];
    bool receiving = call_number(io->t) == SYS_recvmmsg;
    messages_args(io, args);
    if (receiving)
        descriptor_note_receive_flags(io->file, (int)args[3]);
    if (io->file->kind != FILE_SOCKET ||
        args[3] & ~(long)(MSG_WAITFORONE | MSG_NOSIGNAL | MSG_CMSG_CLOEXEC | MSG_TRUNC) ||
        (receiving && (args[4] || descriptor_low_water_used)))
        return IO_IN_KERNEL;
    if (!io_hold(io, receiving ? READING : WRITING))
        return IO_GATED;
    bool streams = !receiving && io->file->notes.stream;
    long result = streams && io->done ? finish_message(io, io->done - 1) : 0;
    if (result < 0)
        return result;
    args[3] |= MSG_DONTWAIT;
    result = sys_args(call_number(io->t), args);
    io->more = result > 0 && (streams || (result < args[2] && !(args[3] & MSG_WAITFORONE)));
    bool pollable = streams || (receiving && !(io->file->troubles & (POLLHUP | POLLRDHUP)));
    return result == -EAGAIN && !pollable ? IO_IN_KERNEL : result;
}

static long block_messages(struct io *io) {
    long args[6];
    messages_args(io, args);
    long result = kernel_call(io->t, call_number(io->t), args, false);
    bool datagrams = call_number(io->t) == SYS_sendmmsg && io->file && !io->file->notes.stream;
    return datagrams ? io_resume_if_cut_short(io, result, (size_t)args[2]) : result;
}

long call_recvmmsg(struct thread *t) {
    static const struct io_method receiving = {READING, WEFT_WAIT_READ, try_messages, block_messages};
    return io_run(t, &receiving);
}

long call_sendmmsg(struct thread *t) {
    static const struct io_method sending = {WRITING, WEFT_WAIT_WRITE, try_messages, block_messages};
    for (unsigned i = 0; !t->waiting && i < (unsigned)call_arg(t, 2) && i < UIO_MAXIOV; i++)
        socket_note_passed_files((uintptr_t)call_arg(t, 1) + i * sizeof(struct mmsghdr));
    return io_run(t, &sending);
}

long call_setsockopt(struct thread *t) {
    enum { RECEIVE_TIMEOUT_NEW = 66, SEND_TIMEOUT_NEW = 67 };
    int level = (int)call_arg(t, 1), name = (int)call_arg(t, 2);
    struct file *file = file_peek(call_arg(t, 0));
    if (level == SOL_SOCKET && name == SO_RCVLOWAT)
        descriptor_low_water_used = true;
    if (file && level == IPPROTO_TCP && (name == TCP_ULP || name == TCP_REPAIR))
        file->notes.plain_tcp = file->notes.tcp = false;
    long result = call_direct(t);
    if (level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_SNDTIMEO || name == RECEIVE_TIMEOUT_NEW ||
                                name == SEND_TIMEOUT_NEW))
        descriptor_forget_timeouts(call_arg(t, 0));
    return result;
}

long call_getsockopt(struct thread *t) {
    long result = call_direct(t);
    uint32_t size = 0;
    if (result == 0 && (int)call_arg(t, 1) == SOL_SOCKET && (int)call_arg(t, 2) == SO_ERROR &&
        user_get32(&size, (uintptr_t)call_arg(t, 4)) && size == sizeof(int)) {
        long error = t->g.domain->private_files ? 0 : descriptor_take_error(file_peek(call_arg(t, 0)));
        if (error)
            user_put32((uintptr_t)call_arg(t, 3), (uint32_t)-error);
    }
    return result;
}
