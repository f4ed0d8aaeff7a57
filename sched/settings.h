// The settings that Weft takes from the environment. Parsing calls libc, so it happens before activation.
#pragma once

#include <stdbool.h>

struct settings {
    bool off;         // WEFT
    bool require;     // WEFT_REQUIRE
    const char *only; // WEFT_ONLY, or NULL; points into the environment
    long procs;       // GOMAXPROCS, or 0 to follow the machine
    long max_threads; // WEFT_MAXTHREADS, or 0 for the kernel's limit alone
    long schedtrace;  // WEFT_DEBUG: milliseconds between SCHED lines, or 0
    long scheddetail; // WEFT_DEBUG: 1 adds a line per P, M and G
    long chaos;       // WEFT_DEBUG: the seed that randomises scheduling, or 0
};

// Fills `out` from the environment. A bad setting keeps its default and is passed to `complain`,
// with a phrase that lists the accepted values. Returns whether all were good.
bool settings_load(struct settings *out, void (*complain)(const char *name, const char *accepted));

// Whether WEFT_ONLY is unset or names the executable at `path`.
bool settings_select(const struct settings *settings, const char *path);
