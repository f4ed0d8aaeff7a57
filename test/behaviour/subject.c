// A plain threaded program for tests to start. `subject [PRELUDE]` does something before its first thread,
// checks that threads work, and prints whether they were "native" or "multiplexed".
#include <asm/prctl.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))

enum { THREADS = 40 };

static void fail(const char *condition) {
    perror(condition);
    exit(1);
}

static long kernel_threads(void) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status)) {
        if (strncmp(line, "Threads:", 8) == 0) {
            fclose(status);
            return strtol(line + 8, NULL, 10);
        }
    }
    fail("/proc/self/status");
    return 0;
}

static int channel[2];

static void *take_byte(void *unused) {
    return (void *)read(channel[0], &(char){0}, 1);
}

static void join_all(const pthread_t *threads) {
    for (int i = 0; i < THREADS; i++) {
        void *result = NULL;
        REQUIRE(pthread_join(threads[i], &result) == 0 && result == (void *)1);
    }
}

// Returns the number of kernel threads while THREADS threads are running `body`.
static long start_all(pthread_t *threads, void *(*body)(void *), long microseconds) {
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, body, NULL) == 0);
    usleep(microseconds);
    return kernel_threads();
}

static const char *use_threads(long microseconds) {
    pthread_t threads[THREADS];
    REQUIRE(pipe(channel) == 0);
    long count = start_all(threads, take_byte, microseconds);
    REQUIRE(write(channel[1], (char[THREADS]){0}, THREADS) == THREADS);
    join_all(threads);
    return count > THREADS ? "native" : "multiplexed";
}

static void report(void) {
    puts(use_threads(1000));
}

static void no_threads(void) {
    puts("none");
}

static void linger(void) {
    puts(use_threads(300000));
}

static void own_gs(void) {
    static long value = 77;
    long seen = 0;
    REQUIRE(syscall(SYS_arch_prctl, ARCH_SET_GS, &value) == 0);
    report();
    __asm__ volatile("mov %%gs:0, %0" : "=r"(seen));
    REQUIRE(seen == value);
}

static volatile char selector = SYSCALL_DISPATCH_FILTER_ALLOW;

static void allow_calls(int number) {
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
}

static void own_dispatch(void) {
    signal(SIGSYS, allow_calls);
    REQUIRE(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector) == 0);
    report();
    selector = SYSCALL_DISPATCH_FILTER_BLOCK;
    getppid();
    REQUIRE(selector == SYSCALL_DISPATCH_FILTER_ALLOW);
}

static void own_filter(void) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){1, &allow}) == 0);
    report();
}

static int idle(void *unused) {
    return (int)syscall(SYS_pause);
}

static void raw_thread(void) {
    static char stack[65536];
    int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
    REQUIRE(clone(idle, stack + sizeof stack, flags, NULL) > 0);
    report();
}

// No function that is running when the shadow stack starts may return, glibc's `syscall` included.
static void shadow_stack(void) {
    enum { SHSTK_ENABLE = 0x5001, SHSTK_STATUS = 0x5005, SHSTK = 1 };
    long features = 0, result = SYS_arch_prctl;
    syscall(SYS_arch_prctl, SHSTK_STATUS, &features);
    if (!(features & SHSTK)) {
        __asm__ volatile("syscall" : "+a"(result) : "D"(SHSTK_ENABLE), "S"(SHSTK) : "rcx", "r11", "memory");
        REQUIRE(result == 0);
    }
    report();
    exit(0);
}

static int waiting_file;

static void *take_lock(void *unused) {
    return (void *)(long)(flock(waiting_file, LOCK_SH) == 0);
}

// Prints the number of kernel threads while every thread waits for a file lock.
static void wait_in_kernel(void) {
    char path[64];
    pthread_t threads[THREADS];
    int holder = memfd_create("lock", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", holder);
    waiting_file = open(path, O_RDONLY);
    REQUIRE(flock(holder, LOCK_EX) == 0);
    printf("%ld\n", start_all(threads, take_lock, 200000));
    REQUIRE(flock(holder, LOCK_UN) == 0);
    join_all(threads);
}

// Prints how many threads it made before EAGAIN. Native threads would use up the machine's process ids.
static void create_until_refused(void) {
    enum { MOST = 100000 };
    static pthread_t threads[MOST];
    int count = 0, error = 0;
    REQUIRE(strcmp(use_threads(1000), "multiplexed") == 0);
    while (count < MOST && (error = pthread_create(&threads[count], NULL, take_byte, NULL)) == 0)
        count++;
    REQUIRE(error == EAGAIN && close(channel[1]) == 0);
    for (int i = 0; i < count; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    use_threads(1000);
    printf("%d\n", count);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } preludes[] = {
        {"", report},
        {"no-threads", no_threads},
        {"linger", linger},
        {"gs", own_gs},
        {"dispatch", own_dispatch},
        {"filter", own_filter},
        {"thread", raw_thread},
        {"shadow-stack", shadow_stack},
        {"flock", wait_in_kernel},
        {"exhaust", create_until_refused},
    };
    for (size_t i = 0; i < sizeof preludes / sizeof preludes[0]; i++) {
        if (strcmp(preludes[i].name, argc > 1 ? argv[1] : "") == 0) {
            preludes[i].run();
            return 0;
        }
    }
    fprintf(stderr, "subject: unknown prelude\n");
    return 2;
}
