// Starts, watches and ends a test's threads.
#include "test/support/support.h"

static void *run_task(void *argument) {
    struct task *task = argument;
    __atomic_store_n(&task->id, gettid(), __ATOMIC_RELEASE);
    task->result = task->run(task->argument);
    task->error = errno;
    __atomic_store_n(&task->done, true, __ATOMIC_RELEASE);
    return NULL;
}

struct task *start(job *run, long argument) {
    struct task *task = malloc(sizeof *task);
    EXPECT(task);
    *task = (struct task){.run = run, .argument = argument};
    OK(pthread_create(&task->thread, NULL, run_task, task));
    sched_yield();
    AWAIT(__atomic_load_n(&task->id, __ATOMIC_ACQUIRE));
    return task;
}

struct task *start_blocked(job *run, long argument) {
    struct task *task = start(run, argument);
    settle();
    if (is_done(task))
        FAIL("a call that should block gave %ld (errno %d)", task->result, task->error);
    return task;
}

bool is_done(const struct task *task) {
    return __atomic_load_n(&task->done, __ATOMIC_ACQUIRE);
}

long finish(struct task *task) {
    OK(pthread_join(task->thread, NULL));
    struct task ended = *task;
    free(task);
    EXPECT(ended.done);
    errno = ended.error;
    return ended.result;
}

struct task *start_all(long count, job *run, long argument) {
    struct task *tasks = calloc(count, sizeof *tasks);
    EXPECT(tasks);
    for (long i = 0; i < count; i++) {
        tasks[i] = (struct task){.run = run, .argument = argument};
        OK(pthread_create(&tasks[i].thread, NULL, run_task, &tasks[i]));
    }
    return tasks;
}

long finish_all(struct task *tasks, long count) {
    long sum = 0;
    for (long i = 0; i < count; i++) {
        OK(pthread_join(tasks[i].thread, NULL));
        sum += tasks[i].result;
    }
    free(tasks);
    return sum;
}

long in_thread(job *run, long argument) {
    return finish(start(run, argument));
}

void cancel(struct task *task) {
    void *result = NULL;
    OK(pthread_cancel(task->thread));
    OK(pthread_join(task->thread, &result));
    EXPECT(result == PTHREAD_CANCELED);
    free(task);
}

// The kernel counts a thread that waits for a processor as running, so this waits longer under load.
void settle(void) {
    enum { QUIET_LOOKS = 3 };
    for (int quiet = 0; quiet < QUIET_LOOKS;) {
        nap(2);
        quiet += running_kernel_threads() <= 1;
    }
}

static atomic_bool spinning_stopped;

long spin(__attribute__((unused)) long unused) {
    while (!atomic_load_explicit(&spinning_stopped, memory_order_relaxed))
        continue;
    return 0;
}

void stop_spinning(void) {
    spinning_stopped = true;
}

long sleep_forever(__attribute__((unused)) long unused) {
    nap(FOREVER_MS);
    return 0;
}

long identity(long value) {
    return value;
}

long raise_signal(long number) {
    return raise((int)number);
}

void *do_nothing(void *unused) {
    return unused;
}

cpu_set_t only_processor(int processor) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(processor, &set);
    return set;
}

void pin_to_processor(int processor) {
    cpu_set_t set = only_processor(processor);
    OK(sched_setaffinity(0, sizeof set, &set));
}

struct task *start_sleeper(void) {
    return start_blocked(sleep_forever, 0);
}

long run_nice_threads(long count) {
    OK(setpriority(PRIO_PROCESS, 0, NICEST));
    return finish_all(start_all(count, identity, 1), count);
}
