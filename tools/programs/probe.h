// What the probe programs share. Each is run as `NAME COUNT KERNEL_THREADS`: how much to do, and the most
// kernel threads that it may have. Each prints lines of "UNIT VALUE|LABEL".
#pragma once

#include <pthread.h>

// Reads the arguments and returns COUNT.
long probe_begin(int argc, char **argv);

// `unit` is "count", "seconds", "bytes" or "share".
void probe_report(const char *label, const char *unit, double value);
void probe_report_text(const char *label, const char *text);

double probe_now(void);

// A number from /proc/self/status.
double probe_status(const char *key);

// A thread with default attributes. Failure ends the program.
pthread_t probe_start(void *(*run)(void *), void *argument);

// Starts up to `count` threads that block for ever, and returns how many, once all have run. `*stop` says why
// there are no more.
long probe_start_blocked(long count, const char **stop);
