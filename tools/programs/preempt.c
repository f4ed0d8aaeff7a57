// How late a thread wakes from COUNT short sleeps, while twice as many threads as CPUs spin without a call.
#include "tools/programs/probe.h"

#include <err.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

enum { SLEEP_US = 1000 };

static atomic_bool finished;

static void *spin(void *unused) {
    while (!atomic_load_explicit(&finished, memory_order_relaxed))
        continue;
    return unused;
}

static int ascending(const void *left, const void *right) {
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

int main(int argc, char **argv) {
    long count = probe_begin(argc, argv);
    cpu_set_t cpus;
    double *lateness = calloc((size_t)count, sizeof *lateness);
    if (!lateness || sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        err(1, "cannot start");
    int spinners = 2 * CPU_COUNT(&cpus);
    for (int i = 0; i < spinners; i++)
        pthread_detach(probe_start(spin, NULL));
    for (long i = 0; i < count; i++) {
        double begin = probe_now();
        usleep(SLEEP_US);
        lateness[i] = probe_now() - begin - SLEEP_US / 1e6;
    }
    atomic_store_explicit(&finished, true, memory_order_relaxed);
    qsort(lateness, (size_t)count, sizeof *lateness, ascending);
    probe_report("spinning threads", "count", spinners);
    probe_report("median lateness", "seconds", lateness[count / 2]);
    probe_report("worst lateness", "seconds", lateness[count - 1]);
    free(lateness);
    return 0;
}
