// Very many threads: parked, and blocked in the kernel.
#include "test/behaviour/few_threads.h"
#include "test/support/support.h"

#include <semaphore.h>
#include <sys/file.h>

enum { KIB_PER_THREAD = 14, MILLION = 1000000 };

static long least(long a, long b) {
    return a < b ? a : b;
}

// What the control group has left of a resource, or `otherwise` if that is less.
static long left_in_group(const char *resource, long otherwise) {
    const char *limit = slurp("/sys/fs/cgroup/%s.max", resource);
    long most = limit ? strtol(limit, NULL, 10) : 0; // "max" reads as 0
    return most ? least(otherwise, most - field(slurp("/sys/fs/cgroup/%s.current", resource), ""))
                : otherwise;
}

static bool has_memory_for(long threads) {
    long available = left_in_group("memory", field(slurp("/proc/meminfo"), "MemAvailable:") * KIB);
    return available > threads * KIB_PER_THREAD * KIB + 1024L * MIB;
}

static bool has_memory_for_a_million(void) {
    return has_memory_for(MILLION);
}

static bool has_memory_for_a_tenth(void) {
    return has_memory_for(MILLION / 10);
}

static long kib_used(void) {
    const char *status = slurp("/proc/self/status");
    return field(status, "VmRSS:") + field(status, "VmPTE:");
}

static sem_t gate;
static atomic_long arrived;

static void *wait_at_gate(void *value) {
    arrived++;
    OK(sem_wait(&gate));
    return value;
}

// Before Linux 6.13 each guard costs two mappings, and creation may stop at that limit.
static long create_parked(pthread_t *threads, long wanted) {
    for (long count = 0; count < wanted; count++) {
        int error = pthread_create(&threads[count], NULL, wait_at_gate, (void *)count);
        if (error) {
            EXPECT(error == EAGAIN && !kernel_is_at_least(6, 13));
            EXPECT_GE(count, mapping_limit() / 2 * 9 / 10);
            return count;
        }
        if (count % 1000 == 100) // early, since native threads would use up the machine's process ids
            expect_few_kernel_threads();
    }
    return wanted;
}

static void park_and_join(long wanted) {
    pthread_t *threads = calloc(wanted, sizeof *threads);
    OK(sem_init(&gate, 0, 0));
    long before = kib_used(), count = create_parked(threads, wanted);
    AWAIT(arrived == count);
    expect_few_kernel_threads();
    long used = kib_used() - before;
    printf("%ld threads, %ld kernel threads, %.1f KiB each\n", count, kernel_threads(),
           (double)used / (double)count);
    EXPECT_LE(used, count * KIB_PER_THREAD);
    for (long i = 0; i < count; i++)
        OK(sem_post(&gate));
    for (long i = 0; i < count; i++) {
        void *value = NULL;
        OK(pthread_join(threads[i], &value));
        EXPECT_EQ(value, i);
    }
    expect_few_kernel_threads();
}

TEST(a_hundred_thousand_threads_park_and_are_joined, .needs = has_memory_for_a_tenth, .seconds = 300) {
    park_and_join(MILLION / 10);
}

TEST(a_million_threads_park_and_are_joined, .needs = has_memory_for_a_million, .seconds = 900) {
    park_and_join(MILLION);
}

// Leaves most of the machine's process ids to others.
static long affordable_kernel_threads(void) {
    struct rlimit limit;
    long in_use = field(slurp("/proc/loadavg"), "/");
    long most =
        least(field(slurp("/proc/sys/kernel/pid_max"), ""), field(slurp("/proc/sys/kernel/threads-max"), ""));
    OK(getrlimit(RLIMIT_NPROC, &limit));
    if (limit.rlim_cur != RLIM_INFINITY)
        most = least(most, (long)limit.rlim_cur);
    return left_in_group("pids", most - in_use) / 3;
}

static long arrive_and_lock(long fd) {
    arrived++;
    return take_shared_lock(fd);
}

TEST(ten_thousand_threads_in_flock_do_not_starve_the_holder, .seconds = 300) {
    long count = least(10000, affordable_kernel_threads());
    struct pair file = locked_file();
    printf("%ld threads in flock\n", count);
    struct task *waiters = start_all(count, arrive_and_lock, file.near);
    AWAIT(arrived == count);
    EXPECT_EQ(in_thread(identity, 1), 1);
    OK(flock(file.far, LOCK_UN));
    OK(finish_all(waiters, count));
}
