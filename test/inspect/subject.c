// A program to inspect, with a thread in each kind of wait. Its arguments are a number of readers and then
// words that add to it. It prints the address of Weft's root once its threads exist, and then obeys stdin.
#include "shim/weft.h"

#include <asm/prctl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// Keeps a function, and its caller's frame, out of the optimiser's hands.
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls"))) static

enum { QUIET_FD = 100, LOCKERS = 3, DEPTH = 40 };

static char **words;
static int locked_file;
static sem_t turns[2];

static bool asked(const char *word) {
    for (char **next = words; *next; next++) {
        if (strcmp(*next, word) == 0)
            return true;
    }
    return false;
}

static inline __attribute__((always_inline)) void inlined_read(void) {
    char byte = 0;
    if (read(QUIET_FD, &byte, 1) < 0)
        abort();
}

FRAME void wait_for_byte(void) {
    inlined_read();
}

FRAME void *reader(void *unused) {
    wait_for_byte();
    return unused;
}

FRAME void *sleeper(void *unused) {
    sleep(3600);
    return unused;
}

FRAME void *waiter(void *unused) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    while (pthread_cond_wait(&never, &mutex) == 0)
        continue;
    return unused;
}

FRAME void *locker(void *unused) {
    char path[32];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", locked_file);
    flock(open(path, O_RDONLY), LOCK_EX);
    return unused;
}

FRAME void *loner(void *unused) {
    weft_lock_thread();
    wait_for_byte();
    return unused;
}

FRAME void descend(int depth) { // NOLINT(misc-no-recursion): the point is a deep stack
    volatile char *padding = __builtin_alloca(16384 + depth);
    *padding = 0;
    if (depth > 1)
        descend(depth - 1);
    else
        wait_for_byte();
}

FRAME void *diver(void *unused) {
    descend(DEPTH);
    return unused;
}

FRAME void wait_in_handler(__attribute__((unused)) int number) {
    wait_for_byte();
}

FRAME void *signalled(void *unused) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = wait_in_handler}, NULL);
    raise(SIGUSR1);
    return unused;
}

FRAME void spin_forever(void) {
    for (volatile bool on = true; on;)
        continue;
}

FRAME void *spinner(void *unused) {
    spin_forever();
    return unused;
}

// Spends much of its time in stubs and on the way in and out of the runtime.
FRAME void *caller(void *unused) {
    while (syscall(SYS_gettid) > 0)
        continue;
    return unused;
}

FRAME void *player(void *side) {
    while (sem_wait(&turns[side != NULL]) == 0) {
        if (!side && !asked("frantic"))
            usleep(1000);
        sem_post(&turns[side == NULL]);
    }
    return NULL;
}

FRAME void crash(void) {
    __builtin_trap();
}

FRAME void *obey(void *unused) {
    for (int command; (command = getchar()) != EOF;) {
        if (command == 'c')
            crash();
        if (command == 'e')
            execlp("cat", "cat", NULL);
        putchar(command);
        fflush(stdout);
    }
    _exit(EXIT_SUCCESS);
    return unused;
}

static void start(const char *name, void *(*run)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0 || pthread_setname_np(thread, name) != 0)
        abort();
}

static void start_threads(long readers) {
    int quiet[2];
    locked_file = memfd_create("lock", 0);
    if (pipe(quiet) != 0 || dup2(quiet[0], QUIET_FD) < 0 || flock(locked_file, LOCK_EX) != 0)
        abort();
    for (long i = 0; i < readers; i++)
        start("reader", reader, NULL);
    start("\033[2J\"\\\n\xff<\xc3\xa9>", sleeper, NULL);
    start("waiter", waiter, NULL);
    start("diver", diver, NULL);
    start("signalled", signalled, NULL);
    for (int i = 0; i < LOCKERS; i++)
        start("locker", locker, NULL);
    if (asked("loner"))
        start("loner", loner, NULL);
    if (asked("spinner"))
        start("spinner", spinner, NULL);
    if (asked("caller"))
        start("caller", caller, NULL);
    if (asked("players")) {
        sem_init(&turns[0], 0, 1);
        sem_init(&turns[1], 0, 0);
        start("ping", player, NULL);
        start("pong", player, turns);
    }
    if (asked("leaderless"))
        start("heir", obey, NULL);
}

int main(int argc, char **argv) {
    if (argc < 2)
        return EXIT_FAILURE;
    words = argv;
    if (asked("owns-gs"))
        syscall(SYS_arch_prctl, ARCH_SET_GS, &words);
    if (!asked("threadless"))
        start_threads(strtol(argv[1], NULL, 10));
    printf("%p\n", dlsym(RTLD_DEFAULT, "weft_root"));
    fflush(stdout);
    if (asked("leaderless"))
        pthread_exit(NULL);
    return obey(NULL) != NULL;
}
