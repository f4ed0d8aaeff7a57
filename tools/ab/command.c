// `weft ab`: reads its options, gets a result and publishes it.
#include "tools/ab/report.h"
#include "tools/ab/rounds.h"
#include "tools/ab/save.h"
#include "tools/cli.h"
#include "tools/commands.h"
#include "tools/measure/statistics.h"

#include <stdlib.h>
#include <string.h>

enum {
    OPTION_CONNECTIONS = 256,
    OPTION_LOAD,
    OPTION_EXTRACT,
    OPTION_ROUNDS,
    OPTION_CONTROL,
    OPTION_JSON,
    OPTION_HTML,
    OPTION_SVG,
    OPTION_PLOT,
    OPTION_FROM,
};

static struct {
    struct schedule schedule;
    const char *from, *json, *html, *svg;
    enum metric plot;
} request = {.schedule.rounds = 5, .plot = METRIC_MEMORY};

static void parse_levels(struct schedule *schedule, char *list) {
    schedule->level_count = 0;
    while (list) {
        long level = cli_integer("each of --connections", strsep(&list, ","), 1, LOAD_MAX_CONNECTIONS);
        for (int i = 0; i < schedule->level_count; i++) {
            if (schedule->levels[i] == level)
                cli_fail(EXIT_USAGE, "--connections has %ld twice", level);
        }
        if (schedule->level_count == MAX_LEVELS)
            cli_fail(EXIT_USAGE, "--connections takes at most %d numbers", MAX_LEVELS);
        schedule->levels[schedule->level_count++] = level;
    }
}

static void finish_request(struct argp_state *state) {
    struct schedule *schedule = &request.schedule;
    const struct trial_plan *plan = &schedule->trial;
    if (request.from && (plan->command || plan->load.port))
        argp_error(state, "--from shows a saved result, and takes no command or port");
    if (!request.from && !plan->command)
        argp_error(state, "no command to compare");
    if (!plan->load.port && (plan->load.shaped || plan->client || schedule->level_count))
        argp_error(state, "options that describe a load need --port");
    if (plan->client && plan->load.shaped)
        argp_error(state, "--load replaces the built-in load, so its options do not apply");
    if (plan->client && !schedule->level_count && strstr(plan->client, "$CONNECTIONS"))
        argp_error(state, "$CONNECTIONS in --load needs --connections");
    if (!schedule->level_count && plan->load.port && !plan->client)
        parse_levels(schedule, (char[]){"100,1000,10000"});
    if (!schedule->level_count)
        schedule->level_count = 1;
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct schedule *schedule = &request.schedule;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &schedule->trial.load;
        break;
    case OPTION_CONNECTIONS:
        parse_levels(schedule, value);
        break;
    case OPTION_LOAD:
        schedule->trial.client = value;
        break;
    case OPTION_EXTRACT:
        extract_add_pattern(&schedule->trial.patterns, value);
        break;
    case OPTION_ROUNDS:
        schedule->rounds = cli_integer("--rounds", value, 1, MAX_ROUNDS);
        break;
    case OPTION_CONTROL:
        schedule->control = true;
        break;
    case OPTION_JSON:
        request.json = value;
        break;
    case OPTION_HTML:
        request.html = value;
        break;
    case OPTION_SVG:
        request.svg = value;
        break;
    case OPTION_PLOT:
        request.plot = metric_choose("--plot", value);
        break;
    case OPTION_FROM:
        request.from = value;
        break;
    case ARGP_KEY_ARG:
        schedule->trial.command = cli_take_command(state);
        break;
    case ARGP_KEY_END:
        finish_request(state);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option options[] = {
    {NULL, 0, NULL, 0, "The comparison:", 1},
    {"connections", OPTION_CONNECTIONS, "N,...", 0, "The numbers of connections to try (100,1000,10000)", 0},
    {"rounds", OPTION_ROUNDS, "N", 0, "Runs of each side (5; a verdict needs 3)", 0},
    {"control", OPTION_CONTROL, NULL, 0, "Run native on both sides, to see this machine's noise", 0},
    {"load", OPTION_LOAD, "COMMAND", 0,
     "Use this shell command as the client; it is given $PORT and $CONNECTIONS", 0},
    {"extract", OPTION_EXTRACT, "METRIC=REGEX", 0, "Take a figure from what the client or the command prints",
     0},
    {NULL, 0, NULL, 0, "The report:", 2},
    {"json", OPTION_JSON, "FILE", 0, "Save the result, after every round", 0},
    {"html", OPTION_HTML, "FILE", 0, "Write a page with plots", 0},
    {"svg", OPTION_SVG, "FILE", 0, "Write one plot", 0},
    {"plot", OPTION_PLOT, "METRIC", 0, "What --svg plots (memory_bytes)", 0},
    {"from", OPTION_FROM, "FILE", 0, "Show a saved result instead of running anything", 0},
    {0},
};

static const struct argp argp = {
    .options = options,
    .parser = parse_option,
    .children = (const struct argp_child[]){{.argp = &load_argp, .header = "The load:", .group = 3}, {0}},
    .args_doc = "--port P -- SERVER...\n-- COMMAND...\n--from FILE",
    .doc = "Run a server or a batch command natively and under Weft, in turns, and compare.\v"
           "The exit status is 0 whichever side wins, 1 if the comparison or a run under Weft failed, and "
           "125 if Weft could not run.\n\n"
           "Examples:\n"
           "  weft ab --port 8000 --protocol http --html ab.html -- ./server 8000\n"
           "  weft ab --port 8000 --load 'wrk -c 500 http://127.0.0.1:8000/' -- ./server\n"
           "  weft ab -- xz -T8 -c big.tar",
};

static void save_progress(const struct result *result) {
    if (result->count > 0 && request.json && save_replaces(request.json))
        save_file(request.json, result_write_json, result);
}

static void write_plot(const struct result *result, FILE *out) {
    report_plot(result, request.plot, out);
}

static bool publish(const struct result *result) {
    bool good = save_file(request.json, result_write_json, result);
    good &= save_file(request.html, report_html, result);
    if (request.svg && !report_can_plot(result, request.plot)) {
        cli_warn("this result has no %s to plot; choose another with --plot", metrics[request.plot].key);
        good = false;
    } else {
        good &= save_file(request.svg, write_plot, result);
    }
    report_text(result, stdout);
    return good;
}

int ab_main(int argc, char **argv) {
    cli_parse(&argp, argc, argv, NULL);
    const char *outputs[] = {request.json, request.html, request.svg};
    for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
        save_check(outputs[i]);

    struct result result;
    int status = EXIT_SUCCESS;
    if (request.from)
        result = result_load(request.from);
    else
        status = rounds_run(&request.schedule, &result, save_progress);
    if (result.count > 0 && !publish(&result) && status == EXIT_SUCCESS)
        status = EXIT_FAILURE;
    result_free(&result);
    return status;
}
