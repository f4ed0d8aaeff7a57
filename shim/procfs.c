// Calls that take a path. One that names a thread's directory under /proc is given the directory of a
// kernel thread in the same domain, except that `comm` holds the thread's own name.
#include "shim/procfs.h"

#include "sched/g.h"
#include "shim/descriptor.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

enum { PATH_BYTES = 256 };

// The thread that the path is about, if any, and the rest of the path.
static struct thread *parse(struct thread *t, const char **path, bool *is_link) {
    long id = process_id;
    if (!text_skip(path, "/proc/"))
        return NULL;
    if (text_skip(path, "thread-self")) {
        *is_link = !**path;
        return t;
    }
    if (!text_skip(path, "self") && !text_number(path, &id))
        return NULL;
    if (id == process_id && text_skip(path, "/task/") && !text_number(path, &id))
        return NULL;
    return thread_of(g_find(id));
}

static long open_name(const struct thread *owner, long flags) {
    char line[sizeof owner->g.pub.name + 1];
    long fd = sys(SYS_memfd_create, "comm", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
    if (fd >= 0)
        sys(SYS_pwrite64, fd, line, text_format(line, sizeof line, "%s\n", owner->g.pub.name), 0);
    return fd;
}

long procfs_write_name(struct thread *t, const struct file *file) {
    struct g *owner = g_find(file->notes.thread_id);
    char name[sizeof owner->pub.name] = "";
    size_t size = (size_t)call_arg(t, 2);
    if (!owner)
        return -ESRCH;
    if (!user_read(name, (uintptr_t)call_arg(t, 1), size < sizeof name ? size : sizeof name - 1))
        return -EFAULT;
    long result = g_is_main(owner) ? call_direct(t) : (long)size;
    if (result >= 0)
        memcpy(owner->pub.name, name, sizeof name);
    return result;
}

static long read_own_link(struct thread *t, int path_arg) {
    char target[PATH_BYTES];
    size_t length = text_format(target, sizeof target, "%ld/task/%ld", (long)process_id, (long)t->g.pub.id);
    int room = (int)call_arg(t, path_arg + 2);
    if (room <= 0)
        return -EINVAL;
    length = length < (size_t)room ? length : (size_t)room;
    return user_write((uintptr_t)call_arg(t, path_arg + 1), target, length) ? (long)length : -EFAULT;
}

static bool is_in_proc(uintptr_t path) {
    char start[sizeof "/proc/"];
    return user_read_string(start, path, sizeof start) && memcmp(start, "/proc/", sizeof start) == 0;
}

static long with_path(struct thread *t, int path_arg, bool opens) {
    char given[PATH_BYTES], real[2 * PATH_BYTES];
    const char *rest = given;
    long args[6], number = call_number(t);
    bool is_link = false;
    call_args(t, args);
    struct thread *owner = NULL;
    if (unlikely(is_in_proc((uintptr_t)args[path_arg])) &&
        user_read_string(given, (uintptr_t)args[path_arg], sizeof given))
        owner = parse(t, &rest, &is_link);
    if (owner && is_link && (number == SYS_readlink || number == SYS_readlinkat))
        return read_own_link(t, path_arg);
    const char *after_name = rest;
    bool names = owner && opens && text_skip(&after_name, "/comm") && !*after_name;
    if (owner && !g_is_main(&owner->g)) {
        long tid = thread_real_id(t, owner);
        text_format(real, sizeof real, "/proc/self/task/%ld%s", tid ? tid : m_self()->pub.tid, rest);
        args[path_arg] = (long)real;
    } else if (owner == t && text_skip(&(const char *){given}, "/proc/thread-self")) {
        text_format(real, sizeof real, "/proc/self/task/%ld%s", (long)process_id, rest);
        args[path_arg] = (long)real;
    }
    long fd = names && !g_is_main(&owner->g) ? open_name(owner, args[path_arg + 1])
                                             : kernel_call(t, number, args, false);
    if (opens && fd >= 0)
        descriptor_opened(t, fd, names ? FILE_THREAD_NAME : FILE_UNKNOWN,
                          (struct file_notes){.thread_id = names ? owner->g.pub.id : 0});
    return fd;
}

long call_open(struct thread *t) {
    return with_path(t, call_number(t) != SYS_open, true);
}

long call_path(struct thread *t) {
    return with_path(t, 0, false);
}

long call_path_at(struct thread *t) {
    return with_path(t, 1, false);
}
