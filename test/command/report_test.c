// Saved results, verdicts, and the page in a browser.
#include "test/command/shell.h"

#include <sys/prctl.h>

#define HOSTILE "</title></code><script>document.write(6*7+`pwned`)</script><img src=x>\"&\033[2J\377"

static json_t *saved(void) {
    shell_prepare();
    return parse_file(getenv("SAVED"));
}

TEST(format_version_1_still_opens_and_loses_nothing) {
    RUN(0, "weft ab --from $SAVED --json again.json --svg plot.svg --plot kernel_threads");
    EXPECT_IN(out, "1,000 connections, 3 rounds");
    EXPECT_IN(out, "1,002");
    EXPECT(json_equal(at(saved(), "rounds"), at(parse_file("again.json"), "rounds")));
    RUN(0, "python3 -c 'import xml.dom.minidom as x; x.parse(\"plot.svg\")' && grep -c '<polyline' plot.svg");
    EXPECT_TEXT(out, "2\n");
}

TEST(an_editors_marks_and_unknown_keys_change_nothing) {
    RUN(0, "weft ab --from $SAVED >clean; { printf '\\357\\273\\277'; sed 's/$/\\r/; 1s/{/{\"new\": 1,/' "
           "$SAVED; } >edited;"
           "weft ab --from edited | cmp - clean");
}

static const struct {
    const char *make, *message;
} damage[] = {
    {"head -c 2000 $SAVED", "is damaged"},
    {"true", "is damaged"},
    {"echo '[1]'", "is not a result"},
    {"sed 's/\"version\": 1/\"version\": 2/' $SAVED", "needs a newer weft"},
    {"sed 's/\"rounds\"/\"laps\"/' $SAVED", "rounds"},
    {"sed 's/\"errors\": 0/\"errors\": \"none\"/' $SAVED", "rounds[0]: errors"},
    {"sed 's/\"errors\": 0/\"errors\": -1/' $SAVED", "rounds[0]: errors"},
};

TEST(a_damaged_file_is_refused, .rows = COUNT(damage)) {
    RUN(1, "%s >bad.json; weft ab --from bad.json", damage[row].make);
    EXPECT_IN(errors, "bad.json");
    EXPECT_IN(errors, damage[row].message);
    EXPECT_TEXT(out, "");
}

static const struct {
    struct side {
        double connections, throughput, client_busy;
    } native, weft;
    const char *verdict;
} cases[] = {
    {{100, 1000, 0.5}, {100, 1010, 0.5}, "no clear difference."},
    {{100, 1000, 0.5}, {100, 2000, 0.5}, "Weft is better on requests per second (2×)."},
    {{100, 1000, 0.5}, {100, 500, 0.5}, "Weft is worse on requests per second (0.5×)."},
    {{100, 1000, 1},
     {100, 2000, 1},
     "no clear difference; the client was the bottleneck for requests per second."},
    {{100, 1000, 0.5}, {100, 2000, 1}, "Weft is better on requests per second (2×)."},
    {{25, 1000, 0.5}, {100, 500, 0.5}, "Weft is better on connections reached (4×)."},
};

static json_t *run_of(struct side side, int round) {
    return json_pack("{sf sf sf}", "connections", side.connections, "requests_per_second",
                     side.throughput * (1 + round / 50.0), "client_busy", side.client_busy);
}

TEST(verdicts_follow_the_figures, .rows = COUNT(cases)) {
    json_t *result = saved();
    json_t *rounds = at(result, "rounds");
    json_array_clear(rounds);
    json_object_set_new(result, "control", json_false());
    for (int i = 0; i < 5; i++)
        json_array_append_new(rounds,
                              json_pack("{si so so}", "connections", 100, "native",
                                        run_of(cases[row].native, i), "weft", run_of(cases[row].weft, i)));
    OK(json_dump_file(result, "made.json", 0));
    RUN(0, "weft ab --from made.json | sed -n 's/^Verdict: //p' | tr -d '\\n'");
    EXPECT_TEXT(out, cases[row].verdict);
}

TEST(a_full_disk_is_reported_and_the_table_still_printed) {
    RUN(1, "weft ab --from $SAVED --html /dev/full");
    EXPECT_IN(errors, strerror(ENOSPC));
    EXPECT_IN(out, "Verdict:");
}

TEST(a_private_report_stays_private) {
    RUN(0, "umask 022; touch page.html; chmod 600 page.html; weft ab --from $SAVED --html page.html >table; "
           "grep -q Verdict page.html && stat -c %%a page.html");
    EXPECT_TEXT(out, "600\n");
}

TEST(a_file_that_cannot_be_replaced_is_refused_before_the_rounds) {
    // Root may write anywhere unless it gives that up.
    RUN(1,
        "mkdir locked; touch locked/result.json; chmod 555 locked; "
        "%s weft ab --rounds 1 --json locked/result.json -- touch ran; status=$?; chmod 755 locked; exit "
        "$status",
        is_root() ? "setpriv --bounding-set -dac_override" : "");
    EXPECT_IN(errors, "cannot write locked/result.json: the directory locked: ");
    EXPECT_ERROR(access("ran", F_OK), ENOENT);
}

TEST(command_text_stays_text_in_json_and_on_a_terminal) {
    RUN(0, "weft ab --rounds 1 --json result.json -- true '%s'", HOSTILE);
    EXPECT_IN(out, "\"&\\x1b[2J\\xff");
    EXPECT_IN(string_at(parse_file("result.json"), "command"), "<img src=x>\"&\\x1b[2J\\xff");
    RUN(0, "sed 's/\"machine\": \"/&\\\\u001b/' result.json >edited; weft ab --from edited");
    EXPECT_IN(out, "Machine: \\x1bLinux");
}

// Leaves the page, as the browser built it, in `out`.
static void browse(void) {
    OK(prctl(PR_SET_CHILD_SUBREAPER, 0)); // the browser's helpers outlive it briefly
    RUN(0,
        "HOME=$PWD chromium --headless %s --disable-gpu --disable-quic --no-first-run --disable-sync "
        "--disable-background-networking --disable-component-update --user-data-dir=profile --dump-dom "
        "file://$PWD/page.html",
        is_root() ? "--no-sandbox" : "");
}

TEST(a_browser_shows_the_plots_and_hostile_text_as_text, .seconds = 200) {
    json_t *result = saved();
    json_t *hostile = json_stringn(HOSTILE, strlen(HOSTILE) - 1);
    const char *keys[] = {"command", "load", "machine", "date", "note", "stopped"};
    for (size_t i = 0; i < COUNT(keys); i++)
        OK(json_object_set(result, keys[i], hostile));
    OK(json_object_set(at(result, "rounds.0.weft"), "problem", hostile));
    OK(json_dump_file(result, "made.json", 0));
    RUN(0, "weft ab --from made.json --html page.html");
    browse();
    EXPECT_IN(out, "<code>&lt;/title&gt;&lt;/code&gt;&lt;script&gt;");
    EXPECT_IN(out, "</polyline>");
    EXPECT_IN(out, "<h2>1,000 connections, 3 rounds</h2>");
    const char *absent[] = {"<script", "<img", "<link", "42pwned", "nan"};
    for (size_t i = 0; i < COUNT(absent); i++)
        EXPECT_NOT_IN(out, absent[i]);
}
