// What `weft ab` found: every run's raw figures. Reports are worked out from this alone, so a saved result
// gives the same report again. Every string is terminal-safe and owned by the result.
#pragma once

#include "tools/measure/metric.h"

enum { MAX_LEVELS = 32 };
enum side { NATIVE, WEFT, SIDES };

struct run {
    struct figures figures;
    char *limit;   // what kept it from reaching every connection, or NULL
    char *problem; // such as "the server was killed by SIGSEGV under load", or NULL
};

// The two runs of one round at one level of connections.
struct pair {
    long connections; // asked for; 0 where that means nothing
    struct run runs[SIDES];
};

struct result {
    char *command, *load, *machine, *date;
    char *note;    // or NULL
    char *stopped; // why there are fewer rounds than planned, or NULL
    bool control;  // both sides were native
    bool custom_load;
    size_t count;
    struct pair *pairs;
};

// Takes over the pair's strings.
void result_add(struct result *result, const struct pair *pair);

// The distinct numbers of connections, in ascending order. Returns how many, or -1 if there are too many.
int result_levels(const struct result *result, long levels[MAX_LEVELS]);
int result_rounds(const struct result *result, long connections);

const char *result_side_name(const struct result *result, enum side side);

void result_write_json(const struct result *result, FILE *out);

// Exits with a message if the file is not a sound result.
struct result result_load(const char *path);

void result_free_pair(struct pair *pair);
void result_free(struct result *result);
