// Calls that take a path. One that names a thread's directory under /proc is given the directory of a
// kernel thread in the same domain, except that `comm`, `stat` and `status` show its own name, id, state
// and CPU time.
#include "shim/procfs.h"

#include "sched/g.h"
#include "sched/observe.h"
#include "shim/descriptor.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

enum { PATH_BYTES = 256, REPORT_BYTES = 8192, STAT_TICK = 10 * MILLISECOND, STAT_FIELDS_BEFORE_TIMES = 10 };

// The thread that the path is about, if any, and the rest of the path.
static struct thread *parse(struct thread *t, const char **path, bool *is_task, bool *is_link) {
    long id = process_id;
    if (!text_skip(path, "/proc/"))
        return NULL;
    if (text_skip(path, "thread-self")) {
        *is_task = true;
        *is_link = !**path;
        return t;
    }
    if (!text_skip(path, "self") && !text_number(path, &id))
        return NULL;
    *is_task = id != process_id || text_skip(path, "/task/");
    if (id == process_id && *is_task && !text_number(path, &id))
        return NULL;
    struct thread *found = thread_of(g_find(id));
    return found && (!found->exiting || g_is_main(&found->g)) ? found : NULL;
}

static long open_text(const char *text, size_t length, long flags) {
    long fd = sys(SYS_memfd_create, "proc", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
    if (fd >= 0)
        sys(SYS_pwrite64, fd, text, length, 0);
    return fd;
}

static long open_name(const struct g *owner, long flags) {
    char line[sizeof owner->pub.name + 1];
    return open_text(line, text_format(line, sizeof line, "%s\n", owner->pub.name), flags);
}

static const char *state_of(const struct g *g) {
    return g->pub.state == WEFT_G_PARKED || g->pub.state == WEFT_G_IN_KERNEL ? "S (sleeping)" : "R (running)";
}

// From the space before one field to the space before a later one.
static char *skip_fields(char *at, int fields) {
    while (fields > 0 && *at)
        fields -= *++at == ' ';
    return at;
}

// As in getrusage, all the time counts as the user's. Sampling is exact enough for ticks.
static size_t rewrite_stat(struct g *owner, char *real, char *text) {
    char *rest = real;
    for (char *at = real; *at; at++)
        if (*at == ')' && at[1] && at[2])
            rest = at + 3;
    char *times = skip_fields(rest, STAT_FIELDS_BEFORE_TIMES), *end = skip_fields(times, 2);
    struct m *m = owner->pub.m;
    if (m)
        observe_charge(m, owner);
    *times = '\0';
    return text_format(text, REPORT_BYTES, "%ld (%s) %s%s %ld 0%s", (long)owner->pub.id, owner->pub.name,
                       (char[2]){*state_of(owner)}, rest, (long)(owner->pub.cpu_ns / STAT_TICK), end);
}

static size_t rewrite_status(const struct g *owner, char *real, char *text) {
    size_t length = 0;
    for (char *next = real; *next;) {
        const char *line = next;
        while (*next && *next != '\n')
            next++;
        if (*next)
            *next++ = '\0';
        char *to = text + length;
        size_t room = REPORT_BYTES - length;
        if (text_skip(&line, "Name:"))
            length += text_format(to, room, "Name:\t%s\n", owner->pub.name);
        else if (text_skip(&line, "State:"))
            length += text_format(to, room, "State:\t%s\n", state_of(owner));
        else if (text_skip(&line, "Pid:"))
            length += text_format(to, room, "Pid:\t%ld\n", (long)owner->pub.id);
        else
            length += text_format(to, room, "%s\n", line);
    }
    return length;
}

// Swaps an open `stat` or `status` for a copy with the thread's own details.
static long personalise(long fd, struct g *owner, bool is_stat, long flags) {
    char real[REPORT_BYTES], text[REPORT_BYTES];
    long length = sys(SYS_read, fd, real, sizeof real - 1);
    sys(SYS_close, fd);
    real[length > 0 ? length : 0] = '\0';
    return open_text(text, is_stat ? rewrite_stat(owner, real, text) : rewrite_status(owner, real, text),
                     flags);
}

static bool is_text(const char *text, const char *other) {
    return text_skip(&text, other) && !*text;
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
    bool is_task = false, is_link = false;
    call_args(t, args);
    struct thread *owner = NULL;
    if (unlikely(is_in_proc((uintptr_t)args[path_arg])) &&
        user_read_string(given, (uintptr_t)args[path_arg], sizeof given))
        owner = parse(t, &rest, &is_task, &is_link);
    if (owner && is_link && (number == SYS_readlink || number == SYS_readlinkat))
        return read_own_link(t, path_arg);
    bool names = owner && opens && is_text(rest, "/comm");
    if (owner && !g_is_main(&owner->g)) {
        long tid = thread_real_id(t, owner);
        text_format(real, sizeof real, "/proc/self/task/%ld%s", tid ? tid : m_self()->pub.tid, rest);
        args[path_arg] = (long)real;
    } else if (owner == t && text_skip(&(const char *){given}, "/proc/thread-self")) {
        text_format(real, sizeof real, "/proc/self/task/%ld%s", (long)process_id, rest);
        args[path_arg] = (long)real;
    }
    long fd = names && !g_is_main(&owner->g) ? open_name(&owner->g, args[path_arg + 1])
                                             : kernel_call(t, number, args, false);
    if (owner && is_task && opens && fd >= 0 &&
        (is_text(rest, "/stat") || (is_text(rest, "/status") && !g_is_main(&owner->g))))
        fd = personalise(fd, &owner->g, is_text(rest, "/stat"), args[path_arg + 1]);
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
