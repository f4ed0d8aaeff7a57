// poll, select and epoll_wait. Each asks the kernel with a timeout of zero, and parks on its descriptors'
// records in between. A plain poll is often answered from what the records already know.
#include "shim/poll.h"

#include "netpoll/epoll.h"
#include "sched/os/alloc.h"
#include "shim/descriptor.h"
#include "shim/signal.h"
#include "shim/stream.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/select.h>

enum {
    MOST_WATCHED = 4096,     // larger sets wait in the kernel
    MOST_SELECTED = 1 << 15, // as do selects of higher numbers
    KEPT_WAITS = 4,
    ALWAYS_REPORTED = POLLERR | POLLHUP,
    ASKABLE = POLLIN | POLLPRI | POLLOUT | POLLRDNORM | POLLRDBAND | POLLWRNORM | POLLWRBAND | POLLRDHUP,
};

enum family { POLL, SELECT, EPOLL };
enum unit { MILLISECONDS, TIMESPEC, TIMEVAL };

struct form {
    enum family family;
    enum unit unit;
    int time_arg;
    int mask_arg; // 0 for none
};

struct poll_waits {
    size_t capacity;
    struct file_wait items[];
};

// One pass of a call.
struct watch_list {
    int length; // -1 if it cannot park
    struct watched {
        struct file *file;
        uint64_t version;
        int fd;
        uint16_t events;
    } items[MOST_WATCHED];
    size_t set_bytes; // of select's sets, which the kernel overwrites; 0 if they were not kept
    uint64_t sets[3][MOST_SELECTED / 64];
};

static _Atomic bool nesting_refused, nesting_confirmed;

static struct form form_of(long number) {
    switch (number) {
    case SYS_poll:
        return (struct form){POLL, MILLISECONDS, 2, 0};
    case SYS_ppoll:
        return (struct form){POLL, TIMESPEC, 2, 3};
    case SYS_select:
        return (struct form){SELECT, TIMEVAL, 4, 0};
    case SYS_pselect6:
        return (struct form){SELECT, TIMESPEC, 4, 5};
    case SYS_epoll_wait:
        return (struct form){EPOLL, MILLISECONDS, 3, 0};
    case SYS_epoll_pwait:
        return (struct form){EPOLL, MILLISECONDS, 3, 4};
    default:
        return (struct form){EPOLL, TIMESPEC, 3, 4};
    }
}

static long read_timeout(const struct thread *t, struct form form, int64_t *timeout) {
    long given = call_arg(t, form.time_arg);
    struct timeval value;
    *timeout = form.unit == MILLISECONDS && (int)given >= 0 ? (int)given * MILLISECOND : NEVER;
    if (form.unit == MILLISECONDS || !given)
        return 0;
    if (form.unit == TIMESPEC)
        return call_read_time((uintptr_t)given, timeout);
    if (!user_read(&value, (uintptr_t)given, sizeof value))
        return -EFAULT;
    struct timespec spec = {time_add(value.tv_sec, value.tv_usec / 1000000),
                            value.tv_usec % 1000000 * MICROSECOND};
    *timeout = time_from_spec(spec);
    return spec.tv_sec < 0 || spec.tv_nsec < 0 ? -EINVAL : 0;
}

// A timeval has a timespec's layout.
static struct timespec in_unit(int64_t time, enum unit unit) {
    struct timespec spec = time_to_spec(time);
    spec.tv_nsec /= unit == TIMEVAL ? MICROSECOND : 1;
    return spec;
}

static long begin(struct thread *t, struct form form) {
    int64_t timeout = 0;
    long result = read_timeout(t, form, &timeout);
    if (result == 0 && form.mask_arg) {
        uint64_t mask[2] = {(uint64_t)call_arg(t, form.mask_arg), (uint64_t)call_arg(t, form.mask_arg + 1)};
        if (form.family == SELECT && mask[0] && !user_read(mask, mask[0], sizeof mask))
            return -EFAULT;
        result = signal_set_temporary_mask(t, mask[0], mask[1]);
    }
    bool dated = timeout == NEVER ? form.family == POLL : timeout != 0; // see answer_from_event
    t->wait.poll.began = dated ? clock_now() : 0;
    call_wait_until(t, time_add(t->wait.poll.began, timeout), false);
    t->wait.poll.count = 0;
    t->wait.poll.only = (struct file_wait){.g = &t->g, .events = POLLIN, .queue = READING};
    store_relaxed(&t->any_signal_wakes, true);
    return result;
}

// The kernel cuts select's count down to the size of the descriptor table, and programs that pass their
// file limit rely on it. Hidden descriptors have made the table larger than their sets.
static int select_count(const struct thread *t) {
    int count = (int)call_arg(t, 0);
    struct rlimit limit = {0};
    if (count <= FD_SETSIZE || sys(SYS_prlimit64, 0, RLIMIT_NOFILE, 0, &limit) < 0 ||
        (rlim_t)count < limit.rlim_cur)
        return count;
    const struct file *file = NULL;
    for (long fd = FD_SETSIZE; (file = file_next(&fd)); fd++)
        if (!file->hidden && sys(SYS_fcntl, fd, F_GETFD) >= 0)
            return count;
    return FD_SETSIZE;
}

// The program's call with another timeout, and without its mask, which is the thread's for now.
static long issue(struct thread *t, struct form form, int64_t timeout) {
    long args[6];
    struct timespec limit =
        in_unit(form.unit == TIMEVAL ? time_add(timeout, timeout ? MICROSECOND - 1 : 0) : timeout, form.unit);
    call_args(t, args);
    if (form.unit == MILLISECONDS)
        args[form.time_arg] = timeout == NEVER ? -1 : (timeout + MILLISECOND - 1) / MILLISECOND;
    else
        args[form.time_arg] = timeout == NEVER ? 0 : (long)&limit;
    if (form.mask_arg)
        args[form.mask_arg] = 0;
    if (form.family == SELECT)
        args[0] = select_count(t);
    if (form.family == EPOLL)
        args[0] = t->wait.poll.epoll;
    if (timeout > 0)
        return kernel_call(t, call_number(t), args, true);
    uint64_t lent = signal_lend(t);
    long result = 0;
    do
        result = sys_args(call_number(t), args);
    while (result == -EINTR); // from a kick, though it would not have waited
    signal_take_back(t, lent, 0);
    return result;
}

static void add(struct watch_list *list, int fd, unsigned events) {
    struct file *file = list->length < 0 || list->length == MOST_WATCHED ? NULL : descriptor_find(fd);
    if (!file || load_relaxed(&file->hidden) || (load_relaxed(&file->kind) == FILE_EPOLL && nesting_refused))
        list->length = -1;
    else
        list->items[list->length++] =
            (struct watched){file, load_acquire(&file->version), fd, events & ASKABLE};
}

static void list_poll(const struct thread *t, struct watch_list *list) {
    for (unsigned i = 0; i < (unsigned)call_arg(t, 1) && list->length >= 0; i++) {
        struct pollfd entry;
        if (!user_read(&entry, (uintptr_t)call_arg(t, 0) + i * sizeof entry, sizeof entry))
            list->length = -1;
        else if (entry.fd >= 0)
            add(list, entry.fd, (uint16_t)entry.events);
    }
}

static void list_select(const struct thread *t, struct watch_list *list) {
    static const unsigned meanings[3] = {POLLIN | POLLRDNORM | POLLRDBAND, POLLOUT | POLLWRNORM | POLLWRBAND,
                                         POLLPRI};
    unsigned count = (unsigned)select_count(t), words = (count + 63) / 64;
    for (int set = 0; set < 3; set++) {
        uintptr_t address = (uintptr_t)call_arg(t, 1 + set);
        if (count > MOST_SELECTED ||
            (address && !user_read(list->sets[set], address, words * sizeof(uint64_t)))) {
            list->length = -1;
            return;
        }
        for (unsigned word = 0; address && word < words; word++)
            for (uint64_t bits = list->sets[set][word]; bits; bits &= bits - 1)
                if (word * 64 + (unsigned)__builtin_ctzl(bits) < count)
                    add(list, (int)word * 64 + __builtin_ctzl(bits), meanings[set]);
    }
    list->set_bytes = words * sizeof(uint64_t);
}

static void make_list(const struct thread *t, enum family family, struct watch_list *list) {
    list->length = 0;
    list->set_bytes = 0;
    if (family == POLL)
        list_poll(t, list);
    else
        list_select(t, list);
}

static bool is_all_quiet(const struct watch_list *list) {
    for (int i = 0; i < list->length; i++)
        if (!file_is_quiet(list->items[i].file, list->items[i].version, list->items[i].events))
            return false;
    return list->length > 0;
}

static struct file_wait *waits_of(struct thread *t, size_t count) {
    if (count <= 1)
        return &t->wait.poll.only;
    if (t->poll_waits && t->poll_waits->capacity >= count)
        return t->poll_waits->items;
    poll_release_memory(t);
    size_t capacity = count < KEPT_WAITS ? KEPT_WAITS : count + count / 2;
    if (!(t->poll_waits = alloc(sizeof(struct poll_waits) + capacity * sizeof(struct file_wait))))
        return NULL;
    t->poll_waits->capacity = capacity;
    return t->poll_waits->items;
}

void poll_release_memory(struct thread *t) {
    if (likely(!t->poll_waits))
        return;
    alloc_free(t->poll_waits, sizeof(struct poll_waits) + t->poll_waits->capacity * sizeof(struct file_wait));
    t->poll_waits = NULL;
}

static void release_all(struct thread *t) {
    struct file_wait *waits = waits_of(t, t->wait.poll.count);
    for (uint32_t i = 0; i < t->wait.poll.count; i++)
        file_release(&waits[i]);
    t->wait.poll.count = 0;
}

static enum await await_all(struct thread *t, const struct watch_list *list) {
    struct file_wait *waits = waits_of(t, (size_t)list->length);
    if (!waits)
        return AWAIT_UNPOLLABLE;
    for (int i = 0; i < list->length; i++)
        waits[i] = (struct file_wait){.g = &t->g, .events = list->items[i].events, .queue = POLLING};
    t->wait.poll.count = (uint32_t)list->length;
    if (list->length == 1 && stream_is_fast(list->items->file) &&
        stream_await(waits, list->items->file, list->items->version, call_time_left(t)))
        return AWAIT_AGAIN;
    for (int i = 0; i < list->length; i++) {
        enum await result = file_await(&waits[i], list->items[i].file, list->items[i].version);
        if (result != AWAIT_LISTED) {
            release_all(t);
            return result == AWAIT_GONE && list->items[i].file->kind == FILE_CLOSING ? AWAIT_UNPOLLABLE
                                                                                     : result;
        }
    }
    return AWAIT_LISTED;
}

// What the kernel reported during the call is a true answer to a poll of that one descriptor.
static bool answer_from_event(struct thread *t) {
    const struct file_wait *wait = &t->wait.poll.only;
    struct pollfd entry;
    uintptr_t address = (uintptr_t)call_arg(t, 0);
    if (t->wait.poll.count != 1 || (unsigned)call_arg(t, 1) != 1 ||
        wait->arrived_after <= t->wait.poll.began || load_relaxed(&wait->file->hidden) ||
        !user_read(&entry, address, sizeof entry))
        return false;
    entry.revents = (short)(wait->arrived & (wait->events | ALWAYS_REPORTED));
    return entry.revents && user_write(address, &entry, sizeof entry);
}

static long in_kernel(struct thread *t, struct form form, int64_t left) {
    long result = issue(t, form, left > 0 ? left : 0);
    return result == -ERESTARTNOINTR || result == -ERESTARTSYS ? -ERESTARTNOHAND : result;
}

static long pass(struct thread *t, struct form form, bool first) {
    struct watch_list list;
    bool answered = form.family == POLL && answer_from_event(t);
    release_all(t);
    if (answered)
        return 1;
    int64_t left =
        first || t->deadline == 0 ? t->deadline : call_time_left(t); // at first, only whether it is 0
    bool signalled = signal_pending(t);
    if (left <= 0 || (call_stays_in_kernel(t) && !signalled)) {
        long result = in_kernel(t, form, left <= 0 ? 0 : call_time_left(t));
        return result == 0 && signal_is_due(t) ? -ERESTARTNOHAND : result;
    }
    make_list(t, form.family, &list);
    if (list.length < 0 && (!signalled || (form.family == SELECT && !list.set_bytes)))
        return in_kernel(t, form, call_time_left(t));
    bool asks = signalled || form.family != POLL || !is_all_quiet(&list);
    if (asks) {
        long result = issue(t, form, 0);
        if (result != 0)
            return result;
        for (int set = 0; form.family == SELECT && set < 3; set++)
            if (call_arg(t, 1 + set))
                user_write((uintptr_t)call_arg(t, 1 + set), list.sets[set], list.set_bytes);
        for (int i = 0; form.family == POLL && i < list.length; i++)
            file_mark_quiet(list.items[i].file, list.items[i].version, list.items[i].events);
    }
    if (signal_is_due(t))
        return asks ? -ERESTARTNOHAND : CALL_AGAIN; // readiness beats a signal
    enum await result = list.length < 0 || call_stays_in_kernel(t) ? AWAIT_UNPOLLABLE : await_all(t, &list);
    if (result == AWAIT_UNPOLLABLE)
        return in_kernel(t, form, call_time_left(t));
    return result == AWAIT_LISTED ? call_park(t, WEFT_WAIT_POLL, list.length ? (uint64_t)list.items[0].fd : 0)
                                  : CALL_AGAIN;
}

// A wait on an epoll is like a read: it keeps its file, and an event wakes one waiter, who wakes the next.
static long pass_epoll(struct thread *t, struct form form, bool first) {
    struct file_wait *wait = &t->wait.poll.only;
    int fd = t->wait.poll.epoll = wait->file ? file_resume(wait) : (int)call_arg(t, 0);
    if (!wait->file && !t->g.domain->private_files && file_is_hidden(fd))
        return -EBADF;
    if ((first || t->deadline == 0 ? t->deadline : call_time_left(t)) <= 0)
        return in_kernel(t, form, 0);
    struct file *file = nesting_refused || call_stays_in_kernel(t) ? NULL
                        : wait->file                               ? wait->file
                                                                   : descriptor_find(fd);
    uint64_t version = file ? load_acquire(&file->version) : 0;
    long result = file || signal_pending(t) ? issue(t, form, 0) : 0;
    if (result != 0)
        return result;
    if (signal_is_due(t))
        return -ERESTARTNOHAND;
    enum await outcome = file ? file_await(wait, file, version) : AWAIT_UNPOLLABLE;
    if (outcome == AWAIT_LISTED)
        return call_park(t, WEFT_WAIT_POLL, (uint32_t)call_arg(t, 0));
    if (outcome != AWAIT_UNPOLLABLE)
        return CALL_AGAIN;
    if (wait->file)
        t->wait.poll.epoll = file_resume(wait);
    return in_kernel(t, form, call_time_left(t));
}

long call_poll(struct thread *t) {
    struct form form = form_of(call_number(t));
    bool first = !t->waiting;
    long result = first ? begin(t, form) : 0;
    bool began = result == 0;
    if (began)
        result = form.family == EPOLL ? pass_epoll(t, form, first) : pass(t, form, first);
    hazard_clear(HAZARD_CALL);
    if (call_is_unfinished(result))
        return result;
    if (began && form.family == EPOLL)
        file_release(&t->wait.poll.only);
    store_relaxed(&t->any_signal_wakes, false);
    if (began && form.family != EPOLL && form.unit != MILLISECONDS && t->deadline != NEVER &&
        t->deadline != 0) {
        struct timespec left = in_unit(call_time_left(t), form.unit);
        user_write((uintptr_t)call_arg(t, form.time_arg), &left, sizeof left);
    }
    return result;
}

static bool is_epoll(const struct file *file, const void *unused) {
    (void)unused;
    return file->kind == FILE_EPOLL;
}

// The kernel limits how deep and how wide epolls nest, and ours counts. If that may be why it refuses the
// program, its epolls come out of ours, and if that helps, waits on them are handed off from then on.
long call_epoll_ctl(struct thread *t) {
    long result = call_direct(t);
    if ((result != -EINVAL && result != -ELOOP) || (int)call_arg(t, 1) != EPOLL_CTL_ADD ||
        call_arg(t, 0) == call_arg(t, 2))
        return result;
    nesting_refused = true;
    epoll_evict(is_epoll, NULL);
    result = call_direct(t);
    if (result == 0)
        nesting_confirmed = true;
    nesting_refused = nesting_confirmed;
    return result;
}
