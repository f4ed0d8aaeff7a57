// Sleeps and timeouts: what they cost, and how late they end.
#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "test/bench/programs/workloads.h"

enum { SHORT_US = 50, SLEEPERS = 256, TICKERS = 16, TICK_MS = 10, SPINNERS = 16 };

static void sleep_briefly(int member, long count) {
    (void)member;
    for (long i = 0; i < count; i++)
        usleep(SHORT_US);
}

static void short_sleep(long count) {
    run_team(1, sleep_briefly, count);
}

static void sleep_in_crowd(int member, long count) {
    sleep_briefly(member, share_of(count, member, SLEEPERS));
}

static void many_sleeps(long count) {
    run_team(SLEEPERS, sleep_in_crowd, count);
}

static void time_out(int member, long count) {
    sem_t never;
    sem_init(&never, 0, 0);
    for (long i = share_of(count, member, SLEEPERS); i > 0; i--) {
        struct timespec deadline = deadline_after((long)SHORT_US * NS_PER_US);
        require(sem_timedwait(&never, &deadline) < 0 && errno == ETIMEDOUT, "sem_timedwait");
    }
}

static void timeouts(long count) {
    run_team(SLEEPERS, time_out, count);
}

static void tick(int member, long milliseconds) {
    (void)member;
    for (double end = wall_ns() + (double)milliseconds * NS_PER_MS; wall_ns() < end;)
        usleep(TICK_MS * US_PER_MS);
}

static double mostly_idle(long milliseconds) {
    run_team(1, tick, 0); // one-time costs stay out of the figure
    double cpu = cpu_ns(), start = wall_ns();
    run_team(TICKERS, tick, milliseconds);
    return 100 * (cpu_ns() - cpu) / (wall_ns() - start);
}

static atomic_bool finished;
static double progress[SPINNERS], p99_us;

static void record_lateness(long milliseconds) {
    double *late = calloc(milliseconds, sizeof *late);
    require(late, "calloc");
    long samples = 0;
    double now = wall_ns(), end = now + (double)milliseconds * NS_PER_MS;
    while (now < end) {
        double before = now;
        usleep(US_PER_MS);
        now = wall_ns();
        late[samples++] = (now - before) / NS_PER_US - US_PER_MS;
    }
    p99_us = percentile(late, samples, 99);
    free(late);
}

static void spin_or_sleep(int member, long milliseconds) {
    if (member == SPINNERS) {
        record_lateness(milliseconds);
        finished = true;
        return;
    }
    long spins = 0;
    while (!atomic_load_explicit(&finished, memory_order_relaxed))
        spins++;
    progress[member] = (double)spins;
}

static double lateness(long milliseconds) {
    run_team(SPINNERS + 1, spin_or_sleep, milliseconds);
    report_figure("unfairness",
                  percentile(progress, SPINNERS, 100) / (percentile(progress, SPINNERS, 0) + 1));
    return p99_us;
}

const struct workload timer_workloads[] = {
    {"short-sleep", "ns per usleep(50), one thread", .repeat = short_sleep},
    {"many-sleeps", "ns per usleep(50), 256 threads", .repeat = many_sleeps},
    {"timeouts", "ns per sem_timedwait that expires after 50 us, 256 threads", .repeat = timeouts},
    {"mostly-idle", "% of a core while 16 threads wake every 10 ms, for N ms", .measure = mostly_idle, 300},
    {"lateness", "us, p99 lateness of a 1 ms sleep beside 16 spinners, for N ms", .measure = lateness, 1000},
    {0},
};
