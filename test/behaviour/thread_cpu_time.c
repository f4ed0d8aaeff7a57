// A thread's CPU time, by its clock, by getrusage and in /proc.
#include "test/support/support.h"

static long cpu_time_of(const struct task *task) {
    clockid_t clock = 0;
    OK(pthread_getcpuclockid(task->thread, &clock));
    OK(clock_getres(clock, &(struct timespec){0}));
    return now(clock);
}

TEST(a_cpu_clock_counts_only_its_own_thread) {
    struct task *idle = start_sleeper();
    long idle_before = cpu_time_of(idle), own_before = now(CLOCK_THREAD_CPUTIME_ID);
    struct task *busy = start(spin, 0);
    while (cpu_time_of(busy) < 200 * MS)
        nap(20);
    EXPECT_LE(cpu_time_of(idle) - idle_before, 50 * MS);
    EXPECT_LE(now(CLOCK_THREAD_CPUTIME_ID) - own_before, 100 * MS);
    EXPECT_GE(now(CLOCK_PROCESS_CPUTIME_ID), 150 * MS);
}

static long microseconds_used(long unused) {
    struct rusage usage;
    OK(getrusage(RUSAGE_THREAD, &usage));
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
           usage.ru_stime.tv_usec;
}

static long own_cpu_time(long unused) {
    return now(CLOCK_THREAD_CPUTIME_ID);
}

TEST(a_new_thread_has_used_no_cpu) {
    burn(100);
    EXPECT_GE(microseconds_used(0), 80000);
    EXPECT_LE(in_thread(microseconds_used, 0), 50000);
    EXPECT_LE(in_thread(own_cpu_time, 0), 50 * MS);
}

static long watch_own_clock(long unused) {
    for (long i = 0, last = 0; i < 200; i++) {
        long time = now(CLOCK_THREAD_CPUTIME_ID);
        EXPECT_GE(time, last);
        last = time;
        i % 10 ? sched_yield() : usleep(100);
    }
    return 0;
}

TEST(a_cpu_clock_never_runs_backwards) {
    struct task *other = start(watch_own_clock, 0);
    OK(watch_own_clock(0));
    OK(finish(other));
}

// User and system time, in milliseconds.
static long cpu_time_in_proc(pid_t id) {
    enum { FIELDS_FROM_NAME_TO_TIME = 12 };
    const char *at = strrchr(slurp("/proc/self/task/%d/stat", id), ')');
    for (int skipped = 0; skipped < FIELDS_FROM_NAME_TO_TIME; skipped++)
        at = strchr(at + 1, ' ');
    char *next = NULL;
    long user = strtol(at, &next, 10);
    return (user + strtol(next, NULL, 10)) * 1000 / sysconf(_SC_CLK_TCK);
}

static long burn_and_sleep(long milliseconds) {
    burn(milliseconds);
    return sleep_forever(0);
}

TEST(proc_gives_each_thread_its_own_cpu_time) {
    struct task *busy = start(burn_and_sleep, 150);
    AWAIT(cpu_time_of(busy) >= 150L * MS);
    EXPECT_GE(cpu_time_in_proc(busy->id), 100);
    EXPECT_LE(cpu_time_in_proc(start_sleeper()->id), 50);
    long in_proc = cpu_time_in_proc(getpid());
    EXPECT_LE(in_proc, now(CLOCK_THREAD_CPUTIME_ID) / MS + 20);
    burn(150);
    EXPECT_GE(cpu_time_in_proc(getpid()), 100);
}
