// The direct paths of plain mutexes and their condvars. These run as part of the program, and leave every
// other case to glibc. condvar.h explains the waits.
#include "shim/direct.h"

#include "sched/g.h"
#include "shim/activate.h"
#include "shim/call.h"
#include "shim/condvar.h"
#include "shim/futex.h"
#include "shim/next.h"
#include "shim/shared_lock.h"

#include <dlfcn.h>
#include <limits.h>

// glibc's own way, which works for both unwinding and longjmp and needs no C++ runtime.
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *), void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);

// In CPU ticks: about 0.1, 3 and 6 microseconds. Waking a sleeping M takes longer.
enum { SHORTEST_PAUSE = 256, LONGEST_PAUSE = 8192, SPIN_LIMIT = 16384 };

// Where a condvar keeps an attribute, which differs between versions of glibc.
struct attribute {
    size_t offset;
    unsigned char bit;
};

static struct attribute shared, monotonic;
static bool enabled, bypassed;

static bool locate(struct attribute *attribute, int (*set)(pthread_condattr_t *, int), int value) {
    pthread_condattr_t attributes;
    pthread_cond_t condvar;
    pthread_condattr_init(&attributes);
    set(&attributes, value);
    pthread_cond_init(&condvar, &attributes);
    int bits = 0;
    for (size_t i = 0; i < sizeof condvar; i++) {
        unsigned char byte = (unsigned char)condvar.__size[i];
        bits += __builtin_popcount(byte);
        if (byte)
            *attribute = (struct attribute){i, byte};
    }
    return bits == 1;
}

static bool has(const pthread_cond_t *condvar, struct attribute attribute) {
    return (unsigned char)condvar->__size[attribute.offset] & attribute.bit;
}

void direct_start(void) {
    enabled = next_are_all_glibc("pthread_mutex_") && next_are_all_glibc("pthread_cond_");
    condvar_waits_are_direct = enabled && !bypassed &&
                               locate(&shared, pthread_condattr_setpshared, PTHREAD_PROCESS_SHARED) &&
                               locate(&monotonic, pthread_condattr_setclock, CLOCK_MONOTONIC);
}

// Code that is loaded in these ways finds glibc's functions before ours.
static void note_bypass(void) {
    bypassed = true;
    if (is_active())
        runtime_call(CALL_CONDVAR_END, 0, 0, 0);
}

void *direct_before_dlopen(const char *file, int flags) {
    if (file && flags & RTLD_DEEPBIND)
        note_bypass();
    return (void *)NEXT(dlopen);
}

void *direct_before_dlmopen(void) {
    note_bypass();
    return (void *)NEXT(dlmopen);
}

// A wake never takes the caller off its M, and so can do without saving its registers.
static inline long wake_with(long (*wake)(uintptr_t key, long limit), uintptr_t key, long limit) {
    long woken = context_visit(key, limit, wake);
    if (unlikely(cpu_is_interrupted()))
        runtime_call(CALL_SETTLE, 0, 0, 0);
    return woken;
}

// The calling thread, if it may take the direct path.
static inline struct thread *thread_for(const pthread_mutex_t *mutex) {
    return likely(enabled && mutex_is_plain(mutex)) ? cpu_current_g() : NULL;
}

// The owner is 0 for a moment at each end of a section.
static bool owner_is_running(const pthread_mutex_t *mutex) {
    int id = __atomic_load_n(&mutex->__data.__owner, __ATOMIC_RELAXED);
    const struct g *owner = id ? g_find(id) : NULL;
    return !id || (owner && load_relaxed(&owner->pub.state) == WEFT_G_RUNNING);
}

// While the owner runs, this looks again at growing intervals, and leaves the cache line to it in between. A
// thread that collides again at once goes on from the interval that it had reached.
static APART int lock_contended(pthread_mutex_t *mutex, struct thread *t) {
    uint64_t now = cpu_ticks();
    bool again = now - t->collided_at < LONGEST_PAUSE;
    uint32_t pause = again && t->pause >= SHORTEST_PAUSE ? t->pause : SHORTEST_PAUSE;
    for (uint64_t limit = now + SPIN_LIMIT;
         weft_root.gomaxprocs > 1 && now < limit && owner_is_running(mutex);) {
        for (uint64_t until = now + pause; (now = cpu_ticks()) < until;)
            cpu_relax();
        t->pause = pause = pause < LONGEST_PAUSE ? 2 * pause : pause;
        if (mutex_try_acquire(mutex, load_relaxed(&t->g.pub.id))) {
            t->collided_at = now;
            mutex->__data.__nusers++;
            return 0;
        }
    }
    return glibc_pthread_mutex_lock(mutex);
}

static inline int lock(pthread_mutex_t *mutex, struct thread *t) {
    if (unlikely(!mutex_try_acquire(mutex, load_relaxed(&t->g.pub.id))))
        return lock_contended(mutex, t);
    mutex->__data.__nusers++;
    return 0;
}

EXPORT int pthread_mutex_lock(pthread_mutex_t *mutex) {
    struct thread *t = thread_for(mutex);
    return likely(t) ? lock(mutex, t) : glibc_pthread_mutex_lock(mutex);
}

EXPORT int pthread_mutex_trylock(pthread_mutex_t *mutex) {
    int error = glibc_pthread_mutex_trylock(mutex);
    if (error == EBUSY && thread_for(mutex))
        mutex_note_tried(mutex);
    return error;
}

EXPORT int pthread_mutex_unlock(pthread_mutex_t *mutex) {
    if (unlikely(!thread_for(mutex)))
        return glibc_pthread_mutex_unlock(mutex);
    mutex->__data.__nusers--;
    if (unlikely(mutex_release(mutex)))
        wake_with(futex_wake_private, (uintptr_t)mutex, 1);
    return 0;
}

// A waiter counts as a user of the mutex throughout.
static inline void end_wait(struct thread *t, pthread_mutex_t *mutex, bool has_mutex) {
    t->condvar_waiter.g = NULL;
    if (has_mutex)
        return;
    lock(mutex, t);
    mutex->__data.__nusers--;
}

// A cancelled waiter must not use up a signal. The condvar may be gone by now, so only its address is used.
static void cancel_wait(void *argument) {
    const struct condvar_wait *wait = argument;
    struct thread *t = cpu_current_g();
    if (!t->condvar_waiter.g)
        return;
    if (!runtime_call(CALL_CONDVAR_LEAVE, 0, 0, 0))
        wake_with(condvar_wake, condvar_key(wait->condvar), 1);
    end_wait(t, wait->mutex, wait->mutex->__data.__owner == load_relaxed(&t->g.pub.id));
}

static inline long await(const struct condvar_wait *wait, bool cancellable) {
    long result = 0;
    do
        result = runtime_call(CALL_CONDVAR_WAIT, (long)wait, cancellable, 0);
    while (unlikely(result == -EINTR));
    return result;
}

static APART long await_cancellably(const struct condvar_wait *wait) {
    int type = 0;
    // NOLINTNEXTLINE(cert-pos47-c,concurrency-thread-canceltype-asynchronous): as glibc does around a call
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
    long result = await(wait, true);
    pthread_setcanceltype(type, NULL);
    return result;
}

static inline int wait_directly(struct thread *t, struct condvar_wait wait) {
    struct _pthread_cleanup_buffer cleanup;
    _pthread_cleanup_push(&cleanup, cancel_wait, &wait);
    long result = await(&wait, false);
    if (unlikely(result == -ECANCELED))
        result = await_cancellably(&wait);
    _pthread_cleanup_pop(&cleanup, 0);
    end_wait(t, wait.mutex, result == CONDVAR_HAS_MUTEX);
    return result == -ETIMEDOUT ? ETIMEDOUT : 0;
}

static inline struct thread *waiter_for(const pthread_cond_t *condvar, const pthread_mutex_t *mutex) {
    struct thread *t = thread_for(mutex);
    bool direct = load_relaxed(&condvar_waits_are_direct) && !has(condvar, shared);
    return likely(t && direct && !t->condvar_waiter.g) ? t : NULL;
}

EXPORT int pthread_cond_wait(pthread_cond_t *condvar, pthread_mutex_t *mutex) {
    struct thread *t = waiter_for(condvar, mutex);
    return likely(t) ? wait_directly(t, (struct condvar_wait){condvar, mutex, NEVER, false})
                     : glibc_pthread_cond_wait(condvar, mutex);
}

static bool is_ordinary(const struct timespec *until) {
    return until && until->tv_sec >= 0 && (unsigned long)until->tv_nsec < SECOND;
}

EXPORT int pthread_cond_timedwait(pthread_cond_t *condvar, pthread_mutex_t *mutex,
                                  const struct timespec *until) {
    struct thread *t = waiter_for(condvar, mutex);
    if (!t || !is_ordinary(until))
        return glibc_pthread_cond_timedwait(condvar, mutex, until);
    return wait_directly(
        t, (struct condvar_wait){condvar, mutex, time_from_spec(*until), !has(condvar, monotonic)});
}

EXPORT int pthread_cond_clockwait(pthread_cond_t *condvar, pthread_mutex_t *mutex, clockid_t clock,
                                  const struct timespec *until) {
    struct thread *t = waiter_for(condvar, mutex);
    if (!t || !is_ordinary(until) || (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC))
        return glibc_pthread_cond_clockwait(condvar, mutex, clock, until);
    return wait_directly(
        t, (struct condvar_wait){condvar, mutex, time_from_spec(*until), clock == CLOCK_REALTIME});
}

// A waiter is queued before it releases the mutex, so any signaller that must see it does.
static inline bool wake_directly(const pthread_cond_t *condvar, long limit) {
    return enabled && futex_may_have_waiters(condvar_key(condvar)) && cpu_current_g() &&
           wake_with(condvar_wake, condvar_key(condvar), limit) > 0;
}

EXPORT int pthread_cond_signal(pthread_cond_t *condvar) {
    return wake_directly(condvar, 1) ? 0 : NEXT(pthread_cond_signal)(condvar);
}

// glibc's turn comes first: once the last waiter is woken, it may destroy the condvar.
EXPORT int pthread_cond_broadcast(pthread_cond_t *condvar) {
    int error = NEXT(pthread_cond_broadcast)(condvar);
    wake_directly(condvar, LONG_MAX);
    return error;
}
