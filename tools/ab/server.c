// The trial of a server: start it, wait for its port, load it and stop it.
#include "tools/ab/trial.h"

#include "tools/cli.h"
#include "tools/measure/limit.h"
#include "tools/measure/watch.h"
#include "tools/text.h"

#include <math.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static const double PORT_POLL_SECONDS = 0.02;
static const double DYING_SECONDS = 0.5; // a dying server's sockets close before its status is known

// The wildcard and 127.0.0.1, as /proc/net/tcp and tcp6 spell them.
static bool covers_loopback(const char *address) {
    return address[strspn(address, "0")] == '\0' || !strcmp(address, "0100007F") ||
           !strcmp(address, "0000000000000000FFFF00000100007F");
}

static bool listed_as_listening(const char *path, long port) {
    FILE *table = fopen(path, "re");
    if (!table)
        return false;
    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof line, table)) {
        char address[33];
        char local_port[5];
        char state[3];
        if (sscanf(line, "%*s %32[0-9A-F]:%4s %*s %2s", address, local_port, state) != 3)
            continue;
        if (strtol(state, NULL, 16) != TCP_LISTEN) // listeners come first
            break;
        found = strtol(local_port, NULL, 16) == port && covers_loopback(address);
    }
    fclose(table);
    return found;
}

bool trial_port_listening(long port) {
    return listed_as_listening("/proc/net/tcp", port) || listed_as_listening("/proc/net/tcp6", port);
}

// Such as "the server exited with status 1 under load".
static char *describe_end(const struct child *child, const char *who, const char *when) {
    char *status = child_describe_status(child);
    char *text = text_format("the %s %s %s", who, status, when);
    free(status);
    return text;
}

// A first process that exits with 0 may have left a daemon to carry on.
static bool has_died(struct child *server) {
    return child_wait(server, 0) || (child_exited(server) && child_status(server) != 0);
}

static bool await_port(struct trial *trial) {
    const struct load_plan *load = &trial->plan->load;
    double deadline = watch_now() + load->timeout;
    watch_step("waiting for port %ld", load->port);
    while (!trial_port_listening(load->port)) {
        if (has_died(&trial->child))
            trial->fatal = describe_end(&trial->child, "server", "before it listened");
        else if (watch_now() > deadline)
            trial->fatal =
                text_format("the server did not listen on 127.0.0.1:%ld within %g s; check --port, or "
                            "raise --timeout",
                            load->port, load->timeout);
        if (trial->fatal || watch_interrupted())
            return false;
        child_wait(&trial->child, PORT_POLL_SECONDS);
    }
    return true;
}

static bool server_lives(void *context) {
    struct trial *trial = context;
    return !has_died(&trial->child);
}

static void find_limit(void *context) {
    struct trial *trial = context;
    trial->run.limit = limit_reached(trial->child.tree);
}

static void explain_shortfall(struct trial *trial, const struct load_result *load, const char *errors) {
    char *limit = trial->run.limit;
    trial->run.limit =
        text_format("stopped at %s connections", metric_show(UNIT_COUNT, (double)load->connections).text);
    if (limit)
        text_append(&trial->run.limit, " by %s", limit);
    else if (errors)
        text_append(&trial->run.limit, " (%s)", errors);
    char *said = limit ? NULL : child_tail(trial->child.errors, 1);
    if (said)
        text_append(&trial->run.limit, "; the server last said: %s", said);
    free(said);
    free(limit);
}

// Returns how many requests the server answered in its life.
static double apply_built_in_load(struct trial *trial) {
    struct load_plan plan = trial->plan->load;
    plan.connections = trial->connections;
    struct load_observer observer = {trial->child.tree, trial, server_lives, find_limit};
    struct load_result load = load_run(&plan, &observer);
    trial_observe(trial, load.server);
    metric_take_load(&trial->run.figures, &load);
    if (!load.finished)
        child_wait(&trial->child, DYING_SECONDS);

    char *errors = load_describe_errors(&load);
    if (load.connections == 0 && has_died(&trial->child))
        trial->fatal = describe_end(&trial->child, "server", "before it answered");
    else if (load.connections == 0)
        trial->fatal = text_format("the server gave no right %s reply (%s); it hangs, or --protocol is wrong",
                                   load_protocols[plan.protocol], errors ? errors : "no errors");
    else if (load.stalled && !has_died(&trial->child))
        trial->run.problem = text_format("the server stopped answering (%s)", errors);
    else if (load.errors_by_kind[LOAD_WRONG] > 0)
        trial->run.problem = text_format("the server gave wrong replies (%s)", errors);
    if (load.connections < plan.connections)
        explain_shortfall(trial, &load, errors);
    free(errors);
    return load.finished ? (double)load.all_requests : NAN;
}

static struct child start_own_client(const struct trial *trial) {
    char *port = text_format("PORT=%ld", trial->plan->load.port);
    char *connections = text_format("CONNECTIONS=%ld", trial->connections);
    char *command[] = {"env", port, connections, "sh", "-c", trial->plan->client, NULL};
    struct child client = child_start(&(struct child_plan){.command = command});
    free(port);
    free(connections);
    return client;
}

static double apply_own_client(struct trial *trial) {
    struct usage before = usage_sample(trial->child.tree);
    struct child client = start_own_client(trial);
    bool finished = trial_follow(trial, &client, INFINITY);
    struct usage after = usage_sample(trial->child.tree);
    trial_observe(trial, after);
    if (finished && child_status(&client) != 0 && !child_wait(&trial->child, DYING_SECONDS)) {
        trial->fatal = describe_end(&client, "client", "(--load)");
        child_quote(&client);
    }

    double *of = trial->run.figures.of;
    if (finished && child_status(&client) == 0 && after.processes > 0) {
        of[METRIC_SECONDS] = child_seconds(&client);
        of[METRIC_CPU_SECONDS] = fmax(after.cpu_seconds - before.cpu_seconds, 0);
        metric_take_usage(&trial->run.figures, &trial->peak);
        extract_client_figures(&trial->plan->patterns, client.output, &trial->run.figures);
        if (isnan(of[METRIC_THROUGHPUT]))
            of[METRIC_THROUGHPUT] = of[METRIC_REQUESTS] / of[METRIC_SECONDS];
        of[METRIC_CPU_PER_REQUEST] = of[METRIC_CPU_SECONDS] * 1e6 / of[METRIC_REQUESTS];
    }
    child_free(&client);
    return of[METRIC_REQUESTS];
}

static bool ended_as_asked(int status) {
    return status == 0 || status == W_EXITCODE(0, SIGTERM) ||
           status == W_EXITCODE(EXIT_SIGNALLED + SIGTERM, 0);
}

// Returns what went wrong, or NULL.
static char *stop_server(struct trial *trial) {
    struct child *server = &trial->child;
    double timeout = trial->plan->load.timeout;
    bool died = has_died(server);
    watch_step("stopping");
    double begin = watch_now();
    bool obeyed = child_stop(server, watch_interrupted() ? fmin(timeout, TRIAL_HURRIED_STOP) : timeout);
    if (died)
        return describe_end(server, "server", "under load");
    if (!obeyed)
        return text_format("the server was still running %g s after SIGTERM, and was killed", timeout);
    trial->run.figures.of[METRIC_STOP_SECONDS] = watch_now() - begin;
    return ended_as_asked(child_status(server)) ? NULL : describe_end(server, "server", "after SIGTERM");
}

void trial_server(struct trial *trial) {
    trial->child =
        child_start(&(struct child_plan){.command = trial->plan->command, .library = trial->library});
    double requests = NAN;
    if (await_port(trial))
        requests = trial->plan->client ? apply_own_client(trial) : apply_built_in_load(trial);
    char *problem = stop_server(trial);
    if (trial->run.problem)
        free(problem);
    else
        trial->run.problem = problem;

    // The kernel keeps the switches of threads that have ended only in the total that it gives at exit.
    double switches = (double)trial->child.context_switches;
    if (requests > 0)
        trial->run.figures.of[METRIC_SWITCHES_PER_REQUEST] = switches / requests;
    else if (trial->plan->client)
        trial->run.figures.of[METRIC_SWITCHES] = switches;
    extract_figures(&trial->plan->patterns, trial->child.output, &trial->run.figures);
}
