// Argument parsing and error messages for the subcommands.
#include "tools/cli.h"

#include "tools/text.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *argp_program_version = "weft " WEFT_VERSION;

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments) {
    char *safe = text_vformat_safe(format, arguments);
    fflush(stdout);
    fprintf(stderr, "%sweft: %s\n", text_erase_line(stderr), safe);
    free(safe);
}

void cli_warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void cli_fail(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    exit(status);
}

void cli_parse(const struct argp *argp, int argc, char **argv, void *input) {
    argp_err_exit_status = EXIT_USAGE;
    errno = argp_parse(argp, argc, argv, ARGP_IN_ORDER, NULL, input);
    if (errno)
        cli_fail(EXIT_USAGE, "cannot read the arguments: %m");
}

char **cli_take_command(struct argp_state *state) {
    char **command = &state->argv[state->next - 1];
    state->next = state->argc;
    return command;
}

error_t cli_parse_pid(int key, const char *value, struct argp_state *state, pid_t *pid) {
    if (key != ARGP_KEY_ARG && key != ARGP_KEY_NO_ARGS)
        return ARGP_ERR_UNKNOWN;
    if (key == ARGP_KEY_NO_ARGS || *pid) {
        argp_error(state, "give one PID; `weft ps` lists them");
        return EINVAL;
    }
    *pid = (pid_t)cli_integer("PID", value, 1, INT_MAX);
    return 0;
}

static bool is_blank(const char *text) {
    while (isspace((unsigned char)*text))
        text++;
    return *text == '\0';
}

long cli_integer(const char *name, const char *text, long min, long max) {
    char *end = NULL;
    errno = 0;
    long value = strtol(text, &end, 10);
    if (errno || end == text || !is_blank(end) || value < min || value > max)
        cli_fail(EXIT_USAGE, "%s must be a whole number from %ld to %ld, not '%s'", name, min, max, text);
    return value;
}

double cli_seconds(const char *name, const char *text, double min, double max) {
    char *end = NULL;
    double value = strtod(text, &end);
    if (end == text || !is_blank(end + (*end == 's')) || !(value >= min && value <= max))
        cli_fail(EXIT_USAGE, "%s must be from %g to %g seconds, not '%s'", name, min, max, text);
    return value;
}

int cli_choice(const char *name, const char *text, const char *const choices[]) {
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(text, choices[i]) == 0)
            return i;
    }
    char *list = NULL;
    for (int i = 0; choices[i]; i++)
        text_append(&list, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    cli_fail(EXIT_USAGE, "%s must be %s, not '%s'", name, list, text);
}

void *cli_allocated(void *memory) {
    if (!memory) {
        fputs("weft: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}
