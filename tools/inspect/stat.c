// `weft stat`: prints a process's scheduler figures, once or repeatedly.
#include "tools/cli.h"
#include "tools/commands.h"
#include "tools/inspect/metrics.h"
#include "tools/measure/watch.h"

#include <stdlib.h>

enum { OPTION_JSON = 256, OPTION_PROMETHEUS, OPTION_EVERY };

struct request {
    pid_t pid;
    int format; // its option, or 0 for text
    double every;
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case OPTION_JSON:
    case OPTION_PROMETHEUS:
        if (request->format && request->format != key)
            argp_error(state, "choose one of --json and --prometheus");
        request->format = key;
        return 0;
    case OPTION_EVERY:
        request->every = cli_seconds("--every", value, CLI_SHORTEST, CLI_LONGEST);
        return 0;
    default:
        return cli_parse_pid(key, value, state, &request->pid);
    }
}

static const struct argp_option options[] = {
    {"json", OPTION_JSON, NULL, 0, "Print one line of JSON", 0},
    {"prometheus", OPTION_PROMETHEUS, NULL, 0, "Print in the text format of Prometheus", 0},
    {"every", OPTION_EVERY, "SECONDS", 0, "Print again and again, until interrupted", 0},
    {0},
};

static const struct argp argp = {
    .options = options,
    .parser = parse_option,
    .args_doc = "PID",
    .doc = "Count a process's threads and kernel threads, say what each is doing, and show the scheduler's "
           "totals. The process is not stopped.\vExample:\n  weft stat \"$(pidof stunnel)\" --json --every 5",
};

static void report(struct target *target, int format) {
    struct snapshot *snapshot = snapshot_take(target, SNAPSHOT_WHOLE);
    json_t *metrics = metrics_gather(target, snapshot);
    if (format == OPTION_JSON) {
        json_dumpf(metrics, stdout, JSON_COMPACT);
        putchar('\n');
    } else if (format == OPTION_PROMETHEUS) {
        metrics_print_prometheus(metrics);
    } else {
        metrics_print_text(metrics);
    }
    json_decref(metrics);
    snapshot_free(snapshot);
}

int stat_main(int argc, char **argv) {
    struct request request = {0};
    cli_parse(&argp, argc, argv, &request);
    struct target *target = target_open_process(request.pid);
    report(target, request.format);
    while (request.every > 0 && fflush(stdout) == 0) {
        watch_wait(-1, request.every);
        if (request.format != OPTION_JSON)
            putchar('\n');
        target_refresh(target);
        report(target, request.format);
    }
    target_close(target);
    return EXIT_SUCCESS;
}
