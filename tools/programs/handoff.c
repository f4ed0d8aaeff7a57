// How much work one thread gets done while COUNT others are blocked in flock, which only the kernel can wait
// for.
#include "tools/programs/probe.h"

#include <err.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>

static const double WORK_SECONDS = 0.2;

static char path[32];
static sem_t about_to_block;

// Locks belong to an open file, so each thread opens its own.
static void *wait_for_lock(void *unused) {
    int fd = open(path, O_RDONLY);
    sem_post(&about_to_block);
    if (fd < 0 || flock(fd, LOCK_EX) != 0)
        err(1, "%s", path);
    return unused;
}

static double work(void) {
    double steps = 0;
    double end = probe_now() + WORK_SECONDS;
    while (probe_now() < end)
        steps++;
    return steps;
}

int main(int argc, char **argv) {
    long count = probe_begin(argc, argv);
    int held = memfd_create("lock", 0);
    if (held < 0 || flock(held, LOCK_EX) != 0)
        err(1, "cannot take a lock");
    snprintf(path, sizeof path, "/proc/self/fd/%d", held);
    sem_init(&about_to_block, 0, 0);
    double alone = work();

    double begin = probe_now();
    for (long i = 0; i < count; i++) {
        probe_start(wait_for_lock, NULL);
        sem_wait(&about_to_block);
    }
    probe_report("blocked threads", "count", (double)count);
    probe_report("time to block one and carry on", "seconds", (probe_now() - begin) / (double)count);
    probe_report("progress beside them, against none", "share", work() / alone);
    probe_report("kernel threads", "count", probe_status("Threads:"));
    return 0;
}
