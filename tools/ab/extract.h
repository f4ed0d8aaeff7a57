// Takes figures from the end of what a client or a command printed.
#pragma once

#include "tools/measure/metric.h"

#include <regex.h>

struct patterns {
    regex_t *of[METRICS]; // the user's, or NULL
};

// Adds the value of --extract, "METRIC=REGEX", or exits with a usage error.
void extract_add_pattern(struct patterns *patterns, char *option);

// Sets each figure whose pattern matches.
void extract_figures(const struct patterns *patterns, FILE *output, struct figures *figures);

// The same, and for the other figures reads what wrk, sysbench and ApacheBench report.
void extract_client_figures(const struct patterns *patterns, FILE *output, struct figures *figures);
