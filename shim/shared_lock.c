// The wrappers of mutexes and write locks, which act only on those in shared memory.
#include "shim/shared_lock.h"

#include "shim/activate.h"
#include "shim/call.h"
#include "shim/next.h"

static int *id_in_glibc(const struct thread *t) {
    return (int *)(t->g.pub.tls + (uintptr_t)thread_id_offset);
}

static void change_pins(struct thread *t, int change) {
    store_relaxed(&t->g.pins, load_relaxed(&t->g.pins) + (unsigned)change);
    atomic_signal_fence(memory_order_seq_cst);
}

bool shared_lock_enter(const void *lock) {
    if (!is_active() || !thread_id_offset)
        return false;
    struct thread *t = cpu_current_g();
    if (!t || g_is_main(&t->g) || !runtime_call(CALL_IS_SHARED, (long)lock, 0, 0)) // main's id is real
        return false;
    change_pins(t, 1);
    if (machine_self()->robust_list != t->robust_list)
        runtime_call(CALL_REGISTER_ROBUST_LIST, 0, 0, 0);
    *id_in_glibc(t) = m_self()->pub.tid;
    return true;
}

void shared_lock_leave(bool entered, int change) {
    if (!entered)
        return;
    struct thread *t = cpu_current_g();
    *id_in_glibc(t) = t->g.pub.id;
    if (change < 0 && t->g.pins < 2) // it was taken before a fork, or by another thread
        change = 0;
    change_pins(t, change - 1);
    if (!t->g.pins && !m_self()->pub.p)
        runtime_call(CALL_SETTLE, 0, 0, 0);
}

static int if_acquired(int error) {
    return error == 0 || error == EOWNERDEAD;
}

static int if_released(int error) {
    return -(error == 0);
}

static int unchanged(int error) {
    (void)error;
    return 0;
}

// The common case is a test and a jump.
// NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own
#define DEFINE(name, function, parameters, arguments, is_special, lock, change)                              \
    static APART int shared_##function parameters {                                                          \
        bool entered = shared_lock_enter(lock);                                                              \
        int error = NEXT(function) arguments;                                                                \
        shared_lock_leave(entered, change(error));                                                           \
        return error;                                                                                        \
    }                                                                                                        \
    name parameters {                                                                                        \
        return unlikely(is_special) ? shared_##function arguments : NEXT(function) arguments;                \
    }
// NOLINTEND(bugprone-macro-parentheses)
#define WRAP(function, ...) DEFINE(EXPORT int function, function, __VA_ARGS__)
#define WRAP_MUTEX(function, parameters, arguments, change)                                                  \
    WRAP(function, parameters, arguments, mutex_may_name_owner_to_others(mutex), mutex, change)
#define BACK_MUTEX(function, parameters, arguments, change)                                                  \
    DEFINE(int glibc_##function, function, parameters, arguments, mutex_may_name_owner_to_others(mutex),     \
           mutex, change)
#define WRAP_RWLOCK(function, parameters, arguments, change)                                                 \
    WRAP(function, parameters, arguments, lock->__data.__shared, lock, change)

typedef const struct timespec *deadline;

BACK_MUTEX(pthread_mutex_lock, (pthread_mutex_t * mutex), (mutex), if_acquired)
BACK_MUTEX(pthread_mutex_trylock, (pthread_mutex_t * mutex), (mutex), if_acquired)
WRAP_MUTEX(pthread_mutex_timedlock, (pthread_mutex_t * mutex, deadline until), (mutex, until), if_acquired)
WRAP_MUTEX(pthread_mutex_clocklock, (pthread_mutex_t * mutex, clockid_t clock, deadline until),
           (mutex, clock, until), if_acquired)
BACK_MUTEX(pthread_mutex_unlock, (pthread_mutex_t * mutex), (mutex), if_released)
WRAP_MUTEX(pthread_mutex_consistent, (pthread_mutex_t * mutex), (mutex), unchanged)
WRAP_MUTEX(pthread_mutex_setprioceiling, (pthread_mutex_t * mutex, int ceiling, int *old),
           (mutex, ceiling, old), unchanged)
BACK_MUTEX(pthread_cond_wait, (pthread_cond_t * cond, pthread_mutex_t *mutex), (cond, mutex), unchanged)
BACK_MUTEX(pthread_cond_timedwait, (pthread_cond_t * cond, pthread_mutex_t *mutex, deadline until),
           (cond, mutex, until), unchanged)
BACK_MUTEX(pthread_cond_clockwait,
           (pthread_cond_t * cond, pthread_mutex_t *mutex, clockid_t clock, deadline until),
           (cond, mutex, clock, until), unchanged)

WRAP_RWLOCK(pthread_rwlock_wrlock, (pthread_rwlock_t * lock), (lock), if_acquired)
WRAP_RWLOCK(pthread_rwlock_trywrlock, (pthread_rwlock_t * lock), (lock), if_acquired)
WRAP_RWLOCK(pthread_rwlock_timedwrlock, (pthread_rwlock_t * lock, deadline until), (lock, until), if_acquired)
WRAP_RWLOCK(pthread_rwlock_clockwrlock, (pthread_rwlock_t * lock, clockid_t clock, deadline until),
            (lock, clock, until), if_acquired)

// Readers are not recorded, but glibc compares their ids with the writer's.
static bool is_own_write_lock(const pthread_rwlock_t *lock) {
    return lock->__data.__shared && is_active() && lock->__data.__cur_writer == m_self()->pub.tid &&
           thread_of(cpu_current_g())->g.pins;
}

#define WRAP_AS_WRITER(function, parameters, arguments, change)                                              \
    WRAP(function, parameters, arguments, is_own_write_lock(lock), lock, change)

WRAP_AS_WRITER(pthread_rwlock_unlock, (pthread_rwlock_t * lock), (lock), if_released)
WRAP_AS_WRITER(pthread_rwlock_rdlock, (pthread_rwlock_t * lock), (lock), unchanged)
WRAP_AS_WRITER(pthread_rwlock_timedrdlock, (pthread_rwlock_t * lock, deadline until), (lock, until),
               unchanged)
WRAP_AS_WRITER(pthread_rwlock_clockrdlock, (pthread_rwlock_t * lock, clockid_t clock, deadline until),
               (lock, clock, until), unchanged)
