// `weft trace`.
#include "sched/inspect.h"
#include "test/inspect/control.h"

// The events of a phase whose name starts so, and whose argument `key`, unless NULL, starts with `value`.
static int count(json_t *trace, const char *phase, const char *name, const char *key, const char *value) {
    int found = 0;
    size_t i = 0;
    json_t *event = NULL;
    json_array_foreach(json_object_get(trace, "traceEvents"), i, event) {
        found += strcmp(text_at(event, "ph"), phase) == 0 &&
                 strncmp(text_at(event, "name"), name, strlen(name)) == 0 &&
                 (!key || strncmp(text_at(json_object_get(event, "args"), key), value, strlen(value)) == 0);
    }
    return found;
}

static void expect_no_overlap(json_t *trace) {
    double free_from[8] = {0};
    size_t i = 0;
    json_t *event = NULL;
    json_array_foreach(json_object_get(trace, "traceEvents"), i, event) {
        long track = figure(event, "tid");
        EXPECT_LE(track, COUNT(free_from) - 1);
        if (strcmp(text_at(event, "ph"), "X") == 0) {
            EXPECT(number_at(event, "ts") >= free_from[track] - 0.0005);
            free_from[track] = number_at(event, "ts") + number_at(event, "dur");
        }
    }
}

static long lease(const struct subject *subject) {
    return (long)peek(subject, subject->root + offsetof(struct weft_root, trace_until));
}

static unsigned long most_written(const struct subject *subject) {
    unsigned long most = 0;
    for (unsigned long m = peek(subject, subject->root + offsetof(struct weft_root, ms)); m;
         m = peek(subject, m + offsetof(struct weft_m, next))) {
        unsigned long ring = peek(subject, m + offsetof(struct weft_m, ring)),
                      written = ring ? peek(subject, ring) : 0;
        most = written > most ? written : most;
    }
    return most;
}

// Starts a long trace, and returns once the subject is recording.
static pid_t start_trace(const struct subject *subject) {
    char command[128];
    snprintf(command, sizeof command, "echo; exec weft trace %d --seconds 3600 -o trace.json 2>errors",
             subject->pid);
    pid_t tracer = launch(command).pid;
    AWAIT(most_written(subject) > 20);
    return tracer;
}

TEST(a_trace_says_why_threads_stopped_and_who_woke_them) {
    struct subject subject = start_subject("players");
    RUN(0, "yes | head -c 100000 >trace.json; weft trace %d --seconds 3600 --events 300 -o trace.json",
        subject.pid);
    EXPECT_IN(errors, "0 dropped; stopped at the limit");
    json_t *trace = parse_file("trace.json");
    EXPECT_EQ(figure(trace, "otherData.version"), 1);
    EXPECT_EQ(count(trace, "M", "thread_name", "name", "P"), 2);
    EXPECT_GE(count(trace, "X", "ping ", "stopped", "parked: sleep"), 5);
    EXPECT_GE(count(trace, "X", "ping ", "woken_by", "a timer"), 5);
    EXPECT_GE(count(trace, "X", "pong ", "stopped", "parked: futex"), 5);
    EXPECT_GE(count(trace, "X", "pong ", "woken_by", "ping "), 5);
    EXPECT_GE(count(trace, "s", "wake", NULL, NULL), 5);
    EXPECT_EQ(count(trace, "s", "wake", NULL, NULL), count(trace, "f", "wake", NULL, NULL));
    expect_no_overlap(trace);
}

static const int limits[] = {1, 7, 1000};

TEST(the_limit_on_events_is_exact, .rows = COUNT(limits)) {
    struct subject subject = start_subject("players frantic");
    RUN(0, "weft trace %d --seconds 3600 --events %d -o trace.json", subject.pid, limits[row]);
    EXPECT_IN(errors, "stopped at the limit");
    json_t *trace = parse_file("trace.json");
    EXPECT_EQ(figure(trace, "otherData.events"), limits[row]);
    // An event starts at most one slice, and each of the two Ps may have been running a thread already.
    EXPECT_LE(count(trace, "X", "", NULL, NULL), limits[row] + 2);
    expect_no_overlap(trace);
}

TEST(a_thread_that_never_stops_is_shown) {
    struct subject subject = start_subject("spinner");
    AWAIT(figure(stat_of(&subject), "threads_by_state.running") == 1);
    RUN(0, "weft trace %d --seconds 0.05 -o trace.json", subject.pid);
    EXPECT_GE(count(parse_file("trace.json"), "X", "spinner ", NULL, NULL), 1);
    EXPECT_LE(lease(&subject), now(CLOCK_MONOTONIC));
}

TEST(an_interrupted_trace_is_kept) {
    struct subject subject = start_subject("players");
    pid_t tracer = start_trace(&subject);
    long renewed = lease(&subject);
    AWAIT(lease(&subject) > renewed);
    OK(kill(tracer, SIGINT));
    EXPECT_EQ(finish_child(tracer), 0);
    EXPECT_GE(count(parse_file("trace.json"), "X", "ping ", NULL, NULL), 1);
}

TEST(events_before_the_process_exits_are_kept) {
    struct subject subject = start_subject("players");
    pid_t tracer = start_trace(&subject);
    for (int drains = 0; drains < 2; drains++) {
        long renewed = lease(&subject);
        AWAIT(lease(&subject) > renewed);
    }
    OK(kill(subject.pid, SIGKILL));
    EXPECT_EQ(finish_child(tracer), 1);
    EXPECT_IN(slurp("errors"), "has exited");
    EXPECT_GE(count(parse_file("trace.json"), "X", "ping ", NULL, NULL), 1);
}

TEST(recording_ends_soon_after_the_command_is_killed) {
    struct subject subject = start_subject("players");
    pid_t tracer = start_trace(&subject);
    OK(kill(tracer, SIGKILL));
    EXPECT_EQ(finish_child(tracer), -SIGKILL);
    EXPECT_LE(lease(&subject), now(CLOCK_MONOTONIC) + 500L * MS);
    for (unsigned long before = 0; before != most_written(&subject); nap(100))
        before = most_written(&subject);
}

TEST(dropped_events_are_reported) {
    struct subject subject = start_subject("players frantic");
    pid_t tracer = start_trace(&subject);
    freeze(&(struct subject){.pid = tracer});
    poke(&subject, subject.root + offsetof(struct weft_root, trace_until), INT64_MAX, sizeof(int64_t));
    unsigned long written = most_written(&subject);
    AWAIT(most_written(&subject) > written + WEFT_TRACE_EVENTS);
    freeze(&subject);
    poke(&subject, subject.root + offsetof(struct weft_root, trace_until), 0, sizeof(int64_t));
    OK(kill(tracer, SIGCONT));
    for (int drains = 0; drains < 2; drains++) {
        long renewed = lease(&subject);
        AWAIT(lease(&subject) > renewed);
    }
    OK(kill(tracer, SIGINT));
    EXPECT_EQ(finish_child(tracer), 0);
    EXPECT_GE(field(slurp("trace.json"), "\"dropped\":"), 1);
    EXPECT_GE(field(slurp("errors"), "trace.json; "), 1);
}

TEST(a_file_that_cannot_be_written_is_named) {
    struct subject subject = start_subject("");
    RUN(1, "weft trace %d --seconds 3600 -o no/such.json", subject.pid);
    EXPECT_IN(errors, "cannot write no/such.json");
    RUN(1, "weft trace %d --seconds 0.01 -o /dev/full", subject.pid);
    EXPECT_IN(errors, "No space left");
}
