// Runs shell commands as a user would. Each test has a directory of its own, `weft` on its PATH, a reserved
// $PORT, and the variables that meson.build lists.
#pragma once

#include "test/command/output.h"

// What the last command wrote. The text stays valid after later commands.
extern char *out, *errors;

// Runs a command that must exit with `status`, and gives `out`. Unless another command is still running, it
// must leave no process behind.
#define RUN(status, ...) shell_run(__FILE__, __LINE__, status, __VA_ARGS__)
enum { ANY_STATUS = 256 };
__attribute__((format(printf, 4, 5))) char *shell_run(const char *file, int line, int status,
                                                      const char *format, ...);

// Starts a command in place of the shell. `shell_finish` gives its exit code, or minus its signal.
pid_t shell_start(const char *command);
int shell_finish(pid_t pid);

// Starts a server and waits until it accepts on $PORT.
pid_t shell_serve(const char *command);

// Starts a command with pipes for its stdin and stdout. `finish_child` waits for it.
pid_t shell_converse(const char *command, FILE **to, FILE **from);

// The socket that reserves $PORT: bound, but not listening.
int shell_port_socket(void);

// Sets up the directory and the port now. Otherwise the first command does.
void shell_prepare(void);
