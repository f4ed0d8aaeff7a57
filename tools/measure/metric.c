// The table of metrics.
#include "tools/measure/metric.h"

#include "tools/cli.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// No measurement comes near this, and a double holds every whole number below it.
static const double HUGE_FIGURE = 1e15;

const struct metric_info metrics[METRICS] = {
    [METRIC_CONNECTIONS] = {"connections", "connections reached", UNIT_COUNT, MORE_IS_BETTER | HEADLINE},
    [METRIC_HELD] = {"held", "held to the end", UNIT_COUNT, MORE_IS_BETTER | PART | QUIET},
    [METRIC_CONNECT_SECONDS] = {"connect_seconds", "time to connect", UNIT_SECONDS, LESS_IS_BETTER},
    [METRIC_SECONDS] = {"seconds", "elapsed time", UNIT_SECONDS, LESS_IS_BETTER | HEADLINE | TOTAL},
    [METRIC_REQUESTS] = {"requests", "requests", UNIT_COUNT, 0},
    [METRIC_THROUGHPUT] = {"requests_per_second", "requests per second", UNIT_COUNT,
                           MORE_IS_BETTER | HEADLINE | CLIENT_BOUND},
    [METRIC_P50] = {"p50_us", "p50 latency", UNIT_MICROSECONDS, LESS_IS_BETTER | HEADLINE | CLIENT_BOUND},
    [METRIC_P99] = {"p99_us", "p99 latency", UNIT_MICROSECONDS, LESS_IS_BETTER | HEADLINE | CLIENT_BOUND},
    [METRIC_P999] = {"p999_us", "p99.9 latency", UNIT_MICROSECONDS, LESS_IS_BETTER | PLOTTED | CLIENT_BOUND},
    [METRIC_ERRORS] = {"errors", "errors", UNIT_COUNT, LESS_IS_BETTER | HEADLINE},
    [METRIC_REOPENED] = {"reopened", "connections reopened", UNIT_COUNT, QUIET},
    [METRIC_UNSENT] = {"unsent", "requests due but not sent", UNIT_COUNT, LESS_IS_BETTER | QUIET},
    [METRIC_CPU_SECONDS] = {"cpu_seconds", "CPU time", UNIT_SECONDS, LESS_IS_BETTER | HEADLINE | TOTAL},
    [METRIC_CPU_PER_REQUEST] = {"cpu_us_per_request", "server CPU per request", UNIT_MICROSECONDS,
                                LESS_IS_BETTER | HEADLINE},
    [METRIC_SWITCHES] = {"context_switches", "context switches", UNIT_COUNT, LESS_IS_BETTER | TOTAL},
    [METRIC_SWITCHES_PER_REQUEST] = {"context_switches_per_request", "context switches per request",
                                     UNIT_COUNT, LESS_IS_BETTER | PLOTTED},
    [METRIC_THREADS] = {"threads", "threads", UNIT_COUNT, 0},
    [METRIC_KERNEL_THREADS] = {"kernel_threads", "kernel threads", UNIT_COUNT, LESS_IS_BETTER | HEADLINE},
    [METRIC_MEMORY] = {"memory_bytes", "memory", UNIT_BYTES, LESS_IS_BETTER | HEADLINE},
    [METRIC_RESIDENT] = {"resident_bytes", "resident", UNIT_BYTES, LESS_IS_BETTER | PART},
    [METRIC_PAGE_TABLES] = {"page_table_bytes", "page tables", UNIT_BYTES, LESS_IS_BETTER | PART},
    [METRIC_KERNEL_STACKS] = {"kernel_stack_bytes", "kernel stacks", UNIT_BYTES, LESS_IS_BETTER | PART},
    [METRIC_STOP_SECONDS] = {"stop_seconds", "time to stop", UNIT_SECONDS, 0},
    [METRIC_CLIENT_BUSY] = {"client_busy", "client CPU", UNIT_SHARE, 0},
};

struct figures metric_none(void) {
    struct figures figures;
    for (int i = 0; i < METRICS; i++)
        figures.of[i] = NAN;
    return figures;
}

void metric_take_usage(struct figures *figures, const struct usage *usage) {
    if (usage->processes == 0)
        return;
    figures->of[METRIC_KERNEL_THREADS] = (double)usage->kernel_threads;
    figures->of[METRIC_MEMORY] = (double)usage_memory(usage);
    figures->of[METRIC_RESIDENT] = (double)usage->resident_bytes;
    figures->of[METRIC_PAGE_TABLES] = (double)usage->page_table_bytes;
    figures->of[METRIC_KERNEL_STACKS] = (double)usage->kernel_stack_bytes;
}

void metric_take_load(struct figures *figures, const struct load_result *load) {
    double *of = figures->of;
    of[METRIC_CONNECTIONS] = (double)load->connections;
    of[METRIC_HELD] = (double)load->held;
    of[METRIC_ERRORS] = (double)load->errors;
    if (!load->finished)
        return;
    of[METRIC_CONNECT_SECONDS] = load->connect_seconds;
    of[METRIC_THROUGHPUT] = (double)load->requests / load->seconds;
    of[METRIC_P50] = load->p50_us;
    of[METRIC_P99] = load->p99_us;
    of[METRIC_P999] = load->p999_us;
    of[METRIC_REOPENED] = (double)load->reopened;
    of[METRIC_UNSENT] = (double)load->unsent;
    of[METRIC_CLIENT_BUSY] = load->client_busy;
    if (load->server.processes > 0 && load->requests > 0)
        of[METRIC_CPU_PER_REQUEST] = load->server_cpu_seconds * 1e6 / (double)load->requests;
    metric_take_usage(figures, &load->server);
}

static bool is_whole(double value) {
    return fabs(value) < HUGE_FIGURE && value == floor(value);
}

bool metric_is_plausible(double value) {
    return value >= 0 && value < HUGE_FIGURE;
}

void metric_round(struct figures *figures) {
    for (double *value = figures->of; value < figures->of + METRICS; value++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", METRIC_DIGITS, *value);
        if (!is_whole(*value))
            *value = metric_is_plausible(*value) ? strtod(text, NULL) : NAN;
    }
}

void metric_to_json(const struct figures *figures, json_t *object) {
    for (int i = 0; i < METRICS; i++) {
        double value = figures->of[i];
        if (isfinite(value))
            json_object_set_new(object, metrics[i].key,
                                is_whole(value) ? json_integer((json_int_t)value) : json_real(value));
    }
}

enum metric metric_choose(const char *name, const char *text) {
    const char *keys[METRICS + 1] = {0};
    for (int i = 0; i < METRICS; i++)
        keys[i] = metrics[i].key;
    return cli_choice(name, text, keys);
}

// Three significant digits, but never fewer than the whole part, whose digits are grouped.
static struct shown show_number(double value, const char *suffix) {
    struct shown shown;
    if (fabs(value) < 1000 || fabs(value) >= HUGE_FIGURE) {
        snprintf(shown.text, sizeof shown.text, "%.*g%s", fabs(value) >= 999.5 ? 4 : 3, value, suffix);
        return shown;
    }
    char digits[20];
    int length = snprintf(digits, sizeof digits, "%.0f", value);
    char *end = shown.text;
    for (int i = 0; i < length; i++) {
        if (i > (value < 0) && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    memcpy(end, suffix, strlen(suffix) + 1);
    return shown;
}

static struct shown show_scaled(double value, const char *const suffixes[]) {
    for (; fabs(value) >= 999.5 && suffixes[1]; suffixes++)
        value /= 1000;
    return show_number(value, value == 0 ? "" : *suffixes);
}

struct shown metric_show(enum unit unit, double value) {
    static const char *const times[] = {" ns", " µs", " ms", " s", NULL};
    static const char *const sizes[] = {" B", " KB", " MB", " GB", NULL};
    if (isnan(value))
        return (struct shown){"-"};
    switch (unit) {
    case UNIT_SECONDS:
        return show_scaled(value * 1e9, times);
    case UNIT_MICROSECONDS:
        return show_scaled(value * 1e3, times);
    case UNIT_BYTES:
        return show_scaled(value, sizes);
    case UNIT_SHARE:
        return show_number(round(value * 100), "%");
    default:
        return show_number(value, "");
    }
}
