// Failing, dawdling, clocks and helper threads.
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/stress/program/program.h"

enum {
    US_PER_SECOND = 1000000,
    NS_PER_US = 1000,
    MAX_PAUSE_US = 150,
    MAX_TERMS = 8000,
    SMALL_STACK = 1 << 17
};

__thread struct self self = {.activity = "set-up"};

// It takes no lock, because it may be called from a handler or a forked child.
void fail(const char *file, int line, const char *format, ...) {
    int error = errno;
    char message[256], report[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(report, sizeof report, "%s:%d: in %s: %s (errno %d)\n", file, line, self.activity, message,
             error);
    if (write(STDERR_FILENO, report, strlen(report)) < 0)
        abort();
    _exit(1);
}

void expect_equal(const char *file, int line, const char *expression, long got, long wanted) {
    if (got != wanted)
        fail(file, line, "%s is %ld, not %ld", expression, got, wanted);
}

bool eintr_is_allowed(enum eintr_rule rule, const struct self *before) {
    return rule == UNEXPLAINED || self.interruptions != before->interruptions ||
           (rule == NEVER_RESTARTS && self.handlers_run != before->handlers_run);
}

int choose(int options) {
    return roll(&self.dice, options);
}

// The sum lives in a vector register and is exact, so a preemption that damages either it or errno shows.
void compute(void) {
    volatile int *error = &errno;
    int terms = choose(MAX_TERMS);
    double sum = 0;
    *error = terms;
    for (int i = 1; i <= terms; i++)
        sum += i;
    EXPECT_EQ(*error, terms);
    EXPECT_EQ(sum, terms * (terms + 1) / 2);
}

void nap(void) {
    usleep(1 + choose(MAX_PAUSE_US));
}

void dally(void) {
    int choice = choose(16);
    if (choice == 0)
        nap();
    else if (choice <= 2)
        sched_yield();
    else if (choice <= 5)
        compute();
}

long clock_us(clockid_t clock) {
    struct timespec now;
    EXPECT_OK(clock_gettime(clock, &now));
    return now.tv_sec * US_PER_SECOND + now.tv_nsec / NS_PER_US;
}

struct timespec timespec_of(long microseconds) {
    return (struct timespec){microseconds / US_PER_SECOND, microseconds % US_PER_SECOND * NS_PER_US};
}

struct timespec soon(clockid_t clock) {
    return timespec_of(clock_us(clock) + choose(MAX_PAUSE_US));
}

struct launch {
    void *(*body)(void *);
    void *argument;
    struct dice dice;
    const char *activity;
};

static void *begin(void *argument) {
    struct launch launch = *(struct launch *)argument;
    free(argument);
    EXPECT_EQ(self.dice.state, 0); // even on a reused stack
    self.dice = launch.dice;
    self.activity = launch.activity;
    return launch.body(launch.argument);
}

pthread_t spawn(void *(*body)(void *), void *argument) {
    struct launch *launch = malloc(sizeof *launch);
    EXPECT(launch);
    *launch = (struct launch){body, argument, {dice_next(&self.dice)}, self.activity};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (choose(3) == 0)
        EXPECT_OK(pthread_attr_setstacksize(&attributes, SMALL_STACK << choose(3)));
    pthread_t thread;
    EXPECT_OK(pthread_create(&thread, &attributes, begin, launch));
    pthread_attr_destroy(&attributes);
    return thread;
}

void *join(pthread_t thread) {
    void *result;
    int error = ETIMEDOUT;
    if (choose(3) == 0) {
        struct timespec deadline = soon(CLOCK_REALTIME);
        error = pthread_timedjoin_np(thread, &result, &deadline);
    }
    EXPECT_OK(error == ETIMEDOUT ? pthread_join(thread, &result) : error);
    return result;
}

void *map_shared(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED);
    return memory;
}
