// The `weft` command: picks a subcommand from the table.
#include "tools/cli.h"
#include "tools/commands.h"
#include "tools/text.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", run_main, "Run a command with its threads on Weft"},
    {"ab", ab_main, "Compare a server or a command natively and under Weft"},
    {"probe", probe_main, "Compare what threads cost natively and under Weft"},
    {"load", load_main, "Load a loopback server and check its replies"},
    {"ps", ps_main, "List the processes that have Weft loaded"},
    {"stat", stat_main, "Count a process's threads and say what they are doing"},
    {"top", top_main, "Watch a process's Ps and busiest threads"},
    {"stacks", stacks_main, "Print the backtrace of every thread, live or from a core"},
    {"trace", trace_main, "Record a timeline of a process's scheduling"},
    {"doctor", doctor_main, "Check this machine's limits, and print the fixes"},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static void print_help(FILE *out) {
    fputs("Usage: weft COMMAND [ARGUMENT...]\n"
          "Run an unmodified program's threads on a Go-style scheduler.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`weft COMMAND --help` describes a command, and `weft --version` gives the version.\n"
          "\nExample:\n  weft run -- python3 -m http.server\n",
          out);
}

static int dispatch(char *name, int argc, char **argv) {
    for (size_t i = 0; i < COMMAND_COUNT; i++) {
        if (strcmp(name, commands[i].name) == 0) {
            argv[0] = text_format("weft %s", name);
            return commands[i].main(argc, argv);
        }
    }
    cli_fail(EXIT_USAGE, "'%s' is not a command; `weft --help` lists them", name);
}

static bool asks_for_help(const char *word) {
    return !strcmp(word, "help") || !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "-?");
}

static int run(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
        puts(argp_program_version);
        return EXIT_SUCCESS;
    }
    if (!asks_for_help(argv[1]))
        return dispatch(argv[1], argc - 1, argv + 1);
    if (argc > 2)
        return dispatch(argv[2], 2, (char *[]){NULL, "--help", NULL});
    print_help(stdout);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8"); // text is UTF-8, and numbers are written the same everywhere
    int status = run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        cli_fail(EXIT_FAILURE, "cannot write the output: %m");
    return status;
}
