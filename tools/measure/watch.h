// What a long measurement does while it waits: keeps time, shows progress and notices Ctrl-C.
#pragma once

#include <stdbool.h>

// Monotonic seconds.
double watch_now(void);

// From now on SIGINT, SIGTERM and SIGHUP are only noted, so that the caller can tidy up.
void watch_signals(void);

// The signal that asked this process to stop, or 0.
int watch_interrupted(void);

// Waits until `fd` is readable (-1 for none), a signal arrives or `seconds` pass. True if readable.
bool watch_wait(int fd, double seconds);

// The progress line, drawn only if stderr is a terminal: a bar, the current task, and its latest step.
void watch_task(double fraction, const char *format, ...) __attribute__((format(printf, 2, 3)));
void watch_step(const char *format, ...) __attribute__((format(printf, 1, 2)));
void watch_clear(void);
