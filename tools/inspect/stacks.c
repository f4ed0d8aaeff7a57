// `weft stacks`: backtraces of every thread of a live process or a core.
#include "tools/array.h"
#include "tools/commands.h"
#include "tools/inspect/groups.h"
#include "tools/inspect/words.h"

enum { OPTION_CORE = 256, OPTION_ALL, OPTION_JSON, OPTION_FOLDED };

struct request {
    pid_t pid;
    const char *core;
    bool all;
    int format; // its option, or 0 for text
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case OPTION_CORE:
        request->core = value;
        return 0;
    case OPTION_ALL:
        request->all = true;
        return 0;
    case OPTION_JSON:
    case OPTION_FOLDED:
        if (request->format && request->format != key)
            argp_error(state, "choose one of --json and --folded");
        request->format = key;
        return 0;
    case ARGP_KEY_NO_ARGS:
        return 0;
    case ARGP_KEY_END:
        if (!request->pid == !request->core)
            argp_error(state, "give either a PID or --core FILE");
        return 0;
    default:
        return cli_parse_pid(key, value, state, &request->pid);
    }
}

static const struct argp_option options[] = {
    {"core", OPTION_CORE, "FILE", 0, "Read a core file instead of a live process", 0},
    {"all", OPTION_ALL, NULL, 0, "Show each thread by itself, in order of id", 0},
    {"json", OPTION_JSON, NULL, 0, "Print JSON", 0},
    {"folded", OPTION_FOLDED, NULL, 0, "Print one line for each stack, for flame graphs", 0},
    {0},
};

static const struct argp argp = {
    .options = options,
    .parser = parse_option,
    .args_doc = "PID\n--core FILE",
    .doc =
        "Print the backtrace of every thread, with identical ones grouped, most common first. A live process "
        "is paused while its stacks are copied, and the pause is reported.\v"
        "Example:\n  weft stacks \"$(pidof stunnel)\" | less",
};

static int activity(const struct weft_g *g) {
    return g->state == WEFT_G_PARKED ? g->reason : g->state == WEFT_G_IN_KERNEL ? g->call : 0;
}

static int compare_kinds(const struct member *left, const struct member *right) {
    if (left->backtrace != right->backtrace)
        return COMPARE((uintptr_t)left->backtrace, (uintptr_t)right->backtrace);
    if (left->g->state != right->g->state)
        return COMPARE(left->g->state, right->g->state);
    return COMPARE(activity(left->g), activity(right->g));
}

static int compare_members(const void *a, const void *b) {
    const struct member *left = a, *right = b;
    int order = compare_kinds(left, right);
    return order ? order : COMPARE(left->g->id, right->g->id);
}

static int compare_groups(const void *a, const void *b) {
    const struct group *left = a, *right = b;
    return left->count != right->count ? COMPARE(right->count, left->count)
                                       : COMPARE(left->members->g->id, right->members->g->id);
}

static void form_groups(struct report *report, struct member *members, size_t count, bool singly) {
    qsort(members, count, sizeof *members, compare_members);
    for (size_t i = 0; i < count; i++) {
        if (singly || i == 0 || compare_kinds(&members[i - 1], &members[i]) != 0)
            *APPEND(report->groups, report->group_count) = (struct group){.members = &members[i]};
        report->groups[report->group_count - 1].count++;
    }
    if (report->groups)
        qsort(report->groups, report->group_count, sizeof *report->groups, compare_groups);
}

static void print_report(const struct report *report, int format) {
    if (format == OPTION_JSON) {
        groups_print_json(report);
        return;
    }
    if (format == OPTION_FOLDED)
        groups_print_folded(report);
    else
        groups_print_text(report);
    if (!report->target->core) {
        char *pause = words_duration(report->capture->pause_ns);
        cli_warn("%zu threads; %s was paused for %s", report->capture->snapshot->g_count,
                 report->target->name, pause);
        free(pause);
    }
}

int stacks_main(int argc, char **argv) {
    struct request request = {0};
    cli_parse(&argp, argc, argv, &request);
    struct target *target = request.core ? target_open_core(request.core) : target_open_process(request.pid);
    snapshot_require_active(target);
    struct capture capture = capture_take(target);
    if (target->core && capture.snapshot->blank_count > 0)
        cli_warn(
            "up to %zu threads are missing, as their records in %s are blank; gcore cannot copy memory that "
            "has guard regions, but a core from the kernel can",
            capture.snapshot->blank_count, request.core);
    struct report report = {.target = target, .objects = objects_new(target), .capture = &capture};
    struct unwinder *unwinder = unwinder_new(target, report.objects);

    size_t count = capture.snapshot->g_count;
    struct member *members = cli_allocated(calloc(count + 1, sizeof *members));
    for (size_t i = 0; i < count; i++)
        members[i] = (struct member){&capture.snapshot->gs[i].g, unwinder_walk(unwinder, &capture.stacks[i])};
    snapshot_require_active(target); // had it exited meanwhile, the backtraces would be cut short
    form_groups(&report, members, count, request.all);
    print_report(&report, request.format);

    free(report.groups);
    free(members);
    unwinder_free(unwinder);
    objects_free(report.objects);
    capture_free(&capture);
    target_close(target);
    return EXIT_SUCCESS;
}
