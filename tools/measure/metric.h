// The figures that a run can give: their names in JSON and for people, and how they are shown and judged.
#pragma once

#include "tools/load/load.h"

#include <jansson.h>

enum metric {
    METRIC_CONNECTIONS,
    METRIC_HELD,
    METRIC_CONNECT_SECONDS,
    METRIC_SECONDS,
    METRIC_REQUESTS,
    METRIC_THROUGHPUT,
    METRIC_P50,
    METRIC_P99,
    METRIC_P999,
    METRIC_ERRORS,
    METRIC_REOPENED,
    METRIC_UNSENT,
    METRIC_CPU_SECONDS,
    METRIC_CPU_PER_REQUEST,
    METRIC_SWITCHES,
    METRIC_SWITCHES_PER_REQUEST,
    METRIC_THREADS,
    METRIC_KERNEL_THREADS,
    METRIC_MEMORY,
    METRIC_RESIDENT,
    METRIC_PAGE_TABLES,
    METRIC_KERNEL_STACKS,
    METRIC_STOP_SECONDS,
    METRIC_CLIENT_BUSY,
    METRICS,
};

enum unit { UNIT_COUNT, UNIT_SECONDS, UNIT_MICROSECONDS, UNIT_BYTES, UNIT_SHARE };

enum metric_trait {
    LESS_IS_BETTER = 1 << 0,
    MORE_IS_BETTER = 1 << 1,
    HEADLINE = 1 << 2,     // enters the verdict, and is plotted
    CLIENT_BOUND = 1 << 3, // says nothing of the server while the client is saturated
    PART = 1 << 4,         // of the metric above it
    QUIET = 1 << 5,        // not shown while it is zero
    PLOTTED = 1 << 6,
    TOTAL = 1 << 7, // grows with the work done
};

extern const struct metric_info {
    const char *key, *label;
    enum unit unit;
    unsigned traits;
} metrics[METRICS];

// NAN marks what was not measured.
struct figures {
    double of[METRICS];
};

enum { METRIC_DIGITS = 6 }; // significant digits kept of a fraction

struct figures metric_none(void);
void metric_take_load(struct figures *figures, const struct load_result *load);
void metric_take_usage(struct figures *figures, const struct usage *usage);

bool metric_is_plausible(double value);

// Keeps what JSON will keep, so that a saved result gives the very same report.
void metric_round(struct figures *figures);

// Adds each measured figure to a JSON object under its key.
void metric_to_json(const struct figures *figures, json_t *object);

// The metric whose key is `text`, or a usage error for the option `name`.
enum metric metric_choose(const char *name, const char *text);

// A number as people read it, such as "19,000" or "1.25 ms". Returned by value, to be used in an argument.
struct shown {
    char text[48];
};
struct shown metric_show(enum unit unit, double value);
