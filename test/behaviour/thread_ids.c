// Thread ids, in every call that takes or gives one: signals, clocks, names, /proc and scheduling.
#include "test/support/support.h"

#include <sys/prctl.h>

static long own_id(long unused) {
    return gettid();
}

static struct task *sleeper(void) {
    return start_blocked(sleep_forever, 0);
}

TEST(main_has_the_process_id_and_others_have_their_own) {
    struct task *first = sleeper(), *second = sleeper();
    EXPECT_EQ(gettid(), getpid());
    EXPECT(first->id != second->id && first->id != getpid() && first->id > 0 && first->id < 1 << 28);
}

TEST(tgkill_and_tkill_find_a_thread_by_id) {
    record(SIGUSR1, 0);
    struct task *task = sleeper();
    OK(tgkill(getpid(), task->id, 0));
    OK(tgkill(getpid(), task->id, SIGUSR1));
    AWAIT(deliveries(SIGUSR1) == 1);
    OK(syscall(SYS_tkill, task->id, SIGUSR1));
    AWAIT(deliveries(SIGUSR1) == 2);
    EXPECT_EQ(last_taker(SIGUSR1), task->id);
}

TEST(an_id_means_nothing_in_another_process_or_after_the_end) {
    EXPECT_ERROR(tgkill(start_child(sleep_forever, 0), sleeper()->id, 0), ESRCH);
    pid_t id = (pid_t)in_thread(own_id, 0);
    AWAIT(tgkill(getpid(), id, 0) == -1);
    EXPECT_EQ(errno, ESRCH);
    EXPECT_ERROR(sched_getscheduler(id), ESRCH);
    EXPECT(!slurp("/proc/self/task/%d/stat", id));
}

static long cpu_time_of(const struct task *task) {
    clockid_t clock = 0;
    OK(pthread_getcpuclockid(task->thread, &clock));
    OK(clock_getres(clock, &(struct timespec){0}));
    return now(clock);
}

TEST(a_cpu_clock_counts_only_its_own_thread) {
    struct task *idle = sleeper();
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

static void expect_name(pthread_t thread, const char *wanted) {
    char name[16];
    OK(pthread_getname_np(thread, name, sizeof name));
    EXPECT_TEXT(name, wanted);
}

static long rename_self(long unused) {
    expect_name(pthread_self(), "parent");
    OK(prctl(PR_SET_NAME, "a name that is too long"));
    nap(1);
    expect_name(pthread_self(), "a name that is ");
    EXPECT_TEXT(slurp("/proc/thread-self/comm"), "a name that is \n");
    return 0;
}

TEST(a_name_is_inherited_and_then_private) {
    OK(pthread_setname_np(pthread_self(), "parent"));
    OK(in_thread(rename_self, 0));
    expect_name(pthread_self(), "parent");
    EXPECT_TEXT(slurp("/proc/self/comm"), "parent\n");
}

static long expect_given_name(long gate) {
    get_byte(gate);
    expect_name(pthread_self(), "worker");
    return 0;
}

TEST(one_thread_can_name_another) {
    struct pair gate = pipe_pair();
    struct task *task = start(expect_given_name, gate.near);
    OK(pthread_setname_np(task->thread, "worker"));
    expect_name(task->thread, "worker");
    EXPECT_TEXT(slurp("/proc/%d/task/%d/comm", getpid(), task->id), "worker\n");
    put(gate.far, "x");
    OK(finish(task));
}

TEST(proc_describes_a_thread_by_its_id) {
    struct task *task = sleeper();
    EXPECT_EQ(field(slurp("/proc/self/task/%d/stat", task->id), ""), task->id);
    EXPECT(strstr(slurp("/proc/self/task/%d/stat", task->id), ") S "));
    EXPECT_EQ(field(slurp("/proc/self/task/%d/status", task->id), "\nPid:"), task->id);
    EXPECT_EQ(field(slurp("/proc/self/task/%d/status", task->id), "Tgid:"), getpid());
    EXPECT(slurp("/proc/self/task/%d/maps", task->id));
}

static long check_thread_self(long unused) {
    char link[64] = "", wanted[64];
    snprintf(wanted, sizeof wanted, "%d/task/%d", getpid(), gettid());
    MUST(readlink("/proc/thread-self", link, sizeof link - 1));
    EXPECT_TEXT(link, wanted);
    EXPECT_EQ(field(slurp("/proc/thread-self/stat"), ""), gettid());
    snprintf(wanted, sizeof wanted, "/proc/self/task/%d", gettid());
    return access(wanted, F_OK);
}

TEST(thread_self_is_the_calling_thread) {
    OK(in_thread(check_thread_self, 0));
    OK(check_thread_self(0));
}

static cpu_set_t affinity(pid_t id) {
    cpu_set_t set;
    OK(sched_getaffinity(id, sizeof set, &set));
    return set;
}

static long has_affinity(long wanted) {
    cpu_set_t set = affinity(0);
    return CPU_EQUAL(&set, (cpu_set_t *)wanted) && CPU_ISSET(sched_getcpu(), &set);
}

static long wait_to_be_pinned(long wanted) {
    AWAIT(has_affinity(wanted));
    return in_thread(has_affinity, wanted);
}

TEST(affinity_is_set_for_one_thread_and_inherited) {
    cpu_set_t all = affinity(0), one = only_processor(sched_getcpu());
    struct task *task = start(wait_to_be_pinned, (long)&one);
    OK(pthread_setaffinity_np(task->thread, sizeof one, &one));
    EXPECT(finish(task));
    EXPECT(has_affinity((long)&all) && in_thread(has_affinity, (long)&all));
}

static void *check_affinity(void *wanted) {
    return (void *)has_affinity((long)wanted);
}

TEST(a_thread_can_be_created_pinned) {
    cpu_set_t one = only_processor(sched_getcpu());
    pthread_attr_t attributes;
    pthread_t thread;
    void *pinned = NULL;
    OK(pthread_attr_init(&attributes));
    OK(pthread_attr_setaffinity_np(&attributes, sizeof one, &one));
    OK(pthread_create(&thread, &attributes, check_affinity, &one));
    OK(pthread_join(thread, &pinned));
    EXPECT(pinned);
}

TEST(an_empty_affinity_is_refused) {
    EXPECT_ERROR(sched_setaffinity(sleeper()->id, sizeof(cpu_set_t), &(cpu_set_t){{0}}), EINVAL);
}

static long niceness(long id) {
    return getpriority(PRIO_PROCESS, id);
}

static long be_nicest(long unused) {
    OK(setpriority(PRIO_PROCESS, gettid(), 19));
    nap(1);
    EXPECT_EQ(niceness(0), 19);
    return in_thread(niceness, 0);
}

TEST(a_nice_value_is_set_for_one_thread_and_inherited) {
    long usual = niceness(0);
    EXPECT_EQ(in_thread(be_nicest, 0), 19);
    struct task *task = sleeper();
    EXPECT_EQ(niceness(task->id), usual);
    OK(setpriority(PRIO_PROCESS, task->id, 19));
    EXPECT_EQ(niceness(task->id), 19);
    EXPECT_EQ(niceness(0), usual);
}

static long policy(long id) {
    return sched_getscheduler((pid_t)id);
}

static long wait_for_batch_policy(long gate) {
    get_byte(gate);
    EXPECT_EQ(policy(0), SCHED_BATCH);
    return in_thread(policy, 0);
}

TEST(a_policy_is_set_for_one_thread_and_inherited) {
    struct sched_param parameters = {0};
    struct pair gate = pipe_pair();
    long usual = policy(0);
    struct task *task = start_blocked(wait_for_batch_policy, gate.near);
    OK(pthread_setschedparam(task->thread, SCHED_BATCH, &parameters));
    EXPECT_EQ(policy(task->id), SCHED_BATCH);
    OK(sched_getparam(task->id, &parameters));
    OK(sched_rr_get_interval(task->id, &(struct timespec){0}));
    put(gate.far, "x");
    EXPECT_EQ(finish(task), SCHED_BATCH);
    EXPECT_EQ(policy(0), usual);
}

// User and system time, in milliseconds.
static long cpu_time_in_proc(pid_t id) {
    const char *at = strrchr(slurp("/proc/self/task/%d/stat", id), ')');
    for (int skipped = 0; skipped < 12; skipped++)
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
    EXPECT_LE(cpu_time_in_proc(sleeper()->id), 50);
    long in_proc = cpu_time_in_proc(getpid());
    EXPECT_LE(in_proc, now(CLOCK_THREAD_CPUTIME_ID) / MS + 20);
    burn(150);
    EXPECT_GE(cpu_time_in_proc(getpid()), 100);
}
