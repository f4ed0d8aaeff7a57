// The calls that create, duplicate, change and close descriptors.
#include "shim/descriptor.h"
#include "shim/pin.h"
#include "shim/request.h"
#include "shim/signal.h"
#include "shim/state.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

// F_GETFL, F_SETFL and FIONBIO, which must neither see nor spoil an override.
static long mode_call(struct thread *t, bool sets, bool nonblocking) {
    struct file *file = t->g.domain->private_files ? NULL : file_peek(call_arg(t, 0));
    if (!file)
        return call_direct(t);
    lock_acquire(&file->lock);
    long result = call_direct(t);
    if (result >= 0 && sets)
        file->notes.nonblocking = nonblocking;
    if (result >= 0 && file->notes.overridden && sets)
        sys(SYS_ioctl, call_arg(t, 0), FIONBIO, &(int){1});
    if (result >= 0 && file->notes.overridden && !sets && !file->notes.nonblocking)
        result &= ~O_NONBLOCK;
    lock_release(&file->lock);
    return result;
}

// Calls that return a new descriptor, or two, which need no more than a fresh record.
long call_creates(struct thread *t) {
    long number = call_number(t);
    bool reconfigures = (number == SYS_signalfd || number == SYS_signalfd4) && (int)call_arg(t, 0) != -1;
    long fd = call_direct(t);
    enum file_kind kind = number == SYS_signalfd || number == SYS_signalfd4           ? FILE_SIGNALS
                          : number == SYS_epoll_create || number == SYS_epoll_create1 ? FILE_EPOLL
                                                                                      : FILE_EVENTS;
    if (!reconfigures)
        descriptor_opened(t, fd, kind, (struct file_notes){0});
    return fd;
}

static void opened_pair(const struct thread *t, uintptr_t address, enum file_kind kind,
                        struct file_notes notes) {
    int fds[2];
    for (int i = 0; i < 2 && user_read(fds, address, sizeof fds); i++)
        descriptor_opened(t, fds[i], kind, notes);
}

long call_pipe(struct thread *t) {
    long result = call_direct(t);
    if (result == 0)
        opened_pair(t, (uintptr_t)call_arg(t, 0), FILE_PIPE, (struct file_notes){0});
    return result;
}

long call_socket(struct thread *t) {
    int family = (int)call_arg(t, 0), flags = (int)call_arg(t, 1),
        type = flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
    enum file_kind kind = descriptor_socket_kind(family);
    // Before the call, so that a fork during it counts.
    struct file_notes notes = descriptor_socket_notes(
        type == SOCK_STREAM, descriptor_is_tcp(family, type, (int)call_arg(t, 2)), flags);
    long result = call_direct(t);
    if (call_number(t) == SYS_socket)
        descriptor_opened(t, result, kind, notes);
    else if (result == 0)
        opened_pair(t, (uintptr_t)call_arg(t, 3), kind, notes);
    return result;
}

static bool is_ours(const struct thread *t, long fd) {
    return file_is_hidden(fd) && !t->g.domain->private_files;
}

static uint64_t begin_close(int fd) {
    const struct file *file = file_peek(fd);
    return file_closing(fd, file && descriptor_is_sole(file));
}

// A close is never repeated: the number is gone even if the call was interrupted.
static long close_with(struct thread *t, long number, const long args[6], int fd) {
    struct m *m = m_self();
    bool tracked = !t->g.domain->private_files;
    uint64_t token = tracked ? begin_close(fd) : 0;
    handoff_enter(m);
    long result = sys_args(number, args);
    handoff_leave(m);
    if (tracked)
        file_closed(fd, token);
    return result;
}

long call_close(struct thread *t) {
    int fd = (int)call_arg(t, 0);
    return is_ours(t, fd) ? -EBADF : close_with(t, SYS_close, (long[6]){fd}, fd);
}

long call_dup(struct thread *t) {
    if (is_ours(t, call_arg(t, 0)))
        return -EBADF;
    descriptor_share(call_arg(t, 0));
    long fd = call_direct(t);
    if (file_peek(fd))
        descriptor_opened(t, fd, FILE_UNKNOWN, (struct file_notes){0});
    return fd;
}

long call_dup2(struct thread *t) {
    int from = (int)call_arg(t, 0), to = (int)call_arg(t, 1);
    long args[6];
    if (is_ours(t, from) || sys(SYS_fcntl, from, F_GETFD) < 0)
        return from == to && call_number(t) == SYS_dup3 ? -EINVAL : -EBADF;
    if (from == to)
        return call_direct(t);
    struct rlimit limit = {0};
    if (is_ours(t, to) && sys(SYS_prlimit64, 0, RLIMIT_NOFILE, 0, &limit) == 0 &&
        (rlim_t)to >= limit.rlim_cur)
        return -EBADF;
    if (is_ours(t, to) && !hidden_vacate(to))
        return -EMFILE;
    descriptor_share(from);
    call_args(t, args);
    return close_with(t, call_number(t), args, to);
}

long call_close_range(struct thread *t) {
    unsigned first = (unsigned)call_arg(t, 0), last = (unsigned)call_arg(t, 1),
             flags = (unsigned)call_arg(t, 2);
    if (first > last || flags & ~CLOSE_RANGE_UNSHARE || t->g.domain->private_files)
        return call_direct(t);
    if (flags && t->g.domain->shared) {
        struct state_call call = state_call_from(t, WEFT_CAUSE_NAMESPACES, UNREPEATABLE);
        call.unshares_files = true;
        descriptor_share_all();
        return state_change(t, &call);
    }
    // Numbers with a record are closed one at a time, and the gaps between them at once.
    long result = sys(SYS_close_range, ~0U, ~0U, 0);
    for (long fd = first; result == 0 && fd <= last; fd++) {
        long gap = fd;
        bool found = file_next(&fd) && fd <= last;
        if (!found || fd > gap)
            sys(SYS_close_range, gap, found ? fd - 1 : last, 0);
        if (!found)
            break;
        if (!file_is_hidden(fd))
            close_with(t, SYS_close, (long[6]){fd}, (int)fd);
    }
    return result;
}

static long set_owner(struct thread *t) {
    struct f_owner_ex owner;
    if (t->waiting)
        return request_await(t);
    if (!user_read(&owner, (uintptr_t)call_arg(t, 2), sizeof owner))
        return -EFAULT;
    struct thread *target = owner.type == F_OWNER_TID && owner.pid ? thread_find(t, owner.pid) : NULL;
    long tid = target ? thread_tie(t, target) : owner.pid;
    if (target && tid < 0)
        return tid;
    if (target)
        signal_note_aimed(sys(SYS_fcntl, call_arg(t, 0), F_GETSIG));
    owner.pid = (int)tid;
    return sys(SYS_fcntl, call_arg(t, 0), F_SETOWN_EX, &owner);
}

static long get_owner(struct thread *t) {
    struct f_owner_ex owner = {0};
    long result = sys(SYS_fcntl, call_arg(t, 0), F_GETOWN_EX, &owner);
    const struct thread *target =
        result == 0 && owner.type == F_OWNER_TID && owner.pid ? thread_find(t, owner.pid) : NULL;
    if (target)
        owner.pid = target->g.pub.id;
    return result == 0 && !user_write((uintptr_t)call_arg(t, 2), &owner, sizeof owner) ? -EFAULT : result;
}

long call_fcntl(struct thread *t) {
    if (is_ours(t, call_arg(t, 0)))
        return -EBADF;
    switch ((int)call_arg(t, 1)) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return call_dup(t);
    case F_GETFL:
    case F_SETFL:
        return mode_call(t, (int)call_arg(t, 1) == F_SETFL, call_arg(t, 2) & O_NONBLOCK);
    case F_GETFD:
    case F_SETFD:
        return call_direct(t);
    case F_SETLKW:
    case F_OFD_SETLKW:
        return call_blocks(t);
    case F_SETSIG:
        signal_note_aimed((int)call_arg(t, 2));
        return call_direct(t);
    case F_SETOWN_EX:
        return set_owner(t);
    case F_GETOWN_EX:
        return get_owner(t);
    default:
        return call_may_block(t);
    }
}

long call_flock(struct thread *t) {
    long result = sys(SYS_flock, call_arg(t, 0), call_arg(t, 1) | LOCK_NB);
    return result == -EWOULDBLOCK && !(call_arg(t, 1) & LOCK_NB) ? call_blocks(t) : result;
}

long call_ioctl(struct thread *t) {
    unsigned request = (unsigned)call_arg(t, 1);
    uint32_t nonblocking = 0;
    if (is_ours(t, call_arg(t, 0)))
        return -EBADF;
    if (request == FIONBIO && user_get32(&nonblocking, (uintptr_t)call_arg(t, 2)))
        return mode_call(t, true, nonblocking);
    if (_IOC_TYPE(request) != 'T' || request == FIONREAD)
        return call_may_block(t);
    signal_show_terminal_bits(t);
    long result = call_may_block(t);
    signal_sync_mask(t);
    return result;
}
