// The command line that the workloads and their C and C++ peers share: `PROGRAM NAME [N]` prints one
// number. Further figures from the same run go to stderr as "NAME=VALUE" lines.
#pragma once

#include <stdbool.h>

#include "test/stress/number.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { EXIT_SKIPPED = 77 };

// Exactly one of `repeat` and `measure` is set. A table ends with an empty entry.
struct workload {
    const char *name;
    const char *figure;
    // Does `count` operations, and the harness prints nanoseconds for each. Without N, the count grows
    // until one run is long enough to time.
    void (*repeat)(long count);
    // Runs once at the given size and returns the figure.
    double (*measure)(long size);
    long default_size;
};

// `tables` ends with NULL.
int harness_main(int argc, char **argv, const struct workload *const *tables);

// Sorts `values` and returns the one that `percent` of them lie below.
double percentile(double *values, long count, int percent);

void report_figure(const char *name, double value);
double wall_ns(void);
double cpu_ns(void);

// Each ends the process with a message on failure: of a condition, or of a call that returns an error number.
void require(bool condition, const char *what);
void require_zero(int error, const char *what);

#ifdef __cplusplus
}
#endif
