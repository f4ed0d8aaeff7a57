// Learning what kind of file a descriptor is, and how calls on it wait.
#include "shim/descriptor.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum { DEV_NULL = 0x103 }; // major 1, minor 3

_Atomic uint32_t descriptor_epoch = 1;
_Atomic bool descriptor_low_water_used;

static int socket_option(int fd, int name) {
    int value = 0;
    sys(SYS_getsockopt, fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

// Some other families ignore MSG_DONTWAIT.
enum file_kind descriptor_socket_kind(int family) {
    bool parks = family == AF_INET || family == AF_INET6 || family == AF_UNIX || family == AF_NETLINK ||
                 family == AF_PACKET;
    return parks ? FILE_SOCKET : FILE_PLAIN;
}

bool descriptor_is_tcp(int family, int type, int protocol) {
    return (family == AF_INET || family == AF_INET6) && type == SOCK_STREAM &&
           (protocol == 0 || protocol == IPPROTO_TCP);
}

bool descriptor_has_low_water(int fd) {
    return socket_option(fd, SO_RCVLOWAT) > 1;
}

static enum file_kind anonymous_kind(int fd) {
    static const struct {
        const char *name;
        enum file_kind kind;
    } kinds[] = {{"[eventfd]", FILE_EVENTS},
                 {"[timerfd]", FILE_EVENTS},
                 {"inotify", FILE_EVENTS},
                 {"[signalfd]", FILE_SIGNALS},
                 {"[eventpoll]", FILE_EPOLL}};
    char path[64], target[64] = "";
    const char *name = target;
    text_format(path, sizeof path, "/proc/thread-self/fd/%ld", (long)fd);
    sys(SYS_readlink, path, target, sizeof target - 1);
    for (size_t i = 0; i < COUNT_OF(kinds) && (name != target || text_skip(&name, "anon_inode:")); i++)
        if (text_skip(&name, kinds[i].name))
            return kinds[i].kind;
    return FILE_PLAIN;
}

static enum file_kind examine(int fd, struct file_notes *notes) {
    struct stat status = {0};
    struct statfs system = {0};
    char terminal[64];
    if (sys(SYS_fstat, fd, &status) < 0)
        return FILE_UNKNOWN;
    if (S_ISREG(status.st_mode) || (S_ISCHR(status.st_mode) && status.st_rdev == DEV_NULL))
        return FILE_REGULAR;
    if (S_ISSOCK(status.st_mode)) {
        int family = socket_option(fd, SO_DOMAIN), type = socket_option(fd, SO_TYPE);
        notes->stream = type == SOCK_STREAM;
        notes->tcp = descriptor_is_tcp(family, type, socket_option(fd, SO_PROTOCOL));
        if (descriptor_has_low_water(fd))
            descriptor_low_water_used = true;
        return descriptor_socket_kind(family);
    }
    if (S_ISCHR(status.st_mode))
        return sys(SYS_ioctl, fd, TCGETS, terminal) == 0 ? FILE_TERMINAL : FILE_PLAIN;
    // A named pipe that has never had a writer reads as empty while it polls as not ready.
    if (S_ISFIFO(status.st_mode))
        return sys(SYS_fstatfs, fd, &system) == 0 && system.f_type == PIPEFS_MAGIC ? FILE_PIPE : FILE_PLAIN;
    return status.st_mode & S_IFMT ? FILE_PLAIN : anonymous_kind(fd);
}

struct file *descriptor_classify(int fd) {
    struct file *file = file_peek(fd);
    if (!file && (sys(SYS_fcntl, fd, F_GETFD) < 0 || !(file = file_get(fd))))
        return NULL;
    uint64_t version = load_acquire(&file->version);
    struct file_notes notes = {0};
    enum file_kind kind = file->hidden ? FILE_UNKNOWN : examine(fd, &notes);
    lock_acquire(&file->lock);
    if (file_is_same(file, version) && file->kind == FILE_UNKNOWN) {
        file->notes = notes;
        store_release(&file->kind, kind);
    }
    lock_release(&file->lock);
    return file->kind != FILE_UNKNOWN || file->hidden ? file : NULL;
}

void descriptor_opened(const struct thread *t, long fd, enum file_kind kind, struct file_notes notes) {
    struct file *file = fd < 0 || t->g.domain->private_files ? NULL : file_opened_lock((int)fd);
    if (!file)
        return;
    file->notes = notes;
    store_release(&file->kind, kind);
    lock_release(&file->lock);
}

struct file_notes descriptor_socket_notes(bool stream, bool tcp, int flags) {
    return (struct file_notes){
        .sole_since = load_relaxed(&descriptor_epoch),
        .nonblocking = flags & SOCK_NONBLOCK,
        .stream = stream,
        .tcp = tcp,
    };
}

void descriptor_share(long fd) {
    struct file *file = file_peek(fd);
    if (file)
        file->notes.sole_since = 0;
}

void descriptor_share_all(void) {
    if (++descriptor_epoch == 0)
        descriptor_epoch++;
}

static int64_t ask_timeout(int fd, enum direction direction) {
    struct timeval limit = {0};
    sys(SYS_getsockopt, fd, SOL_SOCKET, direction == READING ? SO_RCVTIMEO : SO_SNDTIMEO, &limit,
        &(socklen_t){sizeof limit});
    return limit.tv_sec || limit.tv_usec
               ? time_from_spec((struct timespec){limit.tv_sec, limit.tv_usec * MICROSECOND})
               : NEVER;
}

bool descriptor_is_nonblocking(const struct file *file, int fd) {
    bool known = descriptor_is_sole(file) || file->notes.overridden;
    return known ? file->notes.nonblocking : sys(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK;
}

int64_t descriptor_patience(struct file *file, int fd, enum direction direction) {
    struct file_notes *notes = &file->notes;
    if (descriptor_is_nonblocking(file, fd))
        return 0;
    if (load_relaxed(&file->kind) != FILE_SOCKET)
        return NEVER;
    if (!descriptor_is_sole(file))
        return ask_timeout(fd, direction);
    if (unlikely(!(load_acquire(&notes->known) & 1 << direction))) {
        lock_acquire(&file->lock);
        notes->timeout[direction] = ask_timeout(fd, direction);
        notes->known |= 1 << direction;
        lock_release(&file->lock);
    }
    return notes->timeout[direction];
}

void descriptor_forget_timeouts(long fd) {
    struct file *file = file_peek(fd);
    if (!file)
        return;
    lock_acquire(&file->lock);
    file->notes.known = 0;
    lock_release(&file->lock);
}

void descriptor_keep_error(struct file *file, long result) {
    if (result == -ECONNRESET || result == -ECONNABORTED || result == -ETIMEDOUT || result == -EHOSTUNREACH ||
        result == -ENETUNREACH)
        store_relaxed(&file->notes.error, (uint8_t)-result);
}

void descriptor_override_mode(struct file *file, int fd, bool override) {
    lock_acquire(&file->lock);
    file->notes.overridden = override;
    sys(SYS_ioctl, fd, FIONBIO, &(int){override || file->notes.nonblocking});
    lock_release(&file->lock);
}
