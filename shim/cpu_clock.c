// Threads' CPU clocks, and POSIX timers, which can name a thread through their clock or their signal.
//
// Weft keeps the clocks. Only the kernel can wait on one, so then the thread is tied to its M, whose clock
// runs in step with it at a fixed distance.
#include "shim/cpu_clock.h"

#include "sched/observe.h"
#include "sched/os/alloc.h"
#include "shim/pin.h"
#include "shim/request.h"
#include "shim/signal.h"

#include <sys/resource.h>

enum { ID_SHIFT = 3, PER_THREAD = 4, TYPE_BITS = 3, TYPE_FD = 3, TYPE_SCHED = 2 };

struct timer_offset {
    struct timer_offset *next;
    int id;
    int64_t offset;
};

static struct lock offsets_lock;
static struct timer_offset *offsets; // of timers on threads' clocks, which are few

static struct thread *owner_of(struct thread *t, clockid_t clock) {
    if (clock == CLOCK_THREAD_CPUTIME_ID)
        return t;
    return clock < 0 && clock & PER_THREAD && (clock & TYPE_BITS) != TYPE_FD
               ? thread_find(t, ~(clock >> ID_SHIFT))
               : NULL;
}

long call_clock_gettime(struct thread *t) {
    struct thread *owner = owner_of(t, (clockid_t)call_arg(t, 0));
    if (!owner)
        return call_direct(t);
    struct timespec used = time_to_spec(observe_cpu_time(&owner->g));
    return user_write((uintptr_t)call_arg(t, 1), &used, sizeof used) ? 0 : -EFAULT;
}

// clock_getres and clock_settime treat every thread's clock alike.
long call_clock_any(struct thread *t) {
    clockid_t clock = (clockid_t)call_arg(t, 0);
    if (clock < 0 && owner_of(t, clock))
        clock |= (clockid_t)(~0U << ID_SHIFT);
    return sys(call_number(t), clock, call_arg(t, 1));
}

long call_getrusage(struct thread *t) {
    long result = call_direct(t);
    if (result < 0 || (int)call_arg(t, 0) != RUSAGE_THREAD)
        return result;
    int64_t used = observe_cpu_time(&t->g);
    struct timeval times[2] = {{used / SECOND, used % SECOND / MICROSECOND}}; // user and system
    return user_write((uintptr_t)call_arg(t, 1), times, sizeof times) ? 0 : -EFAULT;
}

// Swaps a thread's clock for its M's, which is `*offset` ahead. Returns 0, an error or a verdict.
static long use_real_clock(struct thread *t, long *clock, int64_t *offset) {
    struct thread *owner = owner_of(t, (clockid_t)*clock);
    long tid = owner ? thread_tie(t, owner) : 0;
    if (tid <= 0)
        return tid == -ESRCH ? -EINVAL : tid;
    *clock = (clockid_t)(~(unsigned)tid << ID_SHIFT | PER_THREAD |
                         ((clockid_t)*clock < 0 ? *clock & TYPE_BITS : TYPE_SCHED));
    int64_t used = observe_cpu_time(&owner->g);
    *offset = clock_thread_cpu((int)tid) - used;
    return 0;
}

static void shift(struct timespec *time, int64_t offset) {
    if (time->tv_sec >= 0 && (unsigned long)time->tv_nsec < SECOND && (time->tv_sec || time->tv_nsec))
        *time = time_to_spec(time_add(time_from_spec(*time), offset > 0 ? offset : 0));
}

long cpu_clock_sleep(struct thread *t) {
    long args[6];
    int64_t offset = 0;
    struct timespec until;
    call_args(t, args);
    if (args[0] < 0 && owner_of(t, (clockid_t)args[0]) == t)
        return -EINVAL;
    long result = t->waiting               ? request_await(t)
                  : (clockid_t)args[0] < 0 ? use_real_clock(t, &args[0], &offset)
                                           : 0;
    if (result)
        return result;
    if (offset && args[1] & TIMER_ABSTIME && user_read(&until, (uintptr_t)args[2], sizeof until)) {
        shift(&until, offset);
        args[2] = (long)&until;
    }
    return kernel_call(t, SYS_clock_nanosleep, args, true);
}

// Replaces what is noted of the timer, and returns what was.
static int64_t exchange_offset(int id, int64_t offset, bool keep) {
    lock_acquire(&offsets_lock);
    struct timer_offset **place = &offsets;
    while (*place && (*place)->id != id)
        place = &(*place)->next;
    struct timer_offset *old = *place;
    int64_t was = old ? old->offset : 0;
    if (old && !keep) {
        *place = old->next;
        alloc_free(old, sizeof *old);
    }
    struct timer_offset *note = offset ? alloc(sizeof *note) : NULL;
    if (note) {
        *note = (struct timer_offset){offsets, id, offset};
        offsets = note;
    }
    lock_release(&offsets_lock);
    return was;
}

long call_timer_create(struct thread *t) {
    long args[6];
    struct sigevent event;
    int64_t offset = 0;
    uint32_t id = 0;
    call_args(t, args);
    long result = t->waiting ? request_await(t) : use_real_clock(t, &args[0], &offset);
    if (result)
        return result == -ESRCH ? -EINVAL : result;
    if (args[1] && user_read(&event, (uintptr_t)args[1], sizeof event) &&
        event.sigev_notify == SIGEV_THREAD_ID) {
        struct thread *target = event._sigev_un._tid ? thread_find(t, event._sigev_un._tid) : NULL;
        long tid = target ? thread_tie(t, target) : -ESRCH;
        if (tid < 0)
            return tid == -ESRCH ? -EINVAL : tid;
        signal_note_aimed(event.sigev_signo);
        event._sigev_un._tid = (int)tid;
        args[1] = (long)&event;
    }
    result = sys_args(SYS_timer_create, args);
    if (result == 0 && (offset || offsets) && user_get32(&id, (uintptr_t)args[2]))
        exchange_offset((int)id, offset, false);
    return result;
}

long call_timer_settime(struct thread *t) {
    struct itimerspec setting;
    int64_t offset =
        offsets && call_arg(t, 1) & TIMER_ABSTIME ? exchange_offset((int)call_arg(t, 0), 0, true) : 0;
    if (!offset || !user_read(&setting, (uintptr_t)call_arg(t, 2), sizeof setting))
        return call_direct(t);
    shift(&setting.it_value, offset);
    return sys(SYS_timer_settime, call_arg(t, 0), call_arg(t, 1), &setting, call_arg(t, 3));
}

long call_timer_delete(struct thread *t) {
    if (offsets)
        exchange_offset((int)call_arg(t, 0), 0, false);
    return call_direct(t);
}

long call_perf_event_open(struct thread *t) {
    long args[6];
    call_args(t, args);
    struct thread *target = (int)args[1] < 0 ? NULL : thread_find(t, (int)args[1]);
    if (t->waiting)
        return request_await(t);
    if (target && (args[1] = thread_tie(t, target)) < 0)
        return args[1];
    return sys_args(SYS_perf_event_open, args);
}
