// A table of calls that block, so that one test can put every call through the same treatment.
#pragma once

#include "test/support/support.h"

#include <semaphore.h>

// What one blocked call works on.
struct scene {
    const struct call *call;
    struct pair pair;
    int other; // a third descriptor, a child, or an IPC id
    unsigned *word;
    sem_t semaphore;
    pthread_mutex_t mutex;
    pthread_cond_t condition;
};

enum {
    RESTARTS = 1, // SA_RESTART resumes it; without this flag a handler always gives EINTR
    PERSISTS = 2, // glibc retries it, so it never gives EINTR
    CANCELS = 4,  // it is a cancellation point
    PARKS = 8,    // a user-level scheduler can wait for it without a kernel thread
};

struct call {
    const char *name;
    struct pair (*open)(void);       // fills `pair`; may be NULL
    void (*prepare)(struct scene *); // may be NULL
    long (*block)(struct scene *);   // -1 with errno, or 1 once released
    void (*release)(struct scene *); // NULL if only a signal or cancellation ends it
    int flags;
};

enum { CALLS = 62 };
extern const struct call calls[];

const char *call_name(int row);
struct scene *set_scene(int row);
// A job that makes the scene's call.
long play(long scene);

#define EVERY_CALL .rows = CALLS, .row_name = call_name
