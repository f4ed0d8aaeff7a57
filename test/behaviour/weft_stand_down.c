// Where Weft cannot run, the program runs natively and one line says why. Lookalikes must not stop it.
#include "test/behaviour/launch.h"

#include <sys/personality.h>
#include <sys/prctl.h>

enum { SET_MDWE = 65, GET_MDWE = 66, REFUSE_EXEC_GAIN = 1, GUARD_INSTALL = 102 }; // newer than our headers
enum { CANNOT_RUN = 125 }; // the exit status under WEFT_REQUIRE

static void expect_stands_down(struct launch how) {
    expect_outcome(launch(how), "native", "weft: standing down, threads stay native: [^\n]+\n");
    how.settings[how.settings[0] ? 1 : 0] = "WEFT_REQUIRE=1";
    struct outcome outcome = launch(how);
    expect_match(outcome.err, "weft: cannot run and WEFT_REQUIRE is set: [^\n]+\n");
    expect_match(outcome.out, "");
    EXPECT_EQ(outcome.status, CANNOT_RUN);
}

#define STANDS_DOWN(...) expect_stands_down((struct launch){__VA_ARGS__})
#define RUNS(...)                                                                                            \
    expect_outcome(launch((struct launch){.settings = {"WEFT_REQUIRE=1"}, __VA_ARGS__}), "multiplexed", "")

static void lack_dispatch(void) {
    deny_call_if(SYS_prctl, 0, ~0U, PR_SET_SYSCALL_USER_DISPATCH, EINVAL);
}

TEST(weft_stands_down_for_a_kernel_without_dispatch) {
    STANDS_DOWN(.prepare = lack_dispatch);
}

// systemd's MemoryDenyWriteExecute, as it is before Linux 6.3.
static void filter_write_execute(void) {
    deny_call_if(SYS_mprotect, 2, PROT_EXEC, PROT_EXEC, EPERM);
    deny_call_if(SYS_pkey_mprotect, 2, PROT_EXEC, PROT_EXEC, EPERM);
    deny_call_if(SYS_mmap, 2, PROT_WRITE | PROT_EXEC, PROT_WRITE | PROT_EXEC, EPERM);
}

TEST(weft_stands_down_for_a_filter_that_refuses_mprotect) {
    STANDS_DOWN(.prepare = filter_write_execute);
}

static bool has_mdwe(void) {
    return prctl(GET_MDWE, 0L, 0L, 0L, 0L) >= 0;
}

static void set_mdwe(void) {
    OK(prctl(SET_MDWE, (long)REFUSE_EXEC_GAIN, 0L, 0L, 0L));
}

TEST(weft_stands_down_for_a_kernel_that_refuses_mprotect, .needs = has_mdwe) {
    STANDS_DOWN(.prepare = set_mdwe);
}

static bool has_shadow_stacks(void) {
    return strstr(slurp("/proc/cpuinfo"), " user_shstk");
}

TEST(weft_stands_down_for_a_shadow_stack, .needs = has_shadow_stacks) {
    STANDS_DOWN(.command = {SUBJECT, "shadow-stack"});
}

TEST(weft_stands_down_for_a_thread_that_already_exists) {
    STANDS_DOWN(.command = {SUBJECT, "thread"});
}

TEST(weft_stands_down_for_a_program_that_owns_gs) {
    STANDS_DOWN(.command = {SUBJECT, "gs"});
}

TEST(weft_stands_down_for_a_program_that_owns_dispatch) {
    STANDS_DOWN(.command = {SUBJECT, "dispatch"});
}

TEST(weft_stands_down_for_a_program_with_its_own_filter) {
    STANDS_DOWN(.command = {SUBJECT, "filter"});
}

static void be_in_docker(void) {
    deny_call(SYS_clone3, ENOSYS);
}

TEST(weft_stands_down_for_a_program_with_its_own_filter_inside_a_container) {
    STANDS_DOWN(.command = {SUBJECT, "filter"}, .prepare = be_in_docker);
}

static bool has_go(void) {
    return access(SUBJECT "_go", X_OK) == 0;
}

TEST(weft_stands_down_for_a_go_program, .needs = has_go) {
    STANDS_DOWN(.command = {SUBJECT "_go"});
}

// The sanitizers' fixed layouts can clash with a randomised one. A container may refuse this.
static void fix_addresses(void) {
    personality(ADDR_NO_RANDOMIZE);
}

// AddressSanitizer refuses to start behind any preloaded library unless it is told not to check.
TEST(weft_stands_down_for_address_sanitizer) {
    STANDS_DOWN(.command = {SUBJECT "_address"}, .prepare = fix_addresses,
                .settings = {"ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0"});
}

TEST(weft_stands_down_for_thread_sanitizer) {
    STANDS_DOWN(.command = {SUBJECT "_thread"}, .prepare = fix_addresses);
}

static bool has_valgrind(void) {
    return access("/usr/bin/valgrind", X_OK) == 0;
}

TEST(weft_stands_down_for_valgrind, .needs = has_valgrind, .seconds = 120) {
    STANDS_DOWN(.command = {"valgrind", SUBJECT}, .settings = {"VALGRIND_OPTS=-q --tool=none"});
}

TEST(a_program_with_no_threads_has_nothing_to_stand_down_from) {
    struct launch how = {{SUBJECT, "no-threads"}, {"WEFT_REQUIRE=1"}, lack_dispatch};
    expect_outcome(launch(how), "none", "");
}

TEST(dockers_filter_is_no_cause) {
    RUNS(.prepare = be_in_docker);
}

// The loader runs the last preloaded library's constructor first.
static void preload_early_thread(void) {
    char *both = NULL;
    MUST(asprintf(&both, "%s:" EARLY_THREAD, getenv("LD_PRELOAD")));
    OK(setenv("LD_PRELOAD", both, true));
}

TEST(a_thread_from_an_earlier_constructor_is_no_cause) {
    RUNS(.prepare = preload_early_thread);
}

// As before Linux 6.13.
static void lack_guard_regions(void) {
    deny_call_if(SYS_madvise, 2, ~1U, GUARD_INSTALL, EINVAL);
    deny_call(SYS_process_madvise, EINVAL);
}

TEST(a_kernel_without_guard_regions_is_no_cause) {
    RUNS(.prepare = lack_guard_regions);
}

static bool mappings_are_few(void) {
    return mapping_limit() < 100000;
}

TEST(without_guard_regions_threads_stop_at_the_mapping_limit_which_is_named, .needs = mappings_are_few,
     .seconds = 300) {
    struct outcome outcome = launch((struct launch){{SUBJECT, "exhaust"}, {NULL}, lack_guard_regions});
    expect_outcome(outcome, "[0-9]+", "weft: [^\n]*vm\\.max_map_count[^\n]*\n");
    EXPECT_GE(field(outcome.out, ""), mapping_limit() / 2 * 9 / 10);
}
