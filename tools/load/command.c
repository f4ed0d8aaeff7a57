// `weft load`: the load generator on its own, against a server that is already running.
#include "tools/cli.h"
#include "tools/commands.h"
#include "tools/load/load.h"
#include "tools/measure/metric.h"
#include "tools/measure/watch.h"
#include "tools/table.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>

enum { OPTION_CONNECTIONS = 256, OPTION_PID, OPTION_JSON };
enum { FORMAT_VERSION = 1, DEFAULT_CONNECTIONS = 100 };

struct request {
    struct load_plan plan;
    pid_t server;
    bool json;
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &request->plan;
        return 0;
    case OPTION_CONNECTIONS:
        request->plan.connections = cli_integer("--connections", value, 1, LOAD_MAX_CONNECTIONS);
        return 0;
    case OPTION_PID:
        request->server = (pid_t)cli_integer("--pid", value, 1, INT_MAX);
        if (kill(request->server, 0) != 0 && errno == ESRCH)
            cli_fail(EXIT_USAGE, "--pid: there is no process %d", request->server);
        return 0;
    case OPTION_JSON:
        request->json = true;
        return 0;
    case ARGP_KEY_END:
        if (!request->plan.port)
            argp_error(state, "--port is required");
        if (!request->plan.connections)
            request->plan.connections = DEFAULT_CONNECTIONS;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {"connections", OPTION_CONNECTIONS, "N", 0, "How many connections to open (100)", 0},
    {"pid", OPTION_PID, "PID", 0, "Also report this server's CPU per request, threads and memory", 0},
    {"json", OPTION_JSON, NULL, 0, "Print JSON instead of a table", 0},
    {0},
};

static const struct argp argp = {
    .options = options,
    .parser = parse_option,
    .children = (const struct argp_child[]){{.argp = &load_argp}, {0}},
    .doc = "Load a server on 127.0.0.1 and check every reply.\v"
           "The exit status is 0 only if every connection was reached and there were no errors.\n\n"
           "Example:\n  weft load --port 8000 --protocol http --connections 1000 --duration 10",
};

static void print_json(const struct figures *figures, const struct load_result *result) {
    json_t *object = json_pack("{ss si sb}", "format", "weft-load", "version", FORMAT_VERSION, "finished",
                               result->finished);
    metric_to_json(figures, object);
    json_t *kinds = json_object();
    for (int kind = 0; kind < LOAD_ERRORS; kind++)
        json_object_set_new(kinds, load_error_names[kind].key, json_integer(result->errors_by_kind[kind]));
    json_object_set_new(object, "errors_by_kind", kinds);
    json_dumpf(object, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(METRIC_DIGITS));
    putchar('\n');
    json_decref(object);
}

static void print_table(const struct figures *figures) {
    struct table *table = table_new("lr");
    for (int i = 0; i < METRICS; i++) {
        double value = figures->of[i];
        if (isnan(value) || (value == 0 && (metrics[i].traits & QUIET)))
            continue;
        table_cell(table, TEXT_PLAIN, "%s%s", metrics[i].traits & PART ? "  " : "", metrics[i].label);
        table_cell(table, TEXT_PLAIN, "%s", metric_show(metrics[i].unit, value).text);
    }
    table_finish(table, stdout);
}

int load_main(int argc, char **argv) {
    struct request request = {0};
    cli_parse(&argp, argc, argv, &request);
    watch_signals();
    struct load_result result =
        load_run(&request.plan, &(struct load_observer){.server.root = request.server});
    watch_clear();
    if (watch_interrupted())
        cli_fail(EXIT_SIGNALLED + watch_interrupted(), "interrupted");

    struct figures figures = metric_none();
    metric_take_load(&figures, &result);
    figures.of[METRIC_REQUESTS] = (double)result.requests;
    figures.of[METRIC_SECONDS] = result.seconds;
    if (request.json)
        print_json(&figures, &result);
    else
        print_table(&figures);

    char *errors = load_describe_errors(&result);
    if (errors)
        cli_fail(EXIT_FAILURE, "port %ld %s %ld of %ld connections; requests failed: %s", request.plan.port,
                 result.stalled ? "stopped answering after" : "answered on", result.connections,
                 request.plan.connections, errors);
    return EXIT_SUCCESS;
}
