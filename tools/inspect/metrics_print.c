// Writes the figures of `weft stat` for people and for Prometheus.
#include "tools/inspect/metrics.h"

#include "tools/array.h"
#include "tools/table.h"

enum unit { AMOUNT, BYTES, TOTAL, TOTAL_NANOSECONDS };

// A figure with a label breaks down the one before it.
static const struct figure {
    const char *key;
    enum unit unit;
    const char *label, *help;
} figures[] = {
    {"threads", AMOUNT, NULL, "The program's threads, main included"},
    {"threads_by_state", AMOUNT, "state", "Threads in each state"},
    {"parked_by_reason", AMOUNT, "reason", "Parked threads by what they wait for"},
    {"kernel_threads", AMOUNT, NULL, "Kernel threads (Ms)"},
    {"kernel_threads_by_role", AMOUNT, "role", "Kernel threads in each role"},
    {"blocked_by_call", AMOUNT, "call", "Blocked kernel threads by system call"},
    {"owned_by_cause", AMOUNT, "cause", "Kernel threads kept for one thread, by cause"},
    {"gomaxprocs", AMOUNT, NULL, "Threads that may run at once (Ps)"},
    {"domains", AMOUNT, NULL, "Groups of threads with kernel threads of their own"},
    {"domains_by_cause", AMOUNT, "cause", "Domains by what set them apart"},
    {"queued_global", AMOUNT, NULL, "Runnable threads in global queues"},
    {"queued_local", AMOUNT, NULL, "Runnable threads in the queues of Ps"},
    {"queued_by_p", AMOUNT, "p", "Runnable threads in the queue of each P"},
    {"created", TOTAL, NULL, "Threads created"},
    {"exited", TOTAL, NULL, "Threads ended"},
    {"switches", TOTAL, NULL, "Switches between threads"},
    {"steals", TOTAL, NULL, "Steals from another P's queue"},
    {"global_turns", TOTAL, NULL, "Turns given to a global queue"},
    {"preemptions", TOTAL, NULL, "Threads stopped at the end of a time slice"},
    {"wakeups", TOTAL, NULL, "Wakes of another kernel thread"},
    {"polls", TOTAL, NULL, "Polls for ready descriptors"},
    {"handoffs", TOTAL, NULL, "Ps given up by a blocked kernel thread"},
    {"handoffs_by_call", TOTAL, "call", "Hand-offs by system call"},
    {"traps", TOTAL, NULL, "System calls that took the slow way in"},
    {"traps_by_site", TOTAL, "site", "Traps by place in the code"},
    {"sites_patched", AMOUNT, NULL, "System call sites that take the fast way in"},
    {"sites_skipped", AMOUNT, NULL, "System call sites left to trap"},
    {"delay_samples", TOTAL, NULL, "Sampled waits from runnable to running"},
    {"delay_ns", TOTAL_NANOSECONDS, NULL, "The sum of the sampled waits"},
    {"stacks_in_use", AMOUNT, NULL, "Stacks of threads"},
    {"stacks_cached", AMOUNT, NULL, "Stacks kept for reuse"},
    {"stack_reserved_bytes", BYTES, NULL, "Address space reserved for stacks"},
    {"stack_resident_bytes", BYTES, NULL, "Memory in the mappings that hold stacks"},
};

enum { FIGURE_COUNT = sizeof figures / sizeof *figures };

static long long number(json_t *metrics, const char *key) {
    return json_integer_value(json_object_get(metrics, key));
}

struct part {
    const char *name;
    long long amount;
};

static int compare_parts(const void *a, const void *b) {
    const struct part *left = a, *right = b;
    return left->amount != right->amount ? COMPARE(right->amount, left->amount)
                                         : strcmp(left->name, right->name);
}

// One row of the parts that are not zero, largest first.
static void add_breakdown(struct table *table, const struct figure *figure, json_t *group) {
    struct part *parts = NULL;
    size_t count = 0;
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(group, name, value) {
        if (json_integer_value(value))
            *APPEND(parts, count) = (struct part){name, json_integer_value(value)};
    }
    if (!parts)
        return;
    qsort(parts, count, sizeof *parts, compare_parts);
    char *list = NULL;
    for (size_t i = 0; i < count; i++)
        text_append(&list, "%s%s %lld", i ? ", " : "", parts[i].name, parts[i].amount);
    table_cell(table, TEXT_PLAIN, "  %s", figure->key);
    table_cell(table, TEXT_PLAIN, "%s", "");
    table_cell(table, TEXT_PLAIN, "%s", list);
    free(list);
    free(parts);
}

static void add_figure(struct table *table, const struct figure *figure, json_t *metrics) {
    long long value = number(metrics, figure->key), samples = number(metrics, "delay_samples");
    if (figure->unit == TOTAL_NANOSECONDS) {
        table_cell(table, TEXT_PLAIN, "delay");
        table_cell(table, TEXT_BOLD, "%.1f us", samples ? (double)value / (double)samples / 1e3 : 0);
        table_cell(table, TEXT_DIM, "The mean of the sampled waits");
        return;
    }
    if (figure->unit == BYTES) {
        table_cell(table, TEXT_PLAIN, "%.*s", (int)(strlen(figure->key) - strlen("_bytes")), figure->key);
        table_cell(table, TEXT_BOLD, "%.1f MiB", (double)value / (1 << 20));
    } else {
        table_cell(table, TEXT_PLAIN, "%s", figure->key);
        table_cell(table, TEXT_BOLD, "%lld", value);
    }
    table_cell(table, TEXT_DIM, "%s", figure->help);
}

void metrics_print_text(json_t *metrics) {
    const char *why = json_string_value(json_object_get(metrics, "why"));
    printf("process %lld: %s%s%s\n", number(metrics, "pid"),
           json_string_value(json_object_get(metrics, "status")), *why ? ": " : "", why);
    struct table *table = table_new("lrl");
    for (const struct figure *figure = figures; figure < figures + FIGURE_COUNT; figure++) {
        json_t *value = json_object_get(metrics, figure->key);
        if (value && figure->label)
            add_breakdown(table, figure, value);
        else if (value)
            add_figure(table, figure, metrics);
    }
    table_finish(table, stdout);
}

// The text is already one line of UTF-8.
static void print_label(const char *label, const char *text) {
    printf(",%s=\"", label);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            putchar('\\');
        putchar(*text);
    }
    putchar('"');
}

static void print_family(const struct figure *figure, json_t *value, long long pid) {
    bool counter = figure->unit == TOTAL || figure->unit == TOTAL_NANOSECONDS;
    char *name = figure->unit == TOTAL_NANOSECONDS
                     ? text_format("weft_delay_seconds_total")
                     : text_format("weft_%s%s", figure->key, counter ? "_total" : "");
    printf("# HELP %s %s\n# TYPE %s %s\n", name, figure->help, name, counter ? "counter" : "gauge");
    if (figure->label) {
        const char *part = NULL;
        json_t *amount = NULL;
        json_object_foreach(value, part, amount) {
            printf("%s{pid=\"%lld\"", name, pid);
            print_label(figure->label, part);
            printf("} %lld\n", json_integer_value(amount));
        }
    } else if (figure->unit == TOTAL_NANOSECONDS) {
        printf("%s{pid=\"%lld\"} %.9f\n", name, pid, json_number_value(value) / 1e9);
    } else {
        printf("%s{pid=\"%lld\"} %lld\n", name, pid, json_integer_value(value));
    }
    free(name);
}

void metrics_print_prometheus(json_t *metrics) {
    long long pid = number(metrics, "pid");
    printf("# HELP weft_active Whether Weft runs the process's threads\n# TYPE weft_active gauge\n"
           "weft_active{pid=\"%lld\"} %d\n",
           pid, json_is_true(json_object_get(metrics, "active")));
    for (const struct figure *figure = figures; figure < figures + FIGURE_COUNT; figure++) {
        json_t *value = json_object_get(metrics, figure->key);
        if (value)
            print_family(figure, value, pid);
    }
}
