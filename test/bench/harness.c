// Chooses a workload from the command line, sizes it and prints its figure.
#include "test/bench/harness.h"

#include <err.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

static const double SAMPLE_NS = 200e6, SHORTEST_SAMPLE_NS = 120e6;
// A short run predicts a long one badly: threads that later contend may not even overlap in it.
static const double MAX_GROWTH = 12;

void require(bool condition, const char *what) {
    if (!condition)
        err(1, "%s", what);
}

void require_zero(int error, const char *what) {
    if (error)
        errx(1, "%s: %s", what, strerror(error));
}

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double percentile(double *values, long count, int percent) {
    qsort(values, count, sizeof *values, by_value);
    long rank = count * percent / 100;
    return values[rank < count ? rank : count - 1];
}

static double clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

double wall_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

double cpu_ns(void) {
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

void report_figure(const char *name, double value) {
    fprintf(stderr, "%s=%.3f\n", name, value);
}

static double time_repeats(void (*repeat)(long), long fixed_count) {
    repeat(1); // one-time costs stay out of the figure
    for (long count = fixed_count ? fixed_count : 1;;) {
        double cpu = cpu_ns(), start = wall_ns();
        repeat(count);
        double elapsed = wall_ns() - start;
        if (fixed_count || elapsed > SHORTEST_SAMPLE_NS) {
            report_figure("cpu", (cpu_ns() - cpu) / (double)count);
            return elapsed / (double)count;
        }
        double growth = SAMPLE_NS / elapsed;
        count = (long)((double)count * (growth < MAX_GROWTH ? growth : MAX_GROWTH)) + 1;
    }
}

static void raise_file_limit(void) {
    struct rlimit files;
    require(getrlimit(RLIMIT_NOFILE, &files) == 0, "getrlimit");
    files.rlim_cur = files.rlim_max;
    require(setrlimit(RLIMIT_NOFILE, &files) == 0, "setrlimit");
}

static int usage(const struct workload *const *tables) {
    fprintf(stderr, "usage: %s NAME [N]\n", program_invocation_short_name);
    for (; *tables; tables++)
        for (const struct workload *workload = *tables; workload->name; workload++)
            fprintf(stderr, "  %-18s %s\n", workload->name, workload->figure);
    return EXIT_USAGE;
}

int harness_main(int argc, char **argv, const struct workload *const *tables) {
    if (argc < 2 || argc > 3)
        return usage(tables);
    long size = argc == 3 ? parse_number("N", argv[2], INT_MAX) : 0;
    raise_file_limit();
    for (const struct workload *const *table = tables; *table; table++) {
        for (const struct workload *workload = *table; workload->name; workload++) {
            if (strcmp(workload->name, argv[1]) != 0)
                continue;
            printf("%.3f\n", workload->repeat ? time_repeats(workload->repeat, size)
                                              : workload->measure(size ? size : workload->default_size));
            return 0;
        }
    }
    warnx("no workload is named '%s'", argv[1]);
    return usage(tables);
}
