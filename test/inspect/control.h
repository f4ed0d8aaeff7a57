// Controls the subject program, whose path is $SUBJECT, for the inspection tests.
#pragma once

#include "test/command/shell.h"

// What subject.c starts: READERS of one kind and seven others, of which LOCKERS block in the kernel.
enum { READERS = 20, LOCKERS = 3, THREADS = 1 + READERS + 4 + LOCKERS };
enum { DIVER_DEPTH = 40 }; // frames of `descend`

// How the name of its sleeping thread must appear.
#define ODD_NAME "\\x1b[2J\"\\\\x0a\\xff<\xc3\xa9>"

struct subject {
    pid_t pid;
    unsigned long root;
    FILE *to, *from;
};

// Starts a shell command that ends by executing the subject.
struct subject launch(const char *command);

// Starts the subject under Weft, with these words, and waits until its threads have blocked.
struct subject start_subject(const char *words);
void await_blocked(const struct subject *subject);

// Sends a command; any but 'c' (crash) and 'e' (exec) is echoed, which shows that the subject runs.
void tell(const struct subject *subject, char command);
void expect_running(const struct subject *subject);

// Stops the subject, so that its memory can be changed or will stay as it is.
void freeze(const struct subject *subject);
unsigned long peek(const struct subject *subject, unsigned long address);
void poke(const struct subject *subject, unsigned long address, unsigned long value, size_t size);

bool has_namespaces(void);
bool dumps_core_here(void);
// Crashes a subject, and leaves its core as `core`.
void make_core(void);

// What `weft stat --json` says of it.
json_t *stat_of(const struct subject *subject);
