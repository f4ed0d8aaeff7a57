// Starts a program with this process's preload and chosen settings, and keeps what it prints.
#pragma once

#include "test/support/support.h"

struct launch {
    const char *command[4];  // the default is SUBJECT
    const char *settings[4]; // NAME=VALUE; Weft's other settings are unset
    void (*prepare)(void);   // runs in the child before `exec`; may be NULL
};

struct outcome {
    int status; // as from `finish_child`
    const char *out, *err;
};

struct outcome launch(struct launch how);
// Fails unless the whole of `text` matches the extended regular expression.
void expect_match(const char *text, const char *pattern);
// Fails unless some part does; here ^ and $ match at each line.
void expect_line(const char *text, const char *pattern);
// Fails unless the program succeeded, printed one matching line, and wrote what matches `errors` to stderr.
void expect_outcome(struct outcome outcome, const char *line, const char *errors);
