// A command started for measurement, with all that it goes on to start.
//
// Between this process and the command stands a keeper. It adopts orphans, so a server that daemonises is
// still found, counted and stopped, and it kills them all if this process dies, even by SIGKILL.
#pragma once

#include "tools/measure/usage.h"

#include <stdint.h>
#include <stdio.h>

struct child {
    struct tree tree;
    FILE *output, *errors; // temporary files; the same one unless they were asked for apart
    struct outcome *outcome;
    int lifeline; // reads end-of-file once the keeper has gone
    bool ended;   // the command and all its descendants; what follows is set then
    double cpu_seconds;
    long context_switches;
};

struct child_plan {
    char *const *command;
    const char *library; // to preload and require, or NULL for native threads
    bool separate_errors;
    bool replay_input; // give it this process's stdin from the start if that is a file, not /dev/null
};

struct child child_start(const struct child_plan *plan);

// Waits up to `seconds` for the whole tree to end, and says whether it has. A signal cuts the wait short.
bool child_wait(struct child *child, double seconds);

// Whether the command's first process has ended; if so, its wait status and how long it ran.
bool child_exited(const struct child *child);
int child_status(const struct child *child);
double child_seconds(const struct child *child);

// Sends SIGTERM to every process, as a service manager does, and kills what is left after `seconds`.
// Returns whether SIGTERM was enough.
bool child_stop(struct child *child, double seconds);

// Kills what still runs, and removes the output.
void child_free(struct child *child);

// The caller frees the strings below.

// Such as "exited with status 3" or "was killed by SIGSEGV".
char *child_describe_status(const struct child *child);

// The last lines written to `file`, or NULL if there are none.
char *child_tail(FILE *file, int lines);

// The rest of the first line in `file` that holds `marker`, or NULL.
char *child_find(FILE *file, const char *marker);

// Why Weft would not run in some process of the tree, or NULL.
char *child_refusal(const struct child *child);

// Repeats the command's last words on stderr.
void child_quote(const struct child *child);

uint64_t child_output_hash(const struct child *child);
