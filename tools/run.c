// `weft run`: preloads the library and becomes the command.
#include "sched/inspect.h"
#include "tools/cli.h"
#include "tools/commands.h"
#include "tools/executable.h"
#include "tools/preload.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { OPTION_PROCS = 256, OPTION_REQUIRE, OPTION_ONLY, OPTION_NOFILE };

struct request {
    char **command;
    long files;
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case OPTION_PROCS:
        cli_integer("--procs", value, 1, WEFT_MAX_PROCS);
        return setenv("GOMAXPROCS", value, 1) ? errno : 0;
    case OPTION_REQUIRE:
        return setenv("WEFT_REQUIRE", "1", 1) ? errno : 0;
    case OPTION_ONLY:
        if (!*value)
            cli_fail(EXIT_USAGE, "--only must be executable names separated by commas");
        return setenv("WEFT_ONLY", value, 1) ? errno : 0;
    case OPTION_NOFILE:
        request->files = cli_integer("--nofile", value, 1, INT_MAX);
        return 0;
    case ARGP_KEY_ARG:
        request->command = cli_take_command(state);
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "no command to run");
        return EINVAL;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {"procs", OPTION_PROCS, "N", 0, "Run at most N threads at once (GOMAXPROCS)", 0},
    {"require", OPTION_REQUIRE, NULL, 0, "Fail with 125 rather than run natively (WEFT_REQUIRE)", 0},
    {"only", OPTION_ONLY, "NAME,...", 0, "Use Weft only in executables with these names (WEFT_ONLY)", 0},
    {"nofile", OPTION_NOFILE, "N", 0, "Allow N open files, up to the hard limit", 0},
    {0},
};

static const struct argp argp = {
    .options = options,
    .parser = parse_option,
    .args_doc = "-- COMMAND...",
    .doc = "Run COMMAND with its threads on Weft. Other preloaded libraries stay.\v"
           "The exit status is the command's own, or 2 for a bad option or setting, 125 if Weft is required "
           "and cannot run, 126 if the command cannot be run and 127 if it is not found.\n\n"
           "Example:\n  weft run --procs 4 --nofile 19000 -- python3 -m http.server",
};

static void check_preloadable(const char *path, const struct settings *settings) {
    char *obstacle = settings->off ? NULL : executable_obstacle(path).clause;
    if (obstacle && settings->require && settings_select(settings, path))
        cli_fail(EXIT_NO_WEFT, "cannot be preloaded and WEFT_REQUIRE is set: %s", obstacle);
    if (obstacle)
        cli_warn("cannot be preloaded, threads stay native: %s", obstacle);
    free(obstacle);
}

int run_main(int argc, char **argv) {
    struct request request = {0};
    cli_parse(&argp, argc, argv, &request);
    struct settings settings = preload_check_settings();
    char *path = executable_find(request.command[0]);
    if (!path)
        executable_fail(request.command[0], errno);
    check_preloadable(path, &settings);
    preload_set(preload_library());
    if (request.files)
        preload_set_file_limit(request.files);
    execvp(path, request.command);
    executable_fail(request.command[0], errno);
}
