// `weft trace`: has the runtime record events, and drains them from each M's ring.
#include "tools/array.h"
#include "tools/commands.h"
#include "tools/inspect/process.h"
#include "tools/inspect/timeline.h"
#include "tools/inspect/words.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

enum { OPTION_OUTPUT = 'o', OPTION_SECONDS = 256, OPTION_EVENTS };
enum {
    LEASE_NS = 500000000, // how long recording can outlive this command
    DRAIN_NS = 2000000,   // the busiest M takes longer than this to fill its ring
    DEFAULT_EVENTS = 2000000,
    MAX_EVENTS = 100000000,
};

struct request {
    pid_t pid;
    double seconds;
    long max_events;
    const char *path;
};

struct cursor {
    uint64_t ring, next;
};

struct tracer {
    struct request request;
    struct recording recording;
    FILE *out;
    void *cursors;
    struct weft_event *batch;
};

static volatile sig_atomic_t interrupted;

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case OPTION_SECONDS:
        request->seconds = cli_seconds("--seconds", value, CLI_SHORTEST, CLI_LONGEST);
        return 0;
    case OPTION_EVENTS:
        request->max_events = cli_integer("--events", value, 1, MAX_EVENTS);
        return 0;
    case OPTION_OUTPUT:
        request->path = value;
        return 0;
    case ARGP_KEY_END:
        if (!request->path)
            argp_error(state, "give a file to write, with -o FILE");
        return 0;
    default:
        return cli_parse_pid(key, value, state, &request->pid);
    }
}

static const struct argp_option options[] = {
    {"seconds", OPTION_SECONDS, "N", 0, "Record for N seconds (default 1)", 0},
    {"events", OPTION_EVENTS, "N", 0, "Stop sooner, at N events (default 2000000, about 250 MB)", 0},
    {"output", OPTION_OUTPUT, "FILE", 0, "Write the trace to FILE", 0},
    {0},
};

static const struct argp argp = {
    .options = options,
    .parser = parse_option,
    .args_doc = "PID -o FILE",
    .doc =
        "Record which thread ran on each P, why it stopped and who woke it, in the Chrome trace format that "
        "Perfetto opens. Ctrl-C ends the recording early and keeps it.\v"
        "Example:\n  weft trace \"$(pidof stunnel)\" --seconds 2 -o trace.json",
};

static uint64_t read_number(struct target *target, uint64_t address) {
    uint64_t number = 0;
    if (!target_read(target, address, &number, sizeof number))
        target_reject(target, "a trace ring cannot be read");
    return number;
}

static int compare_cursors(const void *a, const void *b) {
    return COMPARE(((const struct cursor *)a)->ring, ((const struct cursor *)b)->ring);
}

static struct cursor *find_cursor(struct tracer *tracer, const struct weft_trace_ring *ring) {
    return tree_intern(&tracer->cursors, &(struct cursor){.ring = (uint64_t)ring}, sizeof(struct cursor),
                       compare_cursors);
}

static uint64_t read_written(struct target *target, const struct cursor *cursor) {
    uint64_t written = read_number(target, cursor->ring + offsetof(struct weft_trace_ring, written));
    if (written < cursor->next)
        target_reject(target, "a trace ring has run backwards");
    return written;
}

// The oldest event that is intact. The M may be writing event `written` over the one before it.
static uint64_t oldest_intact(uint64_t written) {
    return written < WEFT_TRACE_EVENTS ? 0 : written - WEFT_TRACE_EVENTS + 1;
}

static bool is_full(const struct tracer *tracer) {
    return tracer->recording.count >= (size_t)tracer->request.max_events;
}

static void keep(struct tracer *tracer, struct weft_event event) {
    struct recording *recording = &tracer->recording;
    if (event.kind > WEFT_EVENT_WAKE || event.g <= 0 ||
        (event.kind == WEFT_EVENT_PARK && (uint32_t)event.detail >= WEFT_WAIT_COUNT))
        target_reject(recording->target, "a trace event makes no sense");
    if (event.kind == WEFT_EVENT_HANDOFF) {
        if (event.detail < 0 || event.detail >= WEFT_CALLS)
            event.detail = -1;
        if (!recording->calls[event.detail + 1])
            recording->calls[event.detail + 1] =
                words_call(recording->target, &recording->first->root, event.detail);
    }
    if (event.time >= recording->start)
        *APPEND(recording->events, recording->count) = event;
}

static void drain(struct tracer *tracer, struct cursor *cursor) {
    struct target *target = tracer->recording.target;
    uint64_t written = read_written(target, cursor);
    while (cursor->next < written) {
        uint64_t first = MAX(cursor->next, oldest_intact(written)), slot = first % WEFT_TRACE_EVENTS;
        uint64_t end = first + MIN(written - first, WEFT_TRACE_EVENTS - slot);
        uint64_t address =
            cursor->ring + offsetof(struct weft_trace_ring, events) + slot * sizeof *tracer->batch;
        if (!target_read(target, address, tracer->batch, (end - first) * sizeof *tracer->batch))
            target_reject(target, "a trace ring cannot be read");
        uint64_t oldest = oldest_intact(read_written(target, cursor)); // the M has gone on meanwhile
        uint64_t intact = MIN(MAX(first, oldest), end);
        tracer->recording.dropped += intact - cursor->next;
        for (uint64_t i = intact; i < end; i++)
            keep(tracer, tracer->batch[i - first]);
        cursor->next = end;
    }
}

// A lease is never shortened, in case it is another tracer's.
static void renew_lease(struct target *target, const struct snapshot *snapshot, int64_t end) {
    int64_t until = MIN(snapshot->now + LEASE_NS, end);
    uint64_t address = target->root + offsetof(struct weft_root, trace_until);
    if (until > snapshot->root.trace_until && !process_write(target, address, &until, sizeof until))
        target_reject(target, "the root cannot be written");
}

static void record(struct tracer *tracer) {
    struct recording *recording = &tracer->recording;
    const struct snapshot *first = recording->first;
    for (const struct m_copy *copy = first->ms; copy < first->ms + first->m_count; copy++) {
        struct cursor *cursor = copy->m.ring ? find_cursor(tracer, copy->m.ring) : NULL;
        if (cursor)
            cursor->next = read_written(recording->target, cursor); // what is there is from an earlier trace
    }
    int64_t end = recording->start + (int64_t)(tracer->request.seconds * 1e9);
    while (recording->end < end && !interrupted && !is_full(tracer)) {
        nanosleep(&(struct timespec){.tv_nsec = recording->end == recording->start ? 0 : DRAIN_NS}, NULL);
        struct snapshot *snapshot = snapshot_take(recording->target, SNAPSHOT_WITHOUT_GS);
        renew_lease(recording->target, snapshot, end);
        for (const struct m_copy *copy = snapshot->ms; copy < snapshot->ms + snapshot->m_count; copy++) {
            if (copy->m.ring)
                drain(tracer, find_cursor(tracer, copy->m.ring));
        }
        recording->end = MIN(snapshot->now, end);
        snapshot_free(snapshot);
    }
}

// Also runs when the target fails, so that the events before a crash are kept.
static void save(void *context) {
    struct tracer *tracer = context;
    struct recording *recording = &tracer->recording;
    timeline_cut(recording, tracer->request.max_events);
    // Pipes and devices cannot be truncated, and need not be.
    bool emptied = ftruncate(fileno(tracer->out), 0) == 0 || errno == EINVAL;
    if (emptied)
        timeline_write(recording, tracer->out);
    if (!emptied || fflush(tracer->out) != 0 || ferror(tracer->out) || fclose(tracer->out) != 0)
        cli_fail(EXIT_FAILURE, "cannot write %s: %m", tracer->request.path);
    char *duration = words_duration(recording->end - recording->start);
    cli_warn("wrote %zu events from %s to %s; %lu dropped%s", recording->count, duration,
             tracer->request.path, recording->dropped,
             is_full(tracer) ? "; stopped at the limit that --events sets" : "");
    free(duration);
}

static void note_interrupt(__attribute__((unused)) int number) {
    interrupted = true;
}

int trace_main(int argc, char **argv) {
    struct tracer tracer = {.request = {.seconds = 1, .max_events = DEFAULT_EVENTS}};
    cli_parse(&argp, argc, argv, &tracer.request);
    struct target *target = target_open_process(tracer.request.pid);
    snapshot_require_active(target);
    tracer.out = fopen(tracer.request.path, "ae"); // an older trace stays until the new one is ready
    if (!tracer.out)
        cli_fail(EXIT_FAILURE, "cannot write %s: %m", tracer.request.path);
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);

    struct snapshot *first = snapshot_take(target, SNAPSHOT_WHOLE);
    tracer.recording = (struct recording){
        .target = target, .first = first, .last = first, .start = first->now, .end = first->now};
    tracer.batch = cli_allocated(calloc(WEFT_TRACE_EVENTS, sizeof *tracer.batch));
    target->on_failure = save;
    target->context = &tracer;
    record(&tracer);
    struct snapshot *last = snapshot_take(target, SNAPSHOT_WHOLE);
    tracer.recording.last = last;
    save(&tracer);

    for (size_t i = 0; i <= WEFT_CALLS; i++)
        free(tracer.recording.calls[i]);
    free(tracer.recording.events);
    free(tracer.batch);
    tdestroy(tracer.cursors, free);
    snapshot_free(last);
    snapshot_free(first);
    target_close(target);
    return EXIT_SUCCESS;
}
