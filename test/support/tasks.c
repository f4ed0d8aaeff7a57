// Starts, watches and ends a test's threads and child processes.
#include "test/support/support.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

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
    for (int quiet = 0; quiet < 3;) {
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
    nap(FOREVER * 1000L);
    return 0;
}

long identity(long value) {
    return value;
}

long raise_signal(long number) {
    return raise((int)number);
}

pid_t start_child(job *run, long argument) {
    pid_t child = MUST(fork());
    if (child == 0)
        _exit((int)run(argument));
    return child;
}

int finish_child(pid_t child) {
    int status = 0;
    EXPECT_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == CHILD_FAILED)
        FAIL("a child failed; its message is on stderr");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

int in_child(job *run, long argument) {
    return finish_child(start_child(run, argument));
}

bool is_root(void) {
    return geteuid() == 0;
}

void *shared_memory(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED);
    return memory;
}

rlim_t set_limit(int resource, rlim_t value) {
    struct rlimit old;
    OK(getrlimit(resource, &old));
    OK(setrlimit(resource, &(struct rlimit){value, old.rlim_max}));
    return old.rlim_cur;
}

void deny_call_if(int number, int index, unsigned mask, unsigned value, int error) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + index * sizeof(long)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(code), code}));
}

void deny_call(int number, int error) {
    deny_call_if(number, 0, 0, 0, error);
}

bool has_capability(int capability) {
    struct __user_cap_data_struct sets[2];
    OK(syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, sets));
    return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}
