// Runs shell commands as a user would. Each test has a directory of its own, `weft` on its PATH, a reserved
// $PORT, and the variables that meson.build lists.
#pragma once

#include "test/support/support.h"

#include <jansson.h>

enum { OUTPUT_LIMIT = 1 << 17 };

// What the last command wrote.
extern char out[OUTPUT_LIMIT], errors[OUTPUT_LIMIT];

// Runs a command that must exit with `status` and leave no process behind.
#define RUN(status, ...) shell_run(__FILE__, __LINE__, status, __VA_ARGS__)
__attribute__((format(printf, 4, 5))) void shell_run(const char *file, int line, int status,
                                                     const char *format, ...);

// Starts a command in place of the shell. `shell_finish` gives its exit code, or minus its signal.
pid_t shell_start(const char *command);
int shell_finish(pid_t pid);

// Starts a server and waits until it accepts on $PORT.
pid_t shell_serve(const char *command);

// The socket that reserves $PORT: bound, but not listening.
int shell_port_socket(void);

#define EXPECT_IN(text, part) (strstr(text, part) ? (void)0 : FAIL("no \"%s\" in: %.1500s", part, text))
#define EXPECT_NOT_IN(text, part) (!strstr(text, part) ? (void)0 : FAIL("\"%s\" in: %.1500s", part, text))

json_t *parse(const char *text);
json_t *parse_file(const char *path);

// Follows a path such as "rounds.0.weft.held", which must exist.
json_t *at(json_t *root, const char *path);
double number_at(json_t *root, const char *path);
const char *string_at(json_t *root, const char *path);
