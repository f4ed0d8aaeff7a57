// Starts the subject program, and runs commands against it. Each test works in an empty directory.
#pragma once

#include "test/support/support.h"

#include <jansson.h>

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

struct result {
    int status;
    char *out, *err;
};

// Runs a shell command, in which `weft` is the command under test. $LIBRARY and $SUBJECT are paths.
__attribute__((format(printf, 1, 2))) struct result shell(const char *format, ...);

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

// The output of a command that must succeed, parsed.
json_t *parse(struct result result);
json_t *stat_of(const struct subject *subject);
// The number at a key of an object, or at a key within that; 0 if there is none.
long figure(json_t *object, const char *key, const char *part);
const char *text_at(json_t *object, const char *key);
int occurrences(const char *text, const char *part);

void expect_in(const char *file, int line, const char *text, const char *part);
#define EXPECT_IN(text, part) expect_in(__FILE__, __LINE__, text, part)
#define EXPECT_RESULT(call, wanted, stream, part)                                                            \
    do {                                                                                                     \
        struct result result_ = (call);                                                                      \
        if (result_.status != (wanted) || !strstr(result_.stream, part))                                     \
            FAIL("expected status %d and \"%s\", got %d: %.900s%.900s", wanted, part, result_.status,        \
                 result_.err, result_.out);                                                                  \
    } while (0)
