// Sleeping and yielding.
#include "shim/sleep.h"

#include "sched/g.h"
#include "shim/call.h"
#include "shim/cpu_clock.h"
#include "shim/signal.h"

#include <sys/timerfd.h>

static struct lock clock_lock;
static struct file *clock_file;

// Arming it also acknowledges a step.
static void arm_clock_file(void) {
    struct itimerspec distant = {.it_value = time_to_spec(NEVER)};
    sys(SYS_timerfd_settime, hidden_use(clock_file), TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &distant,
        0);
    hazard_clear(HAZARD_OWN);
}

struct file *sleep_clock_file(void) {
    lock_acquire(&clock_lock);
    if (!clock_file && (clock_file = hidden_adopt(sys(SYS_timerfd_create, CLOCK_REALTIME, TFD_CLOEXEC))))
        arm_clock_file();
    lock_release(&clock_lock);
    return clock_file;
}

void sleep_clock_stepped(void) {
    struct g *g = NULL;
    arm_clock_file();
    for (size_t at = 0; (g = g_each(&at));)
        if (g->realtime)
            g_rouse(g);
}

void sleep_reset(void) {
    clock_lock = (struct lock){0};
    clock_file = NULL;
}

static long sleep_until(struct thread *t, clockid_t clock, bool absolute, uintptr_t request,
                        uintptr_t remainder) {
    bool first = !t->waiting; // even a sleep of no time lets others run
    if (first) {
        int64_t time = 0;
        long error = call_read_time(request, &time);
        if (error)
            return error;
        call_wait_until(t, absolute ? time : time_add(clock_now(), time),
                        absolute && clock == CLOCK_REALTIME);
    }
    int64_t left = first && !signal_is_due(t) ? 1 : call_time_left(t);
    if (left <= 0)
        return 0;
    if (!signal_is_due(t))
        return call_park(t, WEFT_WAIT_SLEEP, 0);
    struct timespec spec = time_to_spec(left);
    return !absolute && remainder && !user_write(remainder, &spec, sizeof spec) ? -EFAULT : -ERESTARTNOHAND;
}

long call_nanosleep(struct thread *t) {
    return sleep_until(t, CLOCK_MONOTONIC, false, (uintptr_t)call_arg(t, 0), (uintptr_t)call_arg(t, 1));
}

long call_clock_nanosleep(struct thread *t) {
    clockid_t clock = (clockid_t)call_arg(t, 0);
    if (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC)
        return sleep_until(t, clock, call_arg(t, 1) & TIMER_ABSTIME, (uintptr_t)call_arg(t, 2),
                           (uintptr_t)call_arg(t, 3));
    return cpu_clock_sleep(t);
}

long call_sched_yield(struct thread *t) {
    if (t->waiting)
        return 0;
    t->waiting = true;
    sched_yield_m(m_self(), &t->g);
    return CALL_SWITCHED;
}
