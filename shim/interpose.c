// The routes to a process's first thread. Inside glibc the others call pthread_create directly.
#undef _FILE_OFFSET_BITS // which would give the AIO functions their other names

#include "shim/activate.h"
#include "shim/call.h"
#include "shim/next.h"
#include "shim/pin.h"

#include <aio.h>
#include <mqueue.h>
#include <netdb.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <threads.h>
#include <unistd.h>

// While this is set, the thread's request for a stack is glibc's, and can come from a slab.
static void set_creating(bool creating) {
    if (is_active())
        thread_of(cpu_current_g())->creating = creating;
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                          void *argument) {
    if (!activate())
        return EAGAIN;
    set_creating(true);
    int error = NEXT(pthread_create)(thread, attributes, start, argument);
    set_creating(false);
    return error;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t start, void *argument) {
    if (!activate())
        return thrd_nomem;
    set_creating(true);
    int result = NEXT(thrd_create)(thread, start, argument);
    set_creating(false);
    return result;
}

static int lack_resources(int result) {
    errno = EAGAIN;
    return result;
}

static bool activate_for(const struct sigevent *event) {
    return !event || event->sigev_notify != SIGEV_THREAD || activate();
}

EXPORT int timer_create(clockid_t clock, struct sigevent *event, timer_t *timer) {
    return activate_for(event) ? NEXT(timer_create)(clock, event, timer) : lack_resources(-1);
}

EXPORT int mq_notify(mqd_t queue, const struct sigevent *event) {
    return activate_for(event) ? NEXT(mq_notify)(queue, event) : lack_resources(-1);
}

EXPORT int getaddrinfo_a(int mode, struct gaicb *list[], int length, struct sigevent *event) {
    return activate() ? NEXT(getaddrinfo_a)(mode, list, length, event) : lack_resources(EAI_AGAIN);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own
#define STARTS_THREADS(function, parameters, arguments)                                                      \
    EXPORT int function parameters {                                                                         \
        return activate() ? NEXT(function) arguments : lack_resources(-1);                                   \
    }

// NOLINTEND(bugprone-macro-parentheses)

STARTS_THREADS(aio_read, (struct aiocb * request), (request))
STARTS_THREADS(aio_read64, (struct aiocb64 * request), (request))
STARTS_THREADS(aio_write, (struct aiocb * request), (request))
STARTS_THREADS(aio_write64, (struct aiocb64 * request), (request))
STARTS_THREADS(aio_fsync, (int operation, struct aiocb *request), (operation, request))
STARTS_THREADS(aio_fsync64, (int operation, struct aiocb64 *request), (operation, request))
STARTS_THREADS(lio_listio, (int mode, struct aiocb *const list[], int length, struct sigevent *event),
               (mode, list, length, event))
STARTS_THREADS(lio_listio64, (int mode, struct aiocb64 *const list[], int length, struct sigevent *event),
               (mode, list, length, event))

// The vDSO makes a real call for these, from code that cannot be patched and would trap.
EXPORT int clock_gettime(clockid_t clock, struct timespec *time) {
    bool cpu = clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
    return unlikely(cpu) && is_active() ? (int)syscall(SYS_clock_gettime, clock, time)
                                        : NEXT(clock_gettime)(clock, time);
}

EXPORT int prctl(int option, ...) {
    unsigned long args[4];
    va_list rest;
    va_start(rest, option);
    for (size_t i = 0; i < COUNT_OF(args); i++)
        args[i] = va_arg(rest, unsigned long);
    va_end(rest);
    int result = NEXT(prctl)(option, args[0], args[1], args[2], args[3]);
    if (option == PR_SET_SYSCALL_USER_DISPATCH && result == 0)
        program_owns_dispatch = args[0] != PR_SYS_DISPATCH_OFF;
    return result;
}

void thread_lock_to_m(bool lock) {
    if (is_active())
        runtime_call(CALL_LOCK_TO_M, lock, 0, 0);
    else if (weft_root.status == WEFT_NO_THREADS_YET && (lock || thread_early_locks))
        thread_early_locks += lock ? 1 : -1U;
}
