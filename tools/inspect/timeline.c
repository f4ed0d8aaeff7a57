// Pairs each run of a G with its end and with the wake-up before it. A run is a slice on its P's track, and a
// wake-up by another G is an arrow. The JSON is streamed, since a trace can have millions of events.
#include "tools/inspect/timeline.h"

#include "tools/array.h"
#include "tools/inspect/names.h"
#include "tools/inspect/words.h"
#include "tools/text.h"

#include <sys/param.h>

enum { FORMAT_VERSION = 1 };

struct thread;

struct track {
    uint32_t domain;
    int32_t p; // the P's id, or minus the id of a G that runs without one
    int number;
    struct thread *running;
};

struct wake {
    int64_t time; // 0 if none was recorded
    int32_t waker;
    const struct track *track; // where the waker ran, or NULL
};

struct thread {
    int32_t id;
    char *label;         // as a JSON string
    struct track *track; // where it is running, or NULL
    int64_t started;
    struct wake pending, cause; // the wake-ups for its next run and for the present one
};

struct timeline {
    const struct recording *recording;
    FILE *out;
    void *tracks, *threads;
    int track_count;
    long arrow_count;
};

// Frees the text.
static char *quote(char *text) {
    json_t *string = words_json(text);
    char *quoted = cli_allocated(json_dumps(string, JSON_ENCODE_ANY));
    json_decref(string);
    free(text);
    return quoted;
}

// Starts an event, for the caller to finish with "}". Times are in microseconds from the start.
static void begin(const struct timeline *timeline, const char *phase, const struct track *track,
                  int64_t time) {
    fprintf(timeline->out, ",\n{\"ph\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":%.3f", phase,
            timeline->recording->target->pid, track->number,
            (double)(time - timeline->recording->start) / 1e3);
}

static int compare_tracks(const void *a, const void *b) {
    const struct track *left = a, *right = b;
    return left->domain != right->domain ? COMPARE(left->domain, right->domain) : COMPARE(left->p, right->p);
}

static struct track *find_track(struct timeline *timeline, uint32_t domain, int32_t p) {
    struct track key = {.domain = domain, .p = p};
    struct track *track = tree_intern(&timeline->tracks, &key, sizeof key, compare_tracks);
    if (!track->number) {
        track->number = ++timeline->track_count;
        char *name = quote(p >= 0 ? words_p(domain, p) : text_format("thread %d without a P", -p));
        begin(timeline, "M", track, timeline->recording->start);
        fprintf(timeline->out, ",\"name\":\"thread_name\",\"args\":{\"name\":%s}}", name);
        free(name);
    }
    return track;
}

static int compare_threads(const void *a, const void *b) {
    return COMPARE(((const struct thread *)a)->id, ((const struct thread *)b)->id);
}

static struct thread *find_thread(struct timeline *timeline, int32_t id) {
    struct thread *thread =
        tree_intern(&timeline->threads, &(struct thread){.id = id}, sizeof *thread, compare_threads);
    if (!thread->label) {
        const struct g_copy *copy = snapshot_find_g(timeline->recording->last, id);
        if (!copy)
            copy = snapshot_find_g(timeline->recording->first, id);
        thread->label = quote(text_format("%s %d", copy && *copy->g.name ? copy->g.name : "thread", id));
    }
    return thread;
}

static void draw_arrow(struct timeline *timeline, const struct thread *woken) {
    long id = ++timeline->arrow_count;
    begin(timeline, "s", woken->cause.track, woken->cause.time);
    fprintf(timeline->out, ",\"name\":\"wake\",\"cat\":\"wake\",\"id\":%ld}", id);
    begin(timeline, "f", woken->track, woken->started);
    fprintf(timeline->out, ",\"bp\":\"e\",\"name\":\"wake\",\"cat\":\"wake\",\"id\":%ld}", id);
}

// `why` is a JSON string.
static void end_run(struct timeline *timeline, struct thread *thread, int64_t time, const char *why) {
    if (!thread || !thread->track)
        return;
    FILE *out = timeline->out;
    begin(timeline, "X", thread->track, thread->started);
    fprintf(out, ",\"dur\":%.3f,\"name\":%s,\"args\":{\"thread\":%d,\"stopped\":%s",
            (double)MAX(time - thread->started, 0) / 1e3, thread->label, thread->id, why);
    const struct wake *cause = &thread->cause;
    if (cause->time)
        fprintf(out, ",\"delay_us\":%.3f,\"woken_by\":%s", (double)(thread->started - cause->time) / 1e3,
                cause->waker ? find_thread(timeline, cause->waker)->label : "\"a timer or the poller\"");
    fputs("}}", out);
    if (cause->track)
        draw_arrow(timeline, thread);
    thread->track->running = NULL;
    thread->track = NULL;
}

static void start_run(struct timeline *timeline, struct thread *thread, struct track *track, int64_t time) {
    end_run(timeline, thread, time, "\"not recorded\"");
    end_run(timeline, track->running, time, "\"not recorded\"");
    track->running = thread;
    thread->track = track;
    thread->started = time;
    thread->cause = thread->pending;
    thread->pending = (struct wake){0};
}

static char *explain_stop(const struct recording *recording, const struct weft_event *event) {
    switch (event->kind) {
    case WEFT_EVENT_PARK:
        return text_format("parked: %s", reason_names[event->detail]);
    case WEFT_EVENT_HANDOFF:
        return text_format("blocked: %s", recording->calls[event->detail + 1]);
    case WEFT_EVENT_PREEMPT:
        return text_format("preempted");
    case WEFT_EVENT_YIELD:
        return text_format("yielded");
    default:
        return text_format("exited");
    }
}

static void apply(struct timeline *timeline, const struct weft_event *event) {
    struct thread *thread = find_thread(timeline, event->g);
    if (event->kind == WEFT_EVENT_RUN) {
        start_run(timeline, thread, find_track(timeline, event->domain, event->p >= 0 ? event->p : -event->g),
                  event->time);
    } else if (event->kind == WEFT_EVENT_WAKE) {
        const struct track *from = event->detail ? find_thread(timeline, event->detail)->track : NULL;
        thread->pending = (struct wake){.time = event->time, .waker = event->detail, .track = from};
    } else {
        char *why = quote(explain_stop(timeline->recording, event));
        end_run(timeline, thread, event->time, why);
        free(why);
    }
}

// A G that was already running leaves no event, and may never switch at all.
static void start_first_runs(struct timeline *timeline) {
    const struct snapshot *first = timeline->recording->first;
    for (const struct p_copy *p = first->ps; p < first->ps + first->p_count; p++) {
        struct track *track = find_track(timeline, p->domain, p->p.id);
        const struct m_copy *m = snapshot_find_m(first, p->p.m);
        for (size_t i = 0; m && m->m.g && i < first->g_count; i++) {
            if (first->gs[i].address == (uint64_t)m->m.g)
                start_run(timeline, find_thread(timeline, first->gs[i].g.id), track,
                          timeline->recording->start);
        }
    }
}

static void end_last_run(const void *node, VISIT visit, void *context) {
    struct timeline *timeline = context;
    if (visit == postorder || visit == leaf)
        end_run(timeline, (*(struct track *const *)node)->running, timeline->recording->end,
                "\"still running\"");
}

// Events of the same instant stay in the order in which they were recorded.
static int compare_events(const void *a, const void *b) {
    const struct weft_event *left = *(const struct weft_event *const *)a,
                            *right = *(const struct weft_event *const *)b;
    return left->time != right->time ? COMPARE(left->time, right->time) : COMPARE(left, right);
}

static void free_thread(void *thread) {
    free(((struct thread *)thread)->label);
    free(thread);
}

// The caller frees the array.
static const struct weft_event **order_events(const struct recording *recording) {
    const struct weft_event **order = cli_allocated(calloc(recording->count + 1, sizeof(void *)));
    for (size_t i = 0; i < recording->count; i++)
        order[i] = &recording->events[i];
    qsort(order, recording->count, sizeof(void *), compare_events);
    return order;
}

void timeline_cut(struct recording *recording, size_t limit) {
    if (recording->count <= limit)
        return;
    const struct weft_event **order = order_events(recording), *last = order[limit - 1];
    int64_t end = last->time;
    size_t kept = 0;
    for (const struct weft_event *event = recording->events; kept < limit; event++) {
        if (event->time < end || (event->time == end && event <= last))
            recording->events[kept++] = *event;
    }
    recording->count = limit;
    recording->end = end;
    free(order);
}

void timeline_write(const struct recording *recording, FILE *out) {
    const struct weft_event **order = order_events(recording);
    struct timeline timeline = {.recording = recording, .out = out};
    fprintf(out,
            "{\"otherData\":{\"format\":\"weft trace\",\"version\":%d,\"events\":%zu,\"dropped\":%lu},"
            "\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
            "{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":\"Weft\"}}",
            FORMAT_VERSION, recording->count, recording->dropped, recording->target->pid);
    start_first_runs(&timeline);
    for (size_t i = 0; i < recording->count; i++)
        apply(&timeline, order[i]);
    twalk_r(timeline.tracks, end_last_run, &timeline);
    fputs("\n]}\n", out);
    tdestroy(timeline.threads, free_thread);
    tdestroy(timeline.tracks, free);
    free(order);
}
