// `weft ab` running commands. RUN also checks that no process is left behind.
#include "test/command/shell.h"

#include <sys/prctl.h>

#define AB "weft ab --port $PORT --connections 4 --duration 0.05 --rounds 1 --json result.json "

TEST(both_sides_are_measured_at_each_level_and_saved) {
    RUN(0, AB "--connections 30,5 --rounds 2 --extract 'threads=([0-9]+) threads' -- $ECHO $PORT >live");
    json_t *result = parse_file("result.json");
    EXPECT_EQ(json_array_size(at(result, "rounds")), 4);
    EXPECT_EQ(number_at(result, "rounds.0.native.kernel_threads"), 32);
    EXPECT_EQ(number_at(result, "rounds.0.weft.threads"), 32);
    EXPECT_EQ(number_at(result, "rounds.1.weft.held"), 5);
    EXPECT(number_at(result, "rounds.0.native.context_switches_per_request") > 0);
    RUN(0, "weft ab --from result.json | cmp - live");
}

TEST(sides_take_turns_and_only_one_is_preloaded) {
    RUN(0,
        "LD_PRELOAD=$LIBRARY weft ab --rounds 3 -- sh -c 'printf ${LD_PRELOAD:+weft}$WEFT_REQUIRE- >>order'");
    EXPECT_TEXT(slurp("order"), "-weft1-weft1---weft1-");
    EXPECT_IN(out, "same output and status");
    EXPECT_IN(out, "never seen to start a thread");
}

TEST(a_control_never_preloads) {
    RUN(0, "weft ab --control --rounds 1 -- sh -c 'printf x$LD_PRELOAD >>order'");
    EXPECT_TEXT(slurp("order"), "xx");
    EXPECT_IN(out, "native again");
}

TEST(batch_output_and_status_are_compared) {
    RUN(1, "weft ab --rounds 2 -- sh -c 'echo $WEFT_REQUIRE'");
    EXPECT_IN(out, "Weft, in 2 of 2 rounds: its output differs");
    RUN(1, "weft ab --rounds 1 -- sh -c 'exit ${WEFT_REQUIRE:-0}'");
    EXPECT_IN(out, "exited with status 1, unlike");
    RUN(0, "weft ab --rounds 2 -- sh -c 'echo $$'");
    EXPECT_IN(out, "varies between native runs");
}

TEST(each_batch_run_reads_the_same_input_file) {
    RUN(0, "printf x >in; weft ab --rounds 2 -- sh -c 'cat >>seen' <in");
    EXPECT_TEXT(slurp("seen"), "xxxx");
}

TEST(a_users_client_gives_its_figures) {
    RUN(0, "weft ab --port $PORT --rounds 1 --connections 7 --json result.json --load "
           "'printf \"     99%%%%  1.50ms\\n  ${CONNECTIONS}00 requests in 1s\\n\"' -- $ECHO $PORT");
    json_t *result = parse_file("result.json");
    EXPECT_EQ(number_at(result, "rounds.0.weft.requests"), 700);
    EXPECT_EQ(number_at(result, "rounds.0.weft.p99_us"), 1500);
}

#define OWN_LOAD "weft ab --port $PORT --rounds 1 --json result.json --load 'cat report' "

static const struct {
    const char *report;
    long errors;
} client_reports[] = {
    {"  9 requests in 1.00s\nTransfer/sec: 1.00KB", 0},
    {"  Socket errors: connect 1, read 2, write 0, timeout 4\n  Non-2xx or 3xx responses: 30", 37},
    {"Complete requests: 90\nFailed requests: 0\nNon-2xx responses: 90", 90},
    {"    ignored errors:  5 (0.50 per sec.)", 5},
};

TEST(every_error_that_a_known_client_reports_is_counted, .rows = COUNT(client_reports)) {
    RUN(0, "echo '%s' >report; " OWN_LOAD "-- $ECHO $PORT", client_reports[row].report);
    EXPECT_EQ(number_at(parse_file("result.json"), "rounds.0.weft.errors"), client_reports[row].errors);
}

TEST(the_servers_output_is_not_taken_for_the_clients) {
    RUN(0, "echo '9 requests in 1s' >report; " OWN_LOAD
           "-- sh -c 'echo at most 50 requests in flight; exec $ECHO $PORT'");
    EXPECT_EQ(number_at(parse_file("result.json"), "rounds.0.weft.requests"), 9);
}

static const struct {
    const char *output;
    long microseconds;
} times[] = {
    {"2us", 2},      {"2 ms,", 2000},  {"2msec", 2000}, {"2s", 2000000}, {"2 seconds", 2000000},
    {"2,000", 2000}, {"2 samples", 2},
};

TEST(only_a_whole_word_is_a_unit_of_time, .rows = COUNT(times)) {
    RUN(0, "weft ab --rounds 1 --json result.json --extract 'p99_us=([0-9,]+)' -- echo '%s'",
        times[row].output);
    EXPECT_EQ(number_at(parse_file("result.json"), "rounds.0.weft.p99_us"), times[row].microseconds);
}

TEST(every_group_of_a_pattern_is_added) {
    RUN(0, "weft ab --rounds 1 --json result.json --extract 'cpu_seconds=(.)user (.)system' "
           "--extract 'requests=(1)(1)(1)(1)(1)(1)(1)(1)(1)(1)(1)' -- echo 2user 3system 11111111111");
    json_t *result = parse_file("result.json");
    EXPECT_EQ(number_at(result, "rounds.0.weft.cpu_seconds"), 5);
    EXPECT_EQ(number_at(result, "rounds.0.weft.requests"), 11);
}

TEST(a_daemon_is_measured_and_stopped) {
    RUN(0, AB "-- $FAULTY $PORT daemon");
    EXPECT_EQ(number_at(parse_file("result.json"), "rounds.0.native.kernel_threads"), 5);
}

TEST(the_whole_process_tree_is_counted) {
    RUN(0, AB "-- sh -c 'sleep 100 & $ECHO $PORT; wait'");
    EXPECT_EQ(number_at(parse_file("result.json"), "rounds.0.native.kernel_threads"), 8);
}

static const struct {
    const char *command;
    int status;
    const char *message;
} failures[] = {
    {AB "--timeout 0.2 -- sleep 100", 1, "did not listen on 127.0.0.1:"},
    {AB "-- sh -c 'echo bad config; exit 3'", 1,
     "exited with status 3 before it listened\nweft:   | bad config"},
    {AB "--protocol http -- $ECHO $PORT", 1, "--protocol is wrong"},
    {AB "-- $FAULTY $PORT dies", 1, "the server was killed by SIGKILL under load"},
    {AB "--timeout 2 -- $FAULTY $PORT hangs", 1, "the server stopped answering"},
    {AB "--timeout 2 -- $FAULTY $PORT stubborn", 1, "after SIGTERM, and was killed"},
    {AB "-- $FAULTY $PORT corrupts", 1, "wrong replies"},
    {AB "-- no-such-server", 127, "command not found"},
    {AB "-- $STATIC", 125, "no comparison"},
    {AB "-- env -u LD_PRELOAD $ECHO $PORT", 125, "no process with threads loaded libweft.so"},
    {AB "--html missing/page.html -- $ECHO $PORT", 1, "cannot write missing/page.html"},
    {"WEFT=off " AB "-- $ECHO $PORT", 125, "WEFT is off"},
    {"weft ab --port $PORT --load 'exit 4' -- $ECHO $PORT", 1, "the client exited with status 4"},
    {"weft ab --timeout 0.2 -- sleep 100", 1, "did not end within 0.2 s"},
};

TEST(failures_are_explained, .rows = COUNT(failures)) {
    RUN(failures[row].status, "%s 2>&1", failures[row].command);
    EXPECT_IN(out, failures[row].message);
}

TEST(a_port_in_use_is_left_alone) {
    OK(listen(shell_port_socket(), 1));
    RUN(1, AB "-- $ECHO $PORT");
    EXPECT_IN(errors, "already in use");
    set_nonblocking(shell_port_socket(), true);
    EXPECT_ERROR(accept(shell_port_socket(), NULL, NULL), EAGAIN);
}

TEST(there_is_no_comparison_if_weft_stands_down) {
    deny_call_if(SYS_prctl, 0, ~0U, PR_SET_SYSCALL_USER_DISPATCH, EINVAL);
    RUN(125, "echo earlier >result.json; " AB "-- $ECHO $PORT");
    EXPECT_IN(errors, "no comparison: Weft stood down: ");
    EXPECT_TEXT(out, "");
    EXPECT_TEXT(slurp("result.json"), "earlier\n");
}

TEST(a_file_limit_that_is_too_low_is_named) {
    RUN(0, "ulimit -n 64; " AB "--connections 100 --timeout 2 --control -- $ECHO $PORT");
    EXPECT_IN(errors, "`ulimit -Hn`");
    EXPECT_IN(out, "connections by the limit on open files, ulimit -n (64)");
}

TEST(native_stopping_early_is_a_result) {
    RUN(0, AB "--connections 200 -- sh -c '[ $LD_PRELOAD ] || { ulimit -s 8192; ulimit -v 600000; }; exec "
              "$ECHO $PORT'");
    EXPECT_IN(out, "native, in 1 of 1 rounds: stopped at ");
    EXPECT_IN(out, "ulimit -v (600000)");
    EXPECT_EQ(number_at(parse_file("result.json"), "rounds.0.weft.held"), 200);
}

TEST(rounds_before_a_failure_are_kept) {
    RUN(1, AB "--rounds 5 -- sh -c 'echo >>runs; [ $(wc -l <runs) -le 3 ] && exec $ECHO $PORT'");
    json_t *result = parse_file("result.json");
    EXPECT_EQ(json_array_size(at(result, "rounds")), 1);
    EXPECT_IN(string_at(result, "stopped"), "before it listened");
}

static pid_t start_and_await_a_round(void) {
    pid_t pid = shell_start(AB "--rounds 100 --duration 0.2 -- $FAULTY $PORT daemon");
    AWAIT(access("result.json", F_OK) == 0);
    nap(100);
    return pid;
}

TEST(ctrl_c_reports_the_finished_rounds) {
    pid_t pid = start_and_await_a_round();
    kill(pid, SIGINT);
    EXPECT_EQ(shell_finish(pid), 128 + SIGINT);
    EXPECT_IN(out, "Verdict:");
    EXPECT_TEXT(string_at(parse_file("result.json"), "stopped"), "interrupted");
}

TEST(even_sigkill_leaves_no_process_and_a_sound_file) {
    pid_t pid = start_and_await_a_round();
    kill(pid, SIGKILL);
    EXPECT_EQ(shell_finish(pid), -SIGKILL);
    AWAIT(waitpid(-1, NULL, WNOHANG) == -1);
    RUN(0, "weft ab --from result.json");
}

TEST(progress_and_colour_appear_only_on_a_terminal) {
    const char *in_terminal = "TERM=xterm script -qec 'weft ab --rounds 1 sleep 0.3' /dev/null";
    RUN(0, "NO_COLOR= %s", in_terminal);
    EXPECT_IN(out, "round 1 of 1, native");
    EXPECT_IN(out, "\033[1m");
    RUN(0, "NO_COLOR=1 %s", in_terminal);
    EXPECT_NOT_IN(out, "\033[1m");
    RUN(0, "weft ab --rounds 1 sleep 0.05 2>&1");
    EXPECT_NOT_IN(out, "\033");
}
