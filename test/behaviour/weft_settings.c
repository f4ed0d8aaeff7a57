// Each setting, good and bad, as seen from outside the process.
#include "test/behaviour/launch.h"

#define RUN(...) launch((struct launch){__VA_ARGS__})
#define TRACE "WEFT_DEBUG=schedtrace=10"

TEST(preloading_alone_multiplexes_and_says_nothing) {
    expect_outcome(RUN(0), "multiplexed", "");
    expect_outcome(RUN(.settings = {"WEFT=on", "WEFT_REQUIRE=1"}), "multiplexed", "");
}

TEST(weft_off_leaves_threads_native) {
    expect_outcome(RUN(.settings = {"WEFT=off"}), "native", "");
}

TEST(weft_only_selects_by_executable_name) {
    expect_outcome(RUN(.settings = {"WEFT_ONLY=other,subject"}), "multiplexed", "");
    expect_outcome(RUN(.settings = {"WEFT_ONLY=subj,subjects", "WEFT_REQUIRE=1"}), "native", "");
}

TEST(weft_only_reaches_a_program_started_by_one_that_it_leaves_out) {
    expect_outcome(RUN(.command = {"env", SUBJECT}, .settings = {"WEFT_ONLY=subject"}), "multiplexed", "");
}

static const char *const tolerated[] = {
    "GOMAXPROCS=", "GOMAXPROCS= 4\r",      "WEFT=ON",           "WEFT_REQUIRE=true",
    "WEFT_ONLY=",  "WEFT_ONLY=a, subject", "WEFT_MAXTHREADS=1", "WEFT_DEBUG=chaos=7, schedtrace=0",
};

static const char *tolerated_name(int row) {
    return tolerated[row];
}

TEST(settings_work_as_people_type_them, .rows = COUNT(tolerated), .row_name = tolerated_name) {
    expect_outcome(RUN(.settings = {tolerated[row]}), "multiplexed", "");
}

static const char *const bad[] = {
    "GOMAXPROCS=0",
    "GOMAXPROCS=-1",
    "GOMAXPROCS=two",
    "GOMAXPROCS=2x",
    "GOMAXPROCS=1025",
    "GOMAXPROCS=99999999999999999999",
    "WEFT=maybe",
    "WEFT_REQUIRE=2",
    "WEFT_ONLY=,",
    "WEFT_MAXTHREADS=0",
    "WEFT_DEBUG=verbose=1",
    "WEFT_DEBUG=schedtrace=10,scheddetail=2",
    "WEFT_DEBUG=schedtrace",
};

static const char *bad_name(int row) {
    return bad[row];
}

TEST(a_bad_setting_gets_one_line_and_its_default, .rows = COUNT(bad), .row_name = bad_name) {
    char line[100];
    snprintf(line, sizeof line, "weft: ignoring %.*s: it must be [^\n]+\n", (int)strcspn(bad[row], "="),
             bad[row]);
    expect_outcome(RUN(.settings = {bad[row]}), "multiplexed", line);
}

TEST(a_program_with_no_threads_hears_nothing) {
    expect_outcome(RUN(.command = {SUBJECT, "no-threads"}, .settings = {"GOMAXPROCS=0", TRACE}), "none", "");
}

static long kernel_threads_in_flock(const char *setting) {
    struct outcome outcome = RUN(.command = {SUBJECT, "flock"}, .settings = {setting});
    expect_outcome(outcome, "[0-9]+", "");
    return field(outcome.out, "");
}

// The cap counts Ms; the monitor and the signal router are not among them.
TEST(weft_maxthreads_caps_kernel_threads_and_calls_wait_their_turn) {
    enum { HELPERS = 2, SUBJECTS_THREADS = 40 };
    EXPECT_LE(kernel_threads_in_flock("WEFT_MAXTHREADS=6"), 6 + HELPERS);
    AWAIT(kernel_threads_in_flock(NULL) > SUBJECTS_THREADS);
}

#define NUMBER "[0-9]+"

TEST(schedtrace_prints_gos_line_again_and_again) {
    struct outcome outcome = RUN(.command = {SUBJECT, "linger"}, .settings = {"GOMAXPROCS=3", TRACE});
    expect_outcome(outcome, "multiplexed",
                   "(SCHED " NUMBER "ms: gomaxprocs=3 idleprocs=[0-3] threads=" NUMBER
                   " spinningthreads=" NUMBER "( needspinning=" NUMBER ")? idlethreads=" NUMBER
                   " runqueue=" NUMBER " \\[ ?" NUMBER " " NUMBER " " NUMBER
                   " ?]( schedticks=\\[[ 0-9]+])?\n){2,}");
}

TEST(scheddetail_adds_a_line_for_each_p_m_and_g) {
    struct outcome outcome =
        RUN(.command = {SUBJECT, "linger"}, .settings = {"WEFT_DEBUG=schedtrace=50,scheddetail=1"});
    expect_outcome(outcome, "multiplexed", ".+");
    expect_line(outcome.err, "^SCHED " NUMBER "ms: gomaxprocs=2 ");
    expect_line(outcome.err, "^  P0: status=");
    expect_line(outcome.err, "^  P1: status=");
    expect_line(outcome.err, "^  M" NUMBER ": p=");
    expect_line(outcome.err, "^  G" NUMBER ": status=");
}

static void use_one_processor(void) {
    pin_to_processor(sched_getcpu());
}

TEST(gomaxprocs_follows_the_affinity_mask_by_default) {
    struct outcome outcome =
        RUN(.command = {SUBJECT, "linger"}, .settings = {"GOMAXPROCS=", TRACE}, .prepare = use_one_processor);
    expect_outcome(outcome, "multiplexed", ".* gomaxprocs=1 .*");
}
