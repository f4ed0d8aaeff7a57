// A random pthread program, which knows nothing of Weft and checks that every outcome is one that Linux
// and glibc allow.
//
// A program is a list of steps. Each step has a kind and a cast of workers, and every worker plays its
// steps in the list's order. A step ends once its whole cast has reached it, and holds nothing afterwards,
// so the earliest unfinished step can always proceed: a correct system never deadlocks. Steps with
// different casts overlap, and share locks, descriptor numbers and stray signals.
#pragma once

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

#include "test/stress/dice.h"
#include "test/stress/progress.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

// One worker's part in one step.
struct part {
    int role, cast_size;
    const pthread_t *cast; // by role
    struct dice agreed;    // the same sequence for the whole cast, so long as all roll alike
    void *shared;          // zeroed, and never reused
    pthread_barrier_t *meeting;
};

struct step_kind {
    const char *name;
    void (*play)(struct part *part);
    int min_cast, max_cast;
    size_t shared_size;
    int weight; // how often it is chosen
};

// Each table ends with an empty entry.
extern const struct step_kind lock_steps[], waiting_steps[], blocking_steps[], signal_steps[], thread_steps[],
    stream_steps[], descriptor_steps[], process_steps[];

// The calling thread's own state, which doubles as a test of thread-local storage.
extern __thread struct self {
    struct dice dice;
    const char *activity;
    volatile unsigned handlers_run, interruptions; // the latter counts only handlers without SA_RESTART
} self;

// main.c
void meet(const struct part *part); // waits for the whole cast
pthread_t any_worker(void);

// expect.c
_Noreturn void fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void expect_equal(const char *file, int line, const char *expression, long got, long wanted);

#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, "not true: %s", #condition))
#define EXPECT_EQ(got, wanted) expect_equal(__FILE__, __LINE__, #got, (long)(got), (long)(wanted))
#define EXPECT_OK(call) EXPECT_EQ(call, 0)

// When a call may fail with EINTR, after signal(7).
enum eintr_rule {
    RESTARTS,       // only if a handler without SA_RESTART ran
    NEVER_RESTARTS, // if any handler ran
    UNEXPLAINED,    // also when a process's signal woke this thread and another took it
};

bool eintr_is_allowed(enum eintr_rule rule, const struct self *before);

// Repeats `call` while it fails with EINTR, which `rule` must allow each time.
#define RETRY(rule, call)                                                                                    \
    ({                                                                                                       \
        long retried;                                                                                        \
        for (struct self before = self; (retried = (call)) < 0 && errno == EINTR; before = self)             \
            EXPECT(eintr_is_allowed(rule, &before));                                                         \
        retried;                                                                                             \
    })

// timing.c
void dally(void);   // does nothing, spins, yields or sleeps
void compute(void); // spins
void nap(void);     // sleeps, so that a polling loop lets others run
long clock_us(clockid_t clock);
struct timespec timespec_of(long microseconds);
struct timespec soon(clockid_t clock);

// spawn.c
int choose(int options);                                // from the thread's own dice
pthread_t spawn(void *(*body)(void *), void *argument); // with its own dice and the caller's activity
void *join(pthread_t thread);

// locks.c
void locks_prepare(void);
void locks_exercise_shared(void); // only those in shared memory, for a forked child
void locks_verify(void);

// signals.c
enum { SIGNAL_RESTARTING = SIGUSR1, SIGNAL_INTERRUPTING = SIGUSR2 };
void signals_prepare(void);
void signals_verify(void);
sigset_t signal_set(int signal);
sigset_t signals_block_all(void); // returns the mask to restore
void signals_restore(const sigset_t *mask);

// threads.c: what must stay the same for one thread, wherever and whenever it runs.
struct identity {
    pthread_t thread;
    pid_t tid;
    const struct self *self;
    unsigned long mask;
    int rounding;
};
struct identity identity_now(void);
void identity_verify(const struct identity *expected);

// channel.c: ends[0] reads what ends[1] writes.
enum channel_kind { CHANNEL_PIPE, CHANNEL_UNIX, CHANNEL_TCP, CHANNEL_KINDS };
void channel_open(enum channel_kind kind, int ends[2]);
void put_byte(int fd, char byte);
char get_byte(int fd);
void await_ready(int fd, short events); // by poll, select or epoll
