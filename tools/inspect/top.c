// `weft top`: a live view of each P's load and of the busiest threads.
#include "tools/array.h"
#include "tools/commands.h"
#include "tools/inspect/names.h"
#include "tools/inspect/process.h"
#include "tools/inspect/words.h"
#include "tools/text.h"

#include <curses.h>
#include <limits.h>
#include <sys/param.h>
#include <unistd.h>
#include <wchar.h>

enum { OPTION_EVERY = 256 };
enum { BAR_WIDTH = 16, P_WIDTH = 40, NAME_WIDTH = 16, SUMMARY_LINES = 4 };
enum { FIRST_INTERVAL_MS = 200 }; // load takes two samples, and the screen is empty until then

struct request {
    pid_t pid;
    double every;
};

struct row {
    const struct weft_g *g;
    int64_t used; // CPU time between the samples
};

struct view {
    struct target *target;
    struct snapshot *before, *after;
    struct row *rows; // one for each G, busiest first
    size_t first_row;
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    if (key != OPTION_EVERY)
        return cli_parse_pid(key, value, state, &request->pid);
    request->every = cli_seconds("--every", value, 0.1, 3600);
    return 0;
}

static const struct argp_option options[] = {
    {"every", OPTION_EVERY, "SECONDS", 0, "The time between updates (default 1)", 0},
    {0},
};

static const struct argp argp = {
    .options = options,
    .parser = parse_option,
    .args_doc = "PID",
    .doc =
        "Watch the load of each P and the busiest threads. The arrows, Page Up, Page Down and Home scroll, "
        "and q quits.\vExample:\n  weft top \"$(pidof stunnel)\"",
};

// Writes safe text from a column onwards, cut to `width` columns and to the screen.
__attribute__((format(printf, 4, 5))) static void put(int line, int column, int width, const char *format,
                                                      ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat_safe(format, arguments);
    va_end(arguments);
    int room = MIN(width, COLS - column), length = 0;
    wchar_t c = 0;
    for (int size; (size = mbtowc(&c, text + length, MB_CUR_MAX)) > 0 && (room -= wcwidth(c)) >= 0;)
        length += size;
    mvaddnstr(line, column, text, length);
    free(text);
}

static double per_second(const struct view *view, int64_t amount) {
    return (double)MAX(amount, 0) * 1e9 / (double)MAX(view->after->now - view->before->now, 1);
}

static double rate(const struct view *view, enum weft_counter counter) {
    return per_second(
        view, (int64_t)(view->after->tally.counters[counter] - view->before->tally.counters[counter]));
}

static double load(const struct view *view, int64_t nanoseconds) {
    return MIN(per_second(view, nanoseconds) / 1e9, 1);
}

static void draw_summary(const struct view *view) {
    const struct tally *tally = &view->after->tally;
    char *command = process_command(view->target->tid);
    attron(A_BOLD);
    put(0, 0, COLS, "weft top (q quits)  process %d: %s", view->target->pid, command);
    attroff(A_BOLD);
    free(command);
    put(1, 0, COLS, "%lu threads: %lu running, %lu runnable, %lu in the kernel, %lu parked", tally->threads,
        tally->states[WEFT_G_RUNNING], tally->states[WEFT_G_RUNNABLE], tally->states[WEFT_G_IN_KERNEL],
        tally->states[WEFT_G_PARKED]);
    put(2, 0, COLS, "%lu kernel threads: %lu working, %lu blocked, %lu owned, %lu spare",
        tally->kernel_threads, tally->roles[WEFT_M_WORKING], tally->roles[WEFT_M_BLOCKED],
        tally->roles[WEFT_M_OWNED], tally->roles[WEFT_M_SPARE]);
    put(3, 0, COLS, "each second: %.0f switches, %.0f steals, %.0f preemptions, %.0f hand-offs",
        rate(view, WEFT_COUNT_SWITCHES), rate(view, WEFT_COUNT_STEALS), rate(view, WEFT_COUNT_PREEMPTIONS),
        rate(view, WEFT_COUNT_HANDOFFS));
}

static double p_load(const struct view *view, const struct p_copy *p) {
    for (size_t i = 0; i < view->before->p_count; i++) {
        if (view->before->ps[i].address == p->address)
            return load(view, p->p.busy_ns - view->before->ps[i].p.busy_ns);
    }
    return 0;
}

// The Ps take at most a third of the screen. Returns the next free line.
static int draw_ps(const struct view *view, int line) {
    int across = MAX(COLS / P_WIDTH, 1);
    int shown = MIN((int)view->after->p_count, across * MAX(LINES / 3, 1));
    for (int i = 0; i < shown; i++) {
        const struct p_copy *p = &view->after->ps[i];
        double busy = p_load(view, p);
        char bar[BAR_WIDTH + 1] = "";
        memset(bar, '|', (size_t)(busy * BAR_WIDTH));
        char *name = words_p(p->domain, p->p.id);
        put(line + i / across, i % across * P_WIDTH, P_WIDTH - 1, "%-5s [%-*s] %3.0f%% queue %u", name,
            BAR_WIDTH, bar, busy * 100, tally_queue_length(&p->p));
        free(name);
    }
    line += howmany(shown, across);
    if (shown < (int)view->after->p_count)
        put(line, 0, COLS, "and %zu more Ps", view->after->p_count - shown);
    return line + 1;
}

static char *describe_wait(const struct view *view, const struct weft_g *g) {
    char *text = words_reason(view->target, &view->after->root, g);
    char *awaited = words_awaited(g);
    char file[PATH_MAX] = "";
    char *link = text_format("/proc/%d/fd/%d", view->target->tid, words_descriptor(g));
    text_append(&text, " %s %s", awaited, readlink(link, file, sizeof file - 1) > 0 ? file : "");
    free(link);
    free(awaited);
    return text;
}

static void draw_threads(const struct view *view, int line) {
    enum { NAME_COLUMN = 10, FIGURES_COLUMN = NAME_COLUMN + NAME_WIDTH };
    attron(A_REVERSE);
    put(line++, 0, COLS, "%9s %-*s%5s %8s %-9s %7s %-*s", "ID", NAME_WIDTH, "NAME", "CPU%", "TIME", "STATE",
        "WAITED", COLS, "FOR");
    attroff(A_REVERSE);
    for (size_t i = view->first_row; i < view->after->g_count && line < LINES; i++, line++) {
        const struct weft_g *g = view->rows[i].g;
        int64_t nanoseconds = words_waited(view->after, g);
        char *time = words_duration(g->cpu_ns), *waited = words_duration(nanoseconds);
        char *wait = describe_wait(view, g);
        put(line, 0, COLS, "%9d", g->id);
        put(line, NAME_COLUMN, NAME_WIDTH, "%s", g->name);
        put(line, FIGURES_COLUMN, COLS, "%5.0f %8s %-9s %7s %s", load(view, view->rows[i].used) * 100, time,
            state_names[g->state], nanoseconds < 0 ? "" : waited, wait);
        free(wait);
        free(waited);
        free(time);
    }
}

static int compare_rows(const void *a, const void *b) {
    const struct row *left = a, *right = b;
    if (left->used != right->used)
        return COMPARE(right->used, left->used);
    if (left->g->cpu_ns != right->g->cpu_ns)
        return COMPARE(right->g->cpu_ns, left->g->cpu_ns);
    return COMPARE(left->g->id, right->g->id);
}

static void sample(struct view *view) {
    if (view->before)
        snapshot_free(view->before);
    view->before = view->after;
    view->after = snapshot_take(view->target, SNAPSHOT_WHOLE);
    view->rows = cli_allocated(reallocarray(view->rows, view->after->g_count + 1, sizeof *view->rows));
    for (size_t i = 0; i < view->after->g_count; i++) {
        const struct weft_g *g = &view->after->gs[i].g;
        const struct g_copy *earlier = snapshot_find_g(view->before, g->id);
        view->rows[i] = (struct row){g, g->cpu_ns - (earlier ? earlier->g.cpu_ns : 0)};
    }
    qsort(view->rows, view->after->g_count, sizeof *view->rows, compare_rows);
}

static void scroll_rows(struct view *view, int key) {
    long first = (long)view->first_row;
    first += (key == KEY_DOWN) - (key == KEY_UP) + ((key == KEY_NPAGE) - (key == KEY_PPAGE)) * (LINES / 2);
    view->first_row = key == KEY_HOME ? 0 : MAX(MIN(first, (long)view->after->g_count - 1), 0);
}

// Draws, and answers keys until the next sample is due. Returns false to quit.
static bool show(struct view *view, int64_t due) {
    for (int key = ERR;;) {
        scroll_rows(view, key);
        erase();
        draw_summary(view);
        draw_threads(view, draw_ps(view, SUMMARY_LINES + 1));
        int64_t left = due - target_now(view->target);
        timeout((int)MAX(left / 1000000 + 1, 0));
        key = getch();
        if (key == 'q' || key == 'Q' || !isatty(STDIN_FILENO)) // the terminal may have hung up
            return false;
        if (key == ERR && target_now(view->target) >= due)
            return true;
    }
}

static void restore_terminal(__attribute__((unused)) void *context) {
    endwin();
}

int top_main(int argc, char **argv) {
    struct request request = {.every = 1};
    cli_parse(&argp, argc, argv, &request);
    struct view view = {.target = target_open_process(request.pid)};
    snapshot_require_active(view.target);
    view.after = snapshot_take(view.target, SNAPSHOT_WHOLE);
    if (!isatty(STDIN_FILENO) || !text_is_terminal(stdout))
        cli_fail(EXIT_FAILURE, "top needs a terminal; `weft stat %d --every 1` does not", request.pid);
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (!screen)
        cli_fail(EXIT_FAILURE, "this kind of terminal is unknown; set TERM, for example to xterm");
    view.target->on_failure = restore_terminal;
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    curs_set(0);
    napms(FIRST_INTERVAL_MS);
    do
        sample(&view);
    while (show(&view, view.after->now + (int64_t)(request.every * 1e9)));
    endwin();
    delscreen(screen);
    free(view.rows);
    snapshot_free(view.before);
    snapshot_free(view.after);
    target_close(view.target);
    return EXIT_SUCCESS;
}
