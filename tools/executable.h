// Tells whether the dynamic loader will preload a library into a command.
#pragma once

#include <stdbool.h>

// The file that execvp would run for `command`, for the caller to free; NULL and errno if there is none.
char *executable_find(const char *command);

// Exits as a shell does for a command that failed to start with `error`.
_Noreturn void executable_fail(const char *command, int error);

struct obstacle {
    char *clause;    // such as "/bin/x is statically linked", for the caller to free; NULL if there is none
    bool privileged; // it is the file's privileges that are in the way, not how it was built
};

// Why the program at `path`, or its interpreter if it is a script, would ignore LD_PRELOAD.
struct obstacle executable_obstacle(const char *path);
