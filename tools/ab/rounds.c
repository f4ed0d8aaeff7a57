// Runs the rounds, and makes sure that they compare what they claim to.
#include "tools/ab/rounds.h"

#include "tools/cli.h"
#include "tools/executable.h"
#include "tools/measure/watch.h"
#include "tools/preload.h"
#include "tools/text.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <time.h>

static const char OUTPUT_DIFFERS[] = "its output differs from the first native run's";

struct session {
    const struct schedule *schedule;
    struct result *result;
    char *library;
    int status;
    bool threaded;
    // Batch commands: what the first native run gave, and whether a later one printed anything else.
    bool have_reference, output_varies;
    uint64_t output;
    int exit_status;
};

static char *make_safe(char *text) {
    char *safe = text ? text_safe(text) : NULL;
    free(text);
    return safe;
}

// As it would be typed to a shell.
static char *quote_command(char *const *command) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
    char *text = NULL;
    size_t size = 0;
    FILE *out = cli_allocated(open_memstream(&text, &size));
    for (char *const *word = command; *word; word++) {
        const char *quote = **word && (*word)[strspn(*word, plain)] == '\0' ? "" : "'";
        fprintf(out, "%s%s", word == command ? "" : " ", quote);
        for (const char *c = *word; *c; c++)
            fputs(*c == '\'' ? "'\\''" : (char[]){*c, '\0'}, out);
        fputs(quote, out);
    }
    fclose(out);
    return text;
}

static char *describe_machine(const struct settings *settings) {
    struct utsname system;
    uname(&system);
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    sched_getaffinity(0, sizeof cpus, &cpus);
    char *text = text_format("Linux %s, %d CPUs, %s", system.release, CPU_COUNT(&cpus), argp_program_version);
    if (settings->procs)
        text_append(&text, ", GOMAXPROCS=%ld", settings->procs);
    if (settings->only)
        text_append(&text, ", WEFT_ONLY=%s", settings->only);
    return text;
}

static void describe(struct result *result, const struct schedule *schedule,
                     const struct settings *settings) {
    const struct trial_plan *plan = &schedule->trial;
    char date[sizeof "2000-01-01T00:00:00Z"] = "";
    strftime(date, sizeof date, "%FT%TZ", gmtime(&(time_t){time(NULL)}));
    *result = (struct result){
        .command = make_safe(quote_command(plan->command)),
        .load = make_safe(plan->client      ? text_format("%s", plan->client)
                          : plan->load.port ? load_describe_plan(&plan->load)
                                            : text_format("none, a batch command")),
        .machine = make_safe(describe_machine(settings)),
        .date = text_safe(date),
        .control = schedule->control,
        .custom_load = plan->client != NULL,
    };
}

static void check_command(const struct schedule *schedule, const struct settings *settings) {
    char *path = executable_find(schedule->trial.command[0]);
    if (!path)
        executable_fail(schedule->trial.command[0], errno);
    if (!schedule->control) {
        char *obstacle = executable_obstacle(path).clause;
        if (obstacle || settings->off)
            cli_fail(EXIT_NO_WEFT, "no comparison: Weft cannot run: %s", obstacle ? obstacle : "WEFT is off");
    }
    free(path);
}

static void allow_files(const struct schedule *schedule) {
    long most = 0;
    for (int i = 0; i < schedule->level_count; i++)
        most = MAX(most, schedule->levels[i]);
    long each = most ? load_allow_connections(most) : 0;
    if (each < most)
        cli_warn("the hard limit on open files (`ulimit -Hn`) lets one process hold about %ld connections, "
                 "not %ld",
                 each, most);
}

static void stop(struct session *session, int status, char *reason) {
    session->status = status;
    session->result->stopped = make_safe(reason);
    cli_warn("%s", session->result->stopped);
}

static void compare_batch(struct session *session, struct trial *trial, enum side side) {
    uint64_t output = child_output_hash(&trial->child);
    int status = child_status(&trial->child);
    char *ending = child_describe_status(&trial->child);
    if (!session->have_reference) {
        session->have_reference = true;
        session->output = output;
        session->exit_status = status;
        if (status != 0) {
            text_append(&session->result->note, "Natively the command %s. ", ending);
            child_quote(&trial->child);
        }
    }
    session->output_varies |= side == NATIVE && output != session->output;
    if (status != session->exit_status)
        trial->run.problem = text_format("the command %s, unlike the first native run", ending);
    else if (output != session->output)
        trial->run.problem = text_format("%s", OUTPUT_DIFFERS);
    free(ending);
}

// Stops the session if this trial rules out a comparison.
static void check_trial(struct session *session, const struct trial *trial, enum side side) {
    char *refusal = trial->library ? child_refusal(&trial->child) : NULL;
    if (watch_interrupted()) {
        stop(session, EXIT_SIGNALLED + watch_interrupted(), text_format("interrupted"));
    } else if (refusal) {
        stop(session, EXIT_NO_WEFT, text_format("no comparison: Weft stood down: %s", refusal));
    } else if (trial->library && trial->threaded && !trial->weft_seen) {
        stop(session, EXIT_NO_WEFT,
             text_format(
                 "no comparison: no process with threads loaded libweft.so; something on the way clears "
                 "LD_PRELOAD, or is static or setuid"));
    } else if (trial->fatal) {
        stop(session, EXIT_FAILURE,
             text_format("%s: %s", result_side_name(session->result, side), trial->fatal));
        child_quote(&trial->child);
    }
    free(refusal);
}

static struct run run_side(struct session *session, long connections, enum side side) {
    const struct trial_plan *plan = &session->schedule->trial;
    struct trial trial = {.plan = plan,
                          .library = side == WEFT ? session->library : NULL,
                          .connections = connections,
                          .run.figures = metric_none()};
    if (plan->load.port && trial_port_listening(plan->load.port)) {
        stop(session, EXIT_FAILURE,
             text_format("port %ld is already in use; weft ab starts the server itself", plan->load.port));
        return trial.run;
    }
    if (plan->load.port)
        trial_server(&trial);
    else
        trial_batch(&trial);
    check_trial(session, &trial, side);
    if (!plan->load.port && !session->result->stopped)
        compare_batch(session, &trial, side);
    session->threaded |= trial.threaded;
    child_free(&trial.child);
    free(trial.fatal);
    metric_round(&trial.run.figures);
    return (struct run){trial.run.figures, make_safe(trial.run.limit), make_safe(trial.run.problem)};
}

static void run_pair(struct session *session, long round, int level) {
    const struct schedule *schedule = session->schedule;
    struct result *result = session->result;
    struct pair pair = {.connections = schedule->levels[level]};
    for (int turn = 0; turn < SIDES && !result->stopped; turn++) {
        enum side side = (round + turn) % SIDES; // each goes first in turn, so that drift favours neither
        double done =
            ((double)result->count + 0.5 * turn) / (double)(schedule->rounds * schedule->level_count);
        watch_task(done, "round %ld of %ld, %s", round + 1, schedule->rounds, result_side_name(result, side));
        pair.runs[side] = run_side(session, pair.connections, side);
    }
    if (result->stopped)
        result_free_pair(&pair);
    else
        result_add(result, &pair);
}

// Output that changes natively too says nothing about Weft.
static void excuse_varying_output(struct result *result) {
    for (size_t i = 0; i < result->count; i++) {
        for (int side = 0; side < SIDES; side++) {
            char **problem = &result->pairs[i].runs[side].problem;
            if (*problem && strcmp(*problem, OUTPUT_DIFFERS) == 0) {
                free(*problem);
                *problem = NULL;
            }
        }
    }
    text_append(&result->note, "The output varies between native runs, so it could not be compared. ");
}

static void conclude(struct session *session) {
    struct result *result = session->result;
    if (session->output_varies)
        excuse_varying_output(result);
    bool troubled[SIDES] = {false};
    for (size_t i = 0; i < result->count; i++) {
        for (int side = 0; side < SIDES; side++)
            troubled[side] |= result->pairs[i].runs[side].problem != NULL;
    }
    if (session->have_reference && !session->output_varies && !troubled[NATIVE] && !troubled[WEFT])
        text_append(&result->note, "Both sides gave the same output and status. ");
    if (!session->threaded)
        text_append(&result->note,
                    "The command was never seen to start a thread, and Weft does nothing until then. ");
    if (result->custom_load && result->count > 0 &&
        isnan(result->pairs[0].runs[NATIVE].figures.of[METRIC_REQUESTS]))
        text_append(&result->note, "The client's output gave no count of requests; see --extract. ");
    if (result->note)
        result->note[strlen(result->note) - 1] = '\0';
    if (troubled[WEFT] && session->status == EXIT_SUCCESS)
        session->status = EXIT_FAILURE;
}

int rounds_run(const struct schedule *schedule, struct result *result, void (*save)(const struct result *)) {
    struct settings settings = preload_check_settings();
    check_command(schedule, &settings);
    struct session session = {schedule, result, .library = schedule->control ? NULL : preload_library()};
    describe(result, schedule, &settings);
    allow_files(schedule);
    watch_signals();
    for (long round = 0; round < schedule->rounds && !result->stopped; round++) {
        for (int level = 0; level < schedule->level_count && !result->stopped; level++) {
            run_pair(&session, round, level);
            save(result);
        }
    }
    watch_clear();
    conclude(&session);
    free(session.library);
    return session.status;
}
