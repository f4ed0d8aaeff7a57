// What every subcommand needs to read its arguments and to report trouble.
#pragma once

#include <argp.h>
#include <stddef.h>
#include <sys/types.h>

enum {
    EXIT_USAGE = 2,
    EXIT_NO_WEFT = 125,    // Weft is required and cannot run; the library exits with the same
    EXIT_CANNOT_RUN = 126, // as in the shell
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNALLED = 128, // plus the signal's number
};

// The range of most options that take seconds.
static const double CLI_SHORTEST = 0.01, CLI_LONGEST = 24 * 60 * 60;

// Print "weft: MESSAGE" as one terminal-safe line on stderr. %m is available.
void cli_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void cli_fail(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Parses the arguments in the order given. A usage error exits with EXIT_USAGE.
void cli_parse(const struct argp *argp, int argc, char **argv, void *input);

// For ARGP_KEY_ARG: takes this argument and all after it, options or not, as a command.
char **cli_take_command(struct argp_state *state);

// The part of an argp parser that takes one PID.
error_t cli_parse_pid(int key, const char *value, struct argp_state *state, pid_t *pid);

// The value of the option called `name`, or a usage error that gives the range.
long cli_integer(const char *name, const char *text, long min, long max);
double cli_seconds(const char *name, const char *text, double min, double max);

// The index of `text` in the NULL-terminated `choices`, or a usage error that lists them.
int cli_choice(const char *name, const char *text, const char *const choices[]);

// Passes on the result of an allocation, and exits if it failed.
void *cli_allocated(void *memory) __attribute__((returns_nonnull));
