// Numbers on the command lines of the stress programs and the benchmarks.
#pragma once

#include <err.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2 };

// Ends the process unless `text` is a whole number from 1 to `limit`.
static inline long parse_number(const char *name, const char *text, long limit) {
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > limit)
        errx(EXIT_USAGE, "%s must be from 1 to %ld, not '%s'", name, limit, text);
    return value;
}
