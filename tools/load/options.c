// The options that shape a load, shared by `weft load` and `weft ab`.
#include "tools/cli.h"
#include "tools/load/load.h"
#include "tools/text.h"

#include <stdint.h>

const char *const load_protocols[] = {[LOAD_ECHO] = "echo", [LOAD_HTTP] = "http", NULL};
const char *const load_modes[] = {
    [LOAD_CLOSED] = "closed", [LOAD_RATE] = "rate", [LOAD_IDLE] = "idle", [LOAD_CHURN] = "churn", NULL};

enum {
    OPTION_PORT = 512,
    OPTION_TIMEOUT,
    OPTION_PROTOCOL, // from here on, they mean something only to the built-in load
    OPTION_MODE,
    OPTION_RATE,
    OPTION_ACTIVE,
    OPTION_SIZE,
    OPTION_PATH,
    OPTION_DURATION,
    OPTION_PROCESSES,
};

enum { DEFAULT_SIZE = 64, MAX_SIZE = 1 << 30, MAX_RATE = 100000000 };

static const struct argp_option options[] = {
    {"port", OPTION_PORT, "P", 0, "The server's port on 127.0.0.1", 0},
    {"protocol", OPTION_PROTOCOL, "NAME", 0, "echo (the default) or http", 0},
    {"mode", OPTION_MODE, "NAME", 0,
     "closed (the default: every connection always has a request in flight), rate, idle (few have) or churn "
     "(a new connection per request)",
     0},
    {"rate", OPTION_RATE, "N", 0, "Send N requests a second; implies --mode rate", 0},
    {"active", OPTION_ACTIVE, "N", 0,
     "Keep N requests in flight (1 per 100 connections); implies --mode idle", 0},
    {"size", OPTION_SIZE, "BYTES", 0, "The length of an echo line (64)", 0},
    {"path", OPTION_PATH, "PATH", 0, "What to GET over http (/)", 0},
    {"duration", OPTION_DURATION, "SECONDS", 0, "How long to measure (3)", 0},
    {"timeout", OPTION_TIMEOUT, "SECONDS", 0, "How long to wait for the server (10)", 0},
    {"processes", OPTION_PROCESSES, "N", 0, "Client processes (half the CPUs; more if files run short)", 0},
    {0},
};

static const char *checked_path(const char *path) {
    bool good = *path == '/';
    for (const char *c = path; *c; c++)
        good = good && (unsigned char)*c > ' ' && *c != '\x7f';
    if (!good)
        cli_fail(EXIT_USAGE, "--path must start with / and hold no spaces or control characters, not '%s'",
                 path);
    return path;
}

static void imply_mode(struct load_plan *plan, enum load_mode mode, const char *option) {
    if (plan->mode != LOAD_CLOSED && plan->mode != mode)
        cli_fail(EXIT_USAGE, "%s does not go with --mode %s", option, load_modes[plan->mode]);
    plan->mode = mode;
}

static void finish_plan(struct load_plan *plan) {
    if (plan->rate)
        imply_mode(plan, LOAD_RATE, "--rate");
    if (plan->active)
        imply_mode(plan, LOAD_IDLE, "--active");
    if (plan->mode == LOAD_RATE && !plan->rate)
        cli_fail(EXIT_USAGE, "--mode rate needs --rate");
    if (plan->path && plan->protocol != LOAD_HTTP)
        cli_fail(EXIT_USAGE, "--path needs --protocol http");
    if (plan->size && plan->protocol != LOAD_ECHO)
        cli_fail(EXIT_USAGE, "--size needs --protocol echo");
    plan->path = plan->path ? plan->path : "/";
    plan->size = plan->size ? plan->size : DEFAULT_SIZE;
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct load_plan *plan = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        *plan = (struct load_plan){.duration = 3, .timeout = 10};
        return 0;
    case ARGP_KEY_END:
        finish_plan(plan);
        return 0;
    case OPTION_PORT:
        plan->port = cli_integer("--port", value, 1, UINT16_MAX);
        break;
    case OPTION_TIMEOUT:
        plan->timeout = cli_seconds("--timeout", value, CLI_SHORTEST, CLI_LONGEST);
        plan->timed = true;
        break;
    case OPTION_PROTOCOL:
        plan->protocol = cli_choice("--protocol", value, load_protocols);
        break;
    case OPTION_MODE:
        plan->mode = cli_choice("--mode", value, load_modes);
        break;
    case OPTION_RATE:
        plan->rate = cli_integer("--rate", value, 1, MAX_RATE);
        break;
    case OPTION_ACTIVE:
        plan->active = cli_integer("--active", value, 1, LOAD_MAX_CONNECTIONS);
        break;
    case OPTION_SIZE:
        plan->size = cli_integer("--size", value, 2, MAX_SIZE);
        break;
    case OPTION_PATH:
        plan->path = checked_path(value);
        break;
    case OPTION_DURATION:
        plan->duration = cli_seconds("--duration", value, CLI_SHORTEST, CLI_LONGEST);
        break;
    case OPTION_PROCESSES:
        plan->processes = cli_integer("--processes", value, 1, LOAD_MAX_WORKERS);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    plan->shaped |= key >= OPTION_PROTOCOL;
    return 0;
}

const struct argp load_argp = {.options = options, .parser = parse_option};

char *load_describe_plan(const struct load_plan *plan) {
    static const char *const phrases[] = {[LOAD_CLOSED] = "closed loop",
                                          [LOAD_RATE] = "fixed rate",
                                          [LOAD_IDLE] = "mostly idle",
                                          [LOAD_CHURN] = "a new connection per request"};
    char *text = plan->protocol == LOAD_ECHO ? text_format("echo of %ld bytes", plan->size)
                                             : text_format("HTTP GET %s", plan->path);
    text_append(&text, ", %s", phrases[plan->mode]);
    if (plan->rate)
        text_append(&text, " of %ld a second", plan->rate);
    if (plan->active)
        text_append(&text, " with %ld in flight", plan->active);
    text_append(&text, ", %g s", plan->duration);
    return text;
}
