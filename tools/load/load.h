// The load generator. Worker processes drive one loopback port through four phases:
//   connect   open every connection, and count it once it has given a right reply
//   warm up   the chosen load, unmeasured
//   measure   the chosen load
//   recheck   one more request on every connection
// Each phase ends only when its last reply is in. The server is sampled between phases, so its CPU time
// belongs to exactly the requests counted, and sampling disturbs no request.
#pragma once

#include "tools/measure/usage.h"

#include <argp.h>

enum { LOAD_MAX_CONNECTIONS = 2000000, LOAD_MAX_WORKERS = 256 };

enum load_protocol { LOAD_ECHO, LOAD_HTTP };
enum load_mode { LOAD_CLOSED, LOAD_RATE, LOAD_IDLE, LOAD_CHURN };
enum load_error {
    LOAD_REFUSED,
    LOAD_DROPPED,
    LOAD_TIMED_OUT,
    LOAD_WRONG,
    LOAD_BAD_STATUS,
    LOAD_LOCAL,
    LOAD_ERRORS
};

extern const char *const load_protocols[], *const load_modes[];
extern const struct load_error_name { const char *key, *phrase; } load_error_names[LOAD_ERRORS];

struct load_plan {
    long port, connections;
    enum load_protocol protocol;
    enum load_mode mode;
    long rate;        // LOAD_RATE: requests per second
    long active;      // LOAD_IDLE: requests in flight, or 0 for one per 100 connections
    long size;        // LOAD_ECHO: bytes per line
    const char *path; // LOAD_HTTP
    long processes;   // or 0 to follow the machine
    double duration, timeout;
    bool timed;  // the timeout was given
    bool shaped; // some option above, other than the port and the timeout, was given
};

struct load_result {
    long connections;  // gave a right reply
    long held;         // stayed open from then on, and answered the recheck
    long reopened;     // times that a connection had to be opened again
    long requests;     // right replies while measuring
    long all_requests; // in every phase
    long unsent;       // LOAD_RATE: fell due, but no connection came free
    long errors, errors_by_kind[LOAD_ERRORS];
    bool stalled;  // the server stopped answering after the connect phase
    bool finished; // every phase ran
    double connect_seconds;
    double seconds; // that `requests` took
    double p50_us, p99_us, p999_us;
    double client_busy; // the share of one CPU that the busiest worker used while measuring
    double server_cpu_seconds;
    struct usage server; // after measuring
};

struct load_observer {
    struct tree server;
    void *context;
    bool (*carry_on)(void *context);   // optional; asked several times a second
    void (*fell_short)(void *context); // optional; the connect phase missed some, and the rest are still open
};

// The options that fill a `struct load_plan`, except its connections.
extern const struct argp load_argp;

// Stops early if the observer or watch_interrupted says so. No worker outlives the call.
struct load_result load_run(const struct load_plan *plan, const struct load_observer *observer);

// Such as "3 timed out, 1 refused", for the caller to free; NULL if there were no errors.
char *load_describe_errors(const struct load_result *result);

// Such as "echo, closed loop, 3 s", for the caller to free.
char *load_describe_plan(const struct load_plan *plan);

// Raises the soft limit on open files towards what `connections` need. Returns how many one process can hold.
long load_allow_connections(long connections);
