// A thread's affinity, nice value and scheduling policy.
#include "test/support/support.h"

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
    EXPECT_ERROR(sched_setaffinity(start_sleeper()->id, sizeof(cpu_set_t), &(cpu_set_t){{0}}), EINVAL);
}

static long niceness(long id) {
    return getpriority(PRIO_PROCESS, id);
}

static long be_nicest(long unused) {
    OK(setpriority(PRIO_PROCESS, gettid(), NICEST));
    nap(1);
    EXPECT_EQ(niceness(0), NICEST);
    return in_thread(niceness, 0);
}

TEST(a_nice_value_is_set_for_one_thread_and_inherited) {
    long usual = niceness(0);
    EXPECT_EQ(in_thread(be_nicest, 0), NICEST);
    struct task *task = start_sleeper();
    EXPECT_EQ(niceness(task->id), usual);
    OK(setpriority(PRIO_PROCESS, task->id, NICEST));
    EXPECT_EQ(niceness(task->id), NICEST);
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

static long check_processor(long unused) {
    cpu_set_t allowed;
    OK(sched_getaffinity(0, sizeof allowed, &allowed));
    for (int cpu = 0, tried = 0; cpu < CPU_SETSIZE && tried < 4; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        pin_to_processor(cpu);
        nap(1);
        EXPECT_EQ(sched_getcpu(), cpu);
        tried++;
    }
    return 0;
}

// glibc answers from the thread's rseq area if that is registered.
TEST(sched_getcpu_is_never_stale) {
    OK(in_thread(check_processor, 0));
    OK(check_processor(0));
}

static atomic_bool main_has_slept;

static long reschedule_main_until_it_has_slept(long unused) {
    while (!main_has_slept)
        EXPECT_ERROR(sched_setscheduler(getpid(), SCHED_OTHER, &(struct sched_param){1}), EINVAL);
    return 0;
}

TEST(a_thread_runs_while_another_keeps_setting_its_priority) {
    struct task *task = start(reschedule_main_until_it_has_slept, 0);
    for (int i = 0; i < 5; i++)
        nap(2);
    main_has_slept = true;
    OK(finish(task));
}
