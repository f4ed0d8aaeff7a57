// `weft probe`: runs plain pthread programs natively and under Weft, and prints what they find side by side.
#include "tools/cli.h"
#include "tools/commands.h"
#include "tools/locate.h"
#include "tools/measure/child.h"
#include "tools/measure/limit.h"
#include "tools/measure/metric.h"
#include "tools/measure/statistics.h"
#include "tools/measure/watch.h"
#include "tools/preload.h"
#include "tools/table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { OPTION_COUNT = 256 };
enum { NATIVE, WEFT, SIDES };
enum {
    MAX_ROWS = 8,
    MAX_COUNT = 10000000,
    THREAD_BYTES = 16384, // about the least that a thread costs
    KERNEL_THREAD_BYTES = 49152,
    TIME_LIMIT_SECONDS = 300,
};

static const struct probe {
    const char *name, *summary;
    long count;
    int rounds;
    bool all_in_kernel; // COUNT threads need a kernel thread each, on both sides
} probes[] = {
    {"threads_count", "kernel threads behind many blocked threads", 100000, 1, false},
    {"pthread_limit", "threads until the first error", 1000000, 1, false},
    {"pthread_cost", "the memory of a blocked thread", 10000, 1, false},
    {"ctx_switch", "condvar ping-pong, and create + join", 10000, 3, false},
    {"preempt", "a sleeper's lateness beside spinning threads", 200, 3, false},
    {"handoff", "progress while threads block in the kernel", 64, 3, true},
};

enum { PROBES = sizeof probes / sizeof *probes };

struct request {
    bool chosen[PROBES], any_chosen;
    long count;
    char *library;
    long kernel_threads, threads; // the bounds
};

struct row {
    char label[64], text[SIDES][64];
    enum unit unit;
    struct sample samples[SIDES];
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    if (key == OPTION_COUNT) {
        request->count = cli_integer("--count", value, 1, MAX_COUNT);
        return 0;
    }
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    const char *names[PROBES + 1] = {0};
    for (size_t i = 0; i < PROBES; i++)
        names[i] = probes[i].name;
    request->chosen[cli_choice("the probe", value, names)] = request->any_chosen = true;
    return 0;
}

static char *list_probes(int key, const char *text, void *input) {
    (void)input;
    char *help = text ? text_format("%s", text) : NULL;
    for (size_t i = 0; key == ARGP_KEY_HELP_PRE_DOC && i < PROBES; i++)
        text_append(&help, "\n  %-14s %s", probes[i].name, probes[i].summary);
    return help;
}

static const struct argp argp = {
    .options = (const struct argp_option[]){{"count", OPTION_COUNT, "N", 0,
                                             "Use N threads or repetitions, not each probe's own number", 0},
                                            {0}},
    .parser = parse_option,
    .help_filter = list_probes,
    .args_doc = "[NAME...]",
    .doc = "Run plain pthread programs natively and under Weft; by default all of them:\n\v"
           "No probe takes more than half of the kernel threads that the machine has to spare, or about a "
           "quarter of its free memory.\n\nExample:\n  weft probe threads_count --count 5000",
};

static void take_line(struct row *row, int side, char *line) {
    static const char *const units[] = {
        [UNIT_COUNT] = "count", [UNIT_SECONDS] = "seconds", [UNIT_BYTES] = "bytes", [UNIT_SHARE] = "share"};
    const char *unit = strsep(&line, " ");
    const char *value = strsep(&line, "|");
    if (!line)
        return;
    snprintf(row->label, sizeof row->label, "%s", line);
    snprintf(row->text[side], sizeof row->text[side], "%s", value);
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (units[i] && strcmp(unit, units[i]) == 0) {
            row->unit = i;
            sample_add(&row->samples[side], strtod(value, NULL));
        }
    }
}

static void await_success(struct child *child, const char *name, const char *side) {
    double deadline = watch_now() + TIME_LIMIT_SECONDS;
    while (!child_wait(child, 1) && !watch_interrupted() && watch_now() < deadline)
        continue;
    bool ended = child->ended;
    child_stop(child, 0);
    if (watch_interrupted())
        cli_fail(EXIT_SIGNALLED + watch_interrupted(), "interrupted");
    char *refusal = child_refusal(child);
    if (refusal)
        cli_fail(EXIT_NO_WEFT, "no comparison: Weft stood down: %s", refusal);
    if (child_status(child) != 0) {
        child_quote(child);
        cli_fail(EXIT_FAILURE, "%s, %s, %s", name, side,
                 ended ? child_describe_status(child) : "did not end in time");
    }
}

static void run_side(const struct probe *probe, char *const *command, const char *library, struct row *rows) {
    const char *side = library ? "under Weft" : "native";
    watch_step("%s, %s", probe->name, side);
    struct child child =
        child_start(&(struct child_plan){.command = command, .library = library, .separate_errors = true});
    await_success(&child, probe->name, side);
    char *output = child_tail(child.output, MAX_ROWS);
    for (char *rest = output; rest; rows++)
        take_line(rows, library ? WEFT : NATIVE, strsep(&rest, "\n"));
    free(output);
    child_free(&child);
}

static void print_rows(const struct probe *probe, const struct row *rows) {
    printf("%s%s%s: %s\n", text_style(stdout, TEXT_BOLD), probe->name, text_style(stdout, TEXT_PLAIN),
           probe->summary);
    struct table *table = table_new("lrr");
    table_cell(table, TEXT_PLAIN, "%36s", "");
    table_cell(table, TEXT_DIM, "%10s", "native");
    table_cell(table, TEXT_DIM, "%10s", "Weft");
    for (const struct row *row = rows; row < rows + MAX_ROWS && row->label[0]; row++) {
        table_cell(table, TEXT_PLAIN, "  %s", row->label);
        for (int side = 0; side < SIDES; side++) {
            struct shown number = metric_show(row->unit, sample_spread(&row->samples[side]).median);
            table_cell(table, TEXT_PLAIN, "%s", row->samples[side].count ? number.text : row->text[side]);
        }
    }
    table_finish(table, stdout);
    putchar('\n');
}

static void run_probe(const struct probe *probe, const struct request *request) {
    long count = MIN(request->count ? request->count : probe->count,
                     probe->all_in_kernel ? request->kernel_threads : request->threads);
    char *command[] = {locate_program(probe->name), text_format("%ld", count),
                       text_format("%ld", request->kernel_threads), NULL};
    struct row rows[MAX_ROWS] = {0};
    for (int round = 0; round < probe->rounds; round++) {
        run_side(probe, command, NULL, rows);
        run_side(probe, command, request->library, rows);
    }
    watch_clear();
    print_rows(probe, rows);
    for (char **word = command; *word; word++)
        free(*word);
}

int probe_main(int argc, char **argv) {
    struct request request = {0};
    cli_parse(&argp, argc, argv, &request);
    struct settings settings = preload_check_settings();
    if (settings.off || settings.only)
        cli_fail(EXIT_NO_WEFT, "no comparison: %s would keep the probes native",
                 settings.off ? "WEFT=off" : "WEFT_ONLY");
    request.library = preload_library();
    long memory = MIN(limit_spare_memory(), limit_cgroup_memory()) / 4;
    request.threads = MAX(memory / THREAD_BYTES, 1);
    request.kernel_threads = MAX(MIN(limit_spare_threads() / 2, memory / KERNEL_THREAD_BYTES), 1);
    watch_signals();
    for (size_t i = 0; i < PROBES; i++) {
        if (request.chosen[i] || !request.any_chosen)
            run_probe(&probes[i], &request);
    }
    printf("To spare this machine, probes stop at %s threads or %s kernel threads.\n",
           metric_show(UNIT_COUNT, (double)request.threads).text,
           metric_show(UNIT_COUNT, (double)request.kernel_threads).text);
    free(request.library);
    return EXIT_SUCCESS;
}
