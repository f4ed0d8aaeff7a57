// Shows that glibc's hot paths never trap once it is patched.
#include "test/patch/harness.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 300 };

static void run_threads(void *(*body)(void *)) {
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, body, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
}

static void *return_at_once(void *unused) {
    return unused;
}

static void create_and_join(void) {
    for (int round = 0; round < ROUNDS / 10; round++)
        run_threads(return_at_once);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore;
static intptr_t turn;

// Yields while holding each lock, so that the others wait in the kernel.
static void *contend(void *index) {
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&mutex);
        sched_yield();
        while (turn % THREADS != (intptr_t)index)
            pthread_cond_wait(&changed, &mutex);
        turn++;
        pthread_cond_signal(&changed);
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&mutex);

        (round + (intptr_t)index) % 2 ? pthread_rwlock_rdlock(&rwlock) : pthread_rwlock_wrlock(&rwlock);
        sched_yield();
        pthread_rwlock_unlock(&rwlock);

        sem_wait(&semaphore);
        sched_yield();
        sem_post(&semaphore);

        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void synchronise(void) {
    pthread_barrier_init(&barrier, NULL, THREADS);
    sem_init(&semaphore, 0, 1);
    run_threads(contend);
    ck_assert_int_eq(turn, (intptr_t)THREADS * ROUNDS);
    pthread_barrier_destroy(&barrier);
}

static void time_out(void) {
    struct timespec soon = {.tv_nsec = 1000};
    pthread_mutex_lock(&mutex);
    ck_assert_int_eq(pthread_cond_timedwait(&changed, &mutex, &soon), ETIMEDOUT);
    ck_assert_int_eq(pthread_mutex_timedlock(&mutex, &soon), ETIMEDOUT);
    pthread_mutex_unlock(&mutex);
    sem_init(&semaphore, 0, 0);
    ck_assert_int_eq(sem_timedwait(&semaphore, &soon), -1);
    ck_assert_int_eq(nanosleep(&soon, NULL), 0);
    ck_assert_int_eq(clock_nanosleep(CLOCK_MONOTONIC, 0, &soon, NULL), 0);
    int word = 0;
    ck_assert_int_eq(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &soon), -1);
}

static void exchange(int from, int to) {
    char byte = 0;
    struct iovec vector = {&byte, 1};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    ck_assert_int_eq(write(from, &byte, 1) + send(from, &byte, 1, 0) + writev(from, &vector, 1) +
                         sendmsg(from, &message, 0) + sendto(from, &byte, 1, 0, NULL, 0),
                     5);

    struct pollfd readable = {.fd = to, .events = POLLIN};
    ck_assert_int_eq(poll(&readable, 1, -1) + ppoll(&readable, 1, NULL, NULL), 2);
    ck_assert_int_eq(select(0, NULL, NULL, NULL, &(struct timeval){0}), 0);
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN};
    ck_assert_int_eq(epoll_ctl(epoll, EPOLL_CTL_ADD, to, &event), 0);
    ck_assert_int_eq(epoll_wait(epoll, &event, 1, -1), 1);
    close(epoll);

    ck_assert_int_eq(read(to, &byte, 1) + recv(to, &byte, 1, 0) + readv(to, &vector, 1) +
                         recvmsg(to, &message, 0) + recvfrom(to, &byte, 1, 0, NULL, NULL),
                     5);
}

static void use_sockets(void) {
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, sizeof address.sun_family), 0); // any name
    ck_assert_int_eq(getsockname(listener, (struct sockaddr *)&address, &length), 0);
    ck_assert_int_eq(listen(listener, 1), 0);
    for (int i = 0; i < 2; i++) {
        int client = socket(AF_UNIX, SOCK_STREAM, 0);
        ck_assert_int_eq(connect(client, (struct sockaddr *)&address, length), 0);
        int server = i ? accept(listener, NULL, NULL) : accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        exchange(client, server);
        close(client);
        close(server);
    }
    close(listener);
}

// Mode "c" reads through the calls that are not cancellation points, as glibc does for its own files.
static void use_streams(void) {
    for (int i = 0; i < 2; i++) {
        FILE *stream = fopen("/dev/zero", i ? "r+ce" : "r+e");
        ck_assert_ptr_nonnull(stream);
        ck_assert_int_eq(fputc('x', stream), 'x');
        ck_assert_int_eq(fflush(stream), 0);
        ck_assert_int_eq(fgetc(stream), 0);
        ck_assert_int_eq(fclose(stream), 0);
    }
}

static void use_memory_and_masks(void) {
    size_t size = (size_t)getpagesize();
    void *page = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_int_eq(mprotect(page, size, PROT_READ) | madvise(page, size, MADV_DONTNEED), 0);
    ck_assert_int_eq(munmap(page, size), 0);
    sigset_t mask;
    ck_assert_int_eq(sigprocmask(SIG_SETMASK, NULL, &mask) | pthread_sigmask(SIG_SETMASK, &mask, NULL), 0);
    ck_assert_int_eq(pthread_kill(pthread_self(), 0), 0);
    ck_assert_ptr_nonnull(dlopen(JOINED_PATH, RTLD_NOW));
}

static void expect_success(pid_t child) {
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

static int succeed(void *unused) {
    (void)unused;
    return 0;
}

static void start_processes(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    expect_success(child);

    child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): its site is under test
    if (child == 0)
        _exit(0);
    expect_success(child);

    static _Alignas(16) char stack[64 * 1024];
    expect_success(clone(succeed, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL));

    char *command[] = {"true", NULL};
    ck_assert_int_eq(posix_spawnp(&child, command[0], NULL, NULL, command, environ), 0);
    expect_success(child);
}

static void (*const workloads[])(void) = {
    create_and_join, synchronise, time_out, use_sockets, use_streams, use_memory_and_masks, start_processes,
};

// glibc takes other paths once there has been a second thread, so the second round follows one.
PATCH_TEST(patched_glibc_does_not_trap, .rows = COUNT(workloads)) {
    ck_assert_int_eq(harness_patch(), 0);
    for (int round = 0; round < 2; round++) {
        turn = 0;
        harness_count_traps();
        workloads[row]();
        run_threads(return_at_once);
        unsigned traps = harness_traps();
        ck_assert_msg(traps == 0, "%u traps, the last before %s", traps, harness_last_trap());
        ck_assert_uint_gt(harness_entries, 0);
    }
}

PATCH_TEST(unpatched_glibc_does) {
    harness_count_traps();
    sched_yield();
    sched_yield();
    ck_assert_uint_eq(harness_traps(), 2);
}
