// The table of descriptor records, and how they follow opening, closing and hiding.
#include "netpoll/file.h"

#include "netpoll/epoll.h"
#include "netpoll/wait.h"
#include "sched/m.h"
#include "sched/os/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define NEXT_GENERATION (UINT64_C(1) << 32)

enum {
    // Hidden numbers start near the program's limit, but no higher than this: the kernel's table, which
    // fork copies, grows to hold them.
    HIGHEST_START = 4096,
    ROOM = 32,
};

struct file *_Atomic *_Atomic file_chunks[FILE_LIMIT / FILE_CHUNK];
static struct lock table_lock; // a leaf
struct lock file_limit_lock;
static struct file *free_files;
// Bounds for scans, as each page of the table that they read costs a child of fork a fault.
static _Atomic int records_end, hidden_start = FILE_LIMIT;
static struct rlimit narrow_limit;
static bool widened;

static struct file *_Atomic *slot_for(int fd) {
    if ((unsigned)fd >= FILE_LIMIT)
        return NULL;
    struct file *_Atomic *chunk = file_chunks[fd / FILE_CHUNK];
    if (!chunk || fd >= records_end) {
        lock_acquire(&table_lock);
        if (fd >= records_end)
            records_end = fd + 1;
        chunk = file_chunks[fd / FILE_CHUNK];
        if (!chunk)
            file_chunks[fd / FILE_CHUNK] = chunk = alloc_pages(FILE_CHUNK * sizeof(struct file *));
        lock_release(&table_lock);
    }
    return chunk ? &chunk[fd % FILE_CHUNK] : NULL;
}

static void recycle(struct file *file) {
    lock_acquire(&table_lock);
    file->next_free = free_files;
    free_files = file;
    lock_release(&table_lock);
}

struct file *file_get(int fd) {
    struct file *_Atomic *slot = slot_for(fd);
    struct file *file = slot ? *slot : NULL;
    if (file || !slot)
        return file;
    lock_acquire(&table_lock);
    struct file *fresh = free_files;
    if (fresh)
        free_files = fresh->next_free;
    lock_release(&table_lock);
    if (!fresh && !(fresh = alloc(sizeof *fresh)))
        return NULL;
    fresh->fd = fd;
    if (atomic_compare_exchange_strong(slot, &file, fresh))
        return fresh;
    recycle(fresh);
    return file;
}

struct file *file_next(long *fd) {
    while (*fd < records_end) {
        struct file *file = file_peek(*fd);
        if (file)
            return file;
        *fd = file_chunks[*fd / FILE_CHUNK] ? *fd + 1 : (*fd / FILE_CHUNK + 1) * FILE_CHUNK;
    }
    return NULL;
}

// Locks the record that the number has now, if any.
static struct file *lock_number(int fd) {
    for (struct file *file; (file = file_peek(fd));) {
        lock_acquire(&file->lock);
        if (file_peek(fd) == file)
            return file;
        lock_release(&file->lock);
    }
    return NULL;
}

bool file_is_surely_hidden(int fd) {
    struct file *file = lock_number(fd);
    bool hidden = file && file->hidden;
    if (file)
        lock_release(&file->lock);
    return hidden;
}

static void new_generation_locked(struct file *file) {
    store_release(&file->version, load_relaxed(&file->version) + NEXT_GENERATION + 1);
    file->poller = NULL;
    file->interest = 0;
}

static void reset_locked(struct file *file, enum file_kind kind) {
    store_relaxed(&file->kind, kind);
    store_relaxed(&file->troubles, 0);
    file->notes = (struct file_notes){0};
    new_generation_locked(file);
    if (file->users)
        file_wake_all_locked(file);
}

struct file *file_opened_lock(int fd) {
    struct file *file = file_get(fd) ? lock_number(fd) : NULL;
    if (file)
        reset_locked(file, FILE_UNKNOWN);
    return file;
}

static void widen_to(rlim_t soft) {
    struct rlimit wide = {soft < narrow_limit.rlim_max ? soft : narrow_limit.rlim_max, narrow_limit.rlim_max};
    widened = sys(SYS_prlimit64, 0, RLIMIT_NOFILE, &wide, 0) == 0;
}

void hidden_widen(void) {
    sys(SYS_prlimit64, 0, RLIMIT_NOFILE, 0, &narrow_limit);
    widen_to(narrow_limit.rlim_cur + ROOM);
}

void hidden_narrow(void) {
    if (widened)
        sys(SYS_prlimit64, 0, RLIMIT_NOFILE, &narrow_limit, 0);
    widened = false;
}

// The last resort. Another thread might get a number above its limit meanwhile, which harms it less than
// losing its file would harm the waiter.
static long duplicate_above_limit(int fd) {
    lock_acquire(&file_limit_lock);
    sys(SYS_prlimit64, 0, RLIMIT_NOFILE, 0, &narrow_limit);
    widen_to(RLIM_INFINITY);
    long copy = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, narrow_limit.rlim_cur);
    hidden_narrow();
    lock_release(&file_limit_lock);
    return copy;
}

static int duplicate_high(int fd) {
    struct rlimit limit = {0};
    long copy = -EMFILE;
    sys(SYS_prlimit64, 0, RLIMIT_NOFILE, 0, &limit);
    long start = limit.rlim_cur > HIGHEST_START + ROOM ? HIGHEST_START : (long)limit.rlim_cur - ROOM;
    for (; copy < 0 && start > STDERR_FILENO;
         start = start > STDERR_FILENO + 1 ? (start + STDERR_FILENO + 1) / 2 : 0)
        copy = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, start);
    if (copy < 0 && limit.rlim_cur < limit.rlim_max)
        copy = duplicate_above_limit(fd);
    return copy >= 0 ? (int)copy : -1;
}

// Gives the record a hidden copy of its descriptor. The old number is left open, with no record.
static bool move_locked(struct file *file) {
    int old = file->fd;
    int copy = duplicate_high(old);
    struct file *_Atomic *slot = slot_for(copy);
    if (!slot) {
        sys(SYS_close, copy);
        return false;
    }
    for (int seen = hidden_start; copy < seen && !atomic_compare_exchange_weak(&hidden_start, &seen, copy);)
        continue;
    file->hidden = true;
    file->fd = copy;
    struct file *idle = atomic_exchange(slot, file);
    *slot_for(old) = NULL;
    // One that is being closed stays out of the pool: its closer still has it.
    if (idle && lock_try(&idle->lock)) {
        bool reusable = idle->kind != FILE_CLOSING && !idle->users;
        reset_locked(idle, FILE_UNKNOWN);
        lock_release(&idle->lock);
        if (reusable)
            recycle(idle);
    }
    return true;
}

static void await_users_of(int fd) {
    for (struct m *m = weft_root.ms; m; m = m->pub.next)
        for (unsigned attempt = 0; m->hazards[HAZARD_CALL] == fd || m->hazards[HAZARD_OWN] == fd;
             backoff(&attempt))
            m_kick(m, true);
}

// Takes the file off its number, for the sake of those who still use it. Releases the lock.
static bool detach_unlock(struct file *file, bool or_lose) {
    int old = file->fd;
    struct poller *poller = file->poller;
    uint32_t interest = file->interest;
    epoll_unregister_locked(file);
    bool kept = move_locked(file);
    if (!kept && or_lose) {
        file->hidden = true;
        file->fd = -1;
        *slot_for(old) = NULL;
    }
    new_generation_locked(file);
    if (file->fd < 0 || (poller && !epoll_register_locked(file, poller, interest)))
        file_wake_all_locked(file);
    lock_release(&file->lock);
    if (kept || or_lose)
        await_users_of(old);
    return kept;
}

uint64_t file_closing(int fd, bool sole) {
    if (!file_peek(fd) && sys(SYS_fcntl, fd, F_GETFD) < 0)
        return 0; // programs close every number up to their limit
    for (struct file *file; file_get(fd) && (file = lock_number(fd));) {
        if (file->users) {
            detach_unlock(file, true);
            continue;
        }
        if (!sole) // else closing it is enough
            epoll_unregister_locked(file);
        reset_locked(file, FILE_CLOSING);
        uint64_t token = load_relaxed(&file->version);
        lock_release(&file->lock);
        return token;
    }
    return 0;
}

void file_closed(int fd, uint64_t token) {
    struct file *file = lock_number(fd);
    if (!file)
        return;
    // With no token the record is newer than the close began, and may describe either file.
    if (token ? file_is_same(file, token) : !file->hidden)
        reset_locked(file, FILE_UNKNOWN);
    lock_release(&file->lock);
}

struct file *hidden_adopt(long fd) {
    if (fd < 0)
        return NULL;
    struct file *file = file_opened_lock((int)fd);
    bool moved = file && move_locked(file);
    if (file) {
        file->users = moved;
        lock_release(&file->lock);
    }
    sys(SYS_close, fd);
    return moved ? file : NULL;
}

void hidden_close(struct file *file) {
    if (!file)
        return;
    lock_acquire(&file->lock);
    int fd = file->fd;
    epoll_unregister_locked(file);
    if (fd >= 0) // while it is still hidden, or the program could put a file of its own there first
        sys(SYS_close, fd);
    file->users = 0;
    file->hidden = false;
    reset_locked(file, FILE_UNKNOWN);
    lock_release(&file->lock);
    if (fd < 0)
        recycle(file);
}

bool hidden_vacate(int fd) {
    struct file *file = lock_number(fd);
    if (file && file->hidden) {
        bool moved = detach_unlock(file, false);
        if (moved)
            sys(SYS_close, fd);
        return moved;
    }
    if (file)
        lock_release(&file->lock);
    return true;
}

void file_table_reset(bool close_hidden) {
    struct file *file = NULL;
    for (long fd = hidden_start; close_hidden && (file = file_next(&fd)); fd++)
        if (file->hidden)
            sys(SYS_close, fd);
    for (int i = 0; i * FILE_CHUNK < records_end; i++)
        if (file_chunks[i])
            sys(SYS_munmap, atomic_exchange(&file_chunks[i], NULL), FILE_CHUNK * sizeof(struct file *));
    records_end = 0;
    hidden_start = FILE_LIMIT;
    table_lock = (struct lock){0};
    free_files = NULL;
}
