// One run of the user's command, on one side.
#pragma once

#include "tools/ab/extract.h"
#include "tools/ab/result.h"
#include "tools/measure/child.h"

// The seconds that a command gets to obey SIGTERM when its trial is already over.
enum { TRIAL_HURRIED_STOP = 2 };

struct trial_plan {
    char **command;
    char *client; // the user's own load, as a shell command, or NULL
    struct load_plan load;
    struct patterns patterns;
};

struct trial {
    const struct trial_plan *plan;
    const char *library; // NULL for native
    long connections;

    struct child child;
    struct run run;
    char *fatal;       // why the comparison cannot go on, or NULL
    struct usage peak; // the sample with the most memory, and the most threads of any
    bool threaded;     // a second thread was seen
    bool weft_seen;    // in a process that has the library
};

// Each starts `trial->child` and sees it end. The caller frees it.
void trial_server(struct trial *trial);
void trial_batch(struct trial *trial);

// Whether something accepts connections to 127.0.0.1 on `port`. It is not contacted.
bool trial_port_listening(long port);

void trial_observe(struct trial *trial, struct usage usage);

// Samples the trial's command until the first process of `awaited` exits, and says whether it did: false
// after a signal, the end of the trial's command, or `seconds`.
bool trial_follow(struct trial *trial, struct child *awaited, double seconds);
