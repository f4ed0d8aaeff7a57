// Arguments, output and blocked threads for the probe programs.
#include "tools/programs/probe.h"

#include <err.h>
#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static long most_kernel_threads;
static sem_t arrived, never;

long probe_begin(int argc, char **argv) {
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1)
        errx(2, "usage: %s COUNT KERNEL_THREADS (`weft probe` runs this)", argv[0]);
    most_kernel_threads = strtol(argv[2], NULL, 10);
    return count;
}

void probe_report(const char *label, const char *unit, double value) {
    printf("%s %.15g|%s\n", unit, value, label);
}

void probe_report_text(const char *label, const char *text) {
    printf("text %s|%s\n", text, label);
}

double probe_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double probe_status(const char *key) {
    FILE *status = fopen("/proc/self/status", "re");
    if (!status)
        err(1, "/proc/self/status");
    char line[256];
    while (fgets(line, sizeof line, status)) {
        if (strncmp(line, key, strlen(key)) == 0) {
            fclose(status);
            return strtod(line + strlen(key), NULL);
        }
    }
    errx(1, "/proc/self/status has no %s", key);
}

pthread_t probe_start(void *(*run)(void *), void *argument) {
    pthread_t thread;
    errno = pthread_create(&thread, NULL, run, argument);
    if (errno)
        err(1, "pthread_create");
    return thread;
}

static void *block(void *unused) {
    sem_post(&arrived);
    sem_wait(&never);
    return unused;
}

long probe_start_blocked(long count, const char **stop) {
    sem_init(&arrived, 0, 0);
    sem_init(&never, 0, 0);
    *stop = "the bound on threads";
    long started = 0;
    // A thread adds at most one kernel thread, so they need counting again only when `room` is used up.
    for (long room = 0; started < count; started++, room--) {
        if (room == 0)
            room = most_kernel_threads - (long)probe_status("Threads:");
        pthread_t thread;
        int error = room > 0 ? pthread_create(&thread, NULL, block, NULL) : 0;
        if (room <= 0 || error) {
            *stop = error ? strerror(error) : "the bound on kernel threads";
            break;
        }
    }
    for (long i = 0; i < started; i++)
        sem_wait(&arrived);
    return started;
}
