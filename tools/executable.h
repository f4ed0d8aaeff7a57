// Tells whether the dynamic loader will preload a library into a command.
#pragma once

// The file that execvp would run for `command`, for the caller to free; NULL and errno if there is none.
char *executable_find(const char *command);

// Exits as a shell does for a command that failed to start with `error`.
_Noreturn void executable_fail(const char *command, int error);

// Why the program at `path`, or its interpreter if it is a script, would ignore LD_PRELOAD: a clause such
// as "/bin/x is statically linked", for the caller to free. NULL if nothing is in the way.
char *executable_obstacle(const char *path);
