// Prints backtraces as text, as JSON, and folded for flame graphs.
#include "tools/inspect/groups.h"

#include "tools/array.h"
#include "tools/inspect/names.h"
#include "tools/inspect/words.h"
#include "tools/text.h"

#include <sys/param.h>

enum { FORMAT_VERSION = 1, NAMED_MEMBERS = 3 };

static void print_safe(const char *text) {
    char *safe = text_safe(text);
    fputs(safe, stdout);
    free(safe);
}

// Frees the text.
static void print_word(const char *before, char *text) {
    if (*text) {
        fputs(before, stdout);
        print_safe(text);
    }
    free(text);
}

static void print_waits(const struct report *report, const struct group *group) {
    int64_t shortest = INT64_MAX, longest = -1;
    for (size_t i = 0; i < group->count; i++) {
        int64_t waited = words_waited(report->capture->snapshot, group->members[i].g);
        shortest = MIN(shortest, waited);
        longest = MAX(longest, waited);
    }
    if (longest < 0)
        return;
    char *from = words_duration(shortest), *to = words_duration(longest);
    bool same = strcmp(from, to) == 0;
    printf(" for %s%s%s", from, same ? "" : " to ", same ? "" : to);
    free(to);
    free(from);
}

static void print_heading(const struct report *report, const struct group *group) {
    const struct weft_g *first = group->members->g;
    printf("%s%zu thread%s %s", text_style(stdout, TEXT_BOLD), group->count, group->count == 1 ? "" : "s",
           state_names[first->state]);
    print_word(" in ", words_reason(report->target, &report->capture->snapshot->root, first));
    if (group->count == 1)
        print_word(" on ", words_awaited(first));
    print_waits(report, group);
    printf(":%s", text_style(stdout, TEXT_PLAIN));
    for (size_t i = 0; i < MIN(group->count, NAMED_MEMBERS); i++) {
        printf("%s %d \"", i ? "," : "", group->members[i].g->id);
        print_safe(group->members[i].g->name);
        putchar('"');
    }
    puts(group->count > NAMED_MEMBERS ? ", ..." : "");
}

static char *describe_calls(const struct report *report, const struct backtrace *backtrace) {
    char *text = text_format("%s", "");
    for (size_t i = 0; i < backtrace->count; i++) {
        const struct place *place = objects_locate(report->objects, backtrace->pcs[i]);
        for (const struct frame *frame = place->frames; frame < place->frames + place->frame_count; frame++) {
            char *function = text_safe(frame->function);
            char *source = text_safe(frame->file     ? frame->file
                                     : frame->object ? basename(frame->object)
                                                     : "?");
            text_append(&text, "    %s  %s%s", function, text_style(stdout, TEXT_DIM), source);
            if (frame->file)
                text_append(&text, ":%d", frame->line);
            text_append(&text, "%s\n", text_style(stdout, TEXT_PLAIN));
            free(source);
            free(function);
        }
    }
    if (!backtrace->complete)
        text_append(&text, "    (the rest is unknown)\n");
    return text;
}

// With --all, many groups share a backtrace, which is put into words once.
struct rendering {
    const struct backtrace *backtrace;
    char *text;
};

typedef char *renderer(const struct report *report, const struct backtrace *backtrace);

static int compare_renderings(const void *a, const void *b) {
    return COMPARE((uintptr_t)((const struct rendering *)a)->backtrace,
                   (uintptr_t)((const struct rendering *)b)->backtrace);
}

static const char *render(void **done, renderer *describe, const struct report *report,
                          const struct group *group) {
    struct rendering key = {.backtrace = group->members->backtrace};
    struct rendering *rendering = tree_intern(done, &key, sizeof key, compare_renderings);
    if (!rendering->text)
        rendering->text = describe(report, key.backtrace);
    return rendering->text;
}

static void free_rendering(void *rendering) {
    free(((struct rendering *)rendering)->text);
    free(rendering);
}

void groups_print_text(const struct report *report) {
    void *done = NULL;
    for (const struct group *group = report->groups; group < report->groups + report->group_count; group++) {
        print_heading(report, group);
        puts(render(&done, describe_calls, report, group));
    }
    tdestroy(done, free_rendering);
}

// Frees the text.
static json_t *take_string(char *text) {
    json_t *string = *text ? words_json(text) : NULL;
    free(text);
    return string;
}

static char *encode_calls(const struct report *report, const struct backtrace *backtrace) {
    json_t *frames = json_array();
    for (size_t i = 0; i < backtrace->count; i++) {
        const struct place *place = objects_locate(report->objects, backtrace->pcs[i]);
        for (const struct frame *frame = place->frames; frame < place->frames + place->frame_count; frame++) {
            json_array_append_new(frames,
                                  json_pack("{so so so? so? so?}", "pc", json_sprintf("%#lx", place->pc),
                                            "function", words_json(frame->function), "object",
                                            frame->object ? words_json(frame->object) : NULL, "file",
                                            frame->file ? words_json(frame->file) : NULL, "line",
                                            frame->file ? json_integer(frame->line) : NULL));
        }
    }
    char *text = cli_allocated(json_dumps(frames, JSON_COMPACT));
    json_decref(frames);
    return text;
}

// Frees the value.
static void print_json(const char *before, json_t *value, size_t flags) {
    fputs(before, stdout);
    json_dumpf(cli_allocated(value), stdout, JSON_COMPACT | JSON_REAL_PRECISION(9) | flags);
    json_decref(value);
}

static json_t *encode_member(const struct report *report, const struct weft_g *g) {
    int64_t waited = words_waited(report->capture->snapshot, g);
    return json_pack("{si so so? so?}", "id", g->id, "name", words_json(g->name), "awaits",
                     take_string(words_awaited(g)), "waited_seconds",
                     waited < 0 ? NULL : json_real((double)waited / 1e9));
}

// Written piece by piece, so that memory does not grow with the output.
void groups_print_json(const struct report *report) {
    const struct snapshot *snapshot = report->capture->snapshot;
    print_json("{",
               json_pack("{si si sI sf}", "version", FORMAT_VERSION, "pid", report->target->pid, "threads",
                         (json_int_t)snapshot->g_count, "pause_seconds",
                         (double)report->capture->pause_ns / 1e9),
               JSON_EMBED);
    fputs(",\"groups\":[", stdout);
    void *done = NULL;
    for (const struct group *group = report->groups; group < report->groups + report->group_count; group++) {
        const struct member *first = group->members;
        print_json(group == report->groups ? "\n{" : ",\n{",
                   json_pack("{sI ss so? sb}", "count", (json_int_t)group->count, "state",
                             state_names[first->g->state], "reason",
                             take_string(words_reason(report->target, &snapshot->root, first->g)), "complete",
                             first->backtrace->complete),
                   JSON_EMBED);
        printf(",\"frames\":%s,\"threads\":[", render(&done, encode_calls, report, group));
        for (size_t i = 0; i < group->count; i++)
            print_json(i ? "," : "", encode_member(report, group->members[i].g), 0);
        fputs("]}", stdout);
    }
    puts("]}");
    tdestroy(done, free_rendering);
}

// Outermost first, joined by semicolons.
static char *fold_calls(const struct report *report, const struct backtrace *backtrace) {
    char *text = NULL;
    for (size_t i = backtrace->count; i-- > 0;) {
        const struct place *place = objects_locate(report->objects, backtrace->pcs[i]);
        for (size_t j = place->frame_count; j-- > 0;) {
            char *function = text_safe(place->frames[j].function);
            for (char *c = function; (c = strchr(c, ';'));)
                *c = ',';
            text_append(&text, "%s%s", text ? ";" : "", function);
            free(function);
        }
    }
    return text ? text : text_format("unknown");
}

// Backtraces that differ only in their lines fold to the same text, and are added together.
void groups_print_folded(const struct report *report) {
    json_t *counts = cli_allocated(json_object()), *count = NULL;
    void *done = NULL;
    for (const struct group *group = report->groups; group < report->groups + report->group_count; group++) {
        const char *calls = render(&done, fold_calls, report, group);
        json_int_t total = json_integer_value(json_object_get(counts, calls)) + (json_int_t)group->count;
        json_object_set_new(counts, calls, json_integer(total));
    }
    const char *calls = NULL;
    json_object_foreach(counts, calls, count) {
        printf("%s %lld\n", calls, json_integer_value(count));
    }
    json_decref(counts);
    tdestroy(done, free_rendering);
}
