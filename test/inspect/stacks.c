// `weft stacks`, live and on cores, and the gdb script.
#include "test/inspect/control.h"

#include <sys/ptrace.h>

static json_t *group_named(json_t *report, const char *name) {
    size_t i = 0;
    json_t *group = NULL;
    json_array_foreach(json_object_get(report, "groups"), i, group) {
        if (strcmp(text_at(json_array_get(json_object_get(group, "threads"), 0), "name"), name) == 0)
            return group;
    }
    FAIL("no group starts with a thread called %s", name);
}

// Such as " inner outer ".
static const char *calls_of(json_t *report, const char *name) {
    static char calls[4096];
    size_t i = 0, length = 0;
    json_t *frame = NULL;
    json_array_foreach(json_object_get(group_named(report, name), "frames"), i, frame) {
        length += snprintf(calls + length, sizeof calls - length, " %s ", text_at(frame, "function")) - 1;
        EXPECT(length < sizeof calls - 1);
    }
    return calls;
}

static void expect_usual_stacks(json_t *report) {
    json_t *readers = group_named(report, "reader");
    EXPECT(readers == json_array_get(json_object_get(report, "groups"), 0));
    EXPECT_EQ(figure(readers, "count"), READERS);
    EXPECT_TEXT(text_at(readers, "reason"), "read");
    EXPECT(json_is_true(json_object_get(readers, "complete")));
    EXPECT_IN(calls_of(report, "reader"), " inlined_read wait_for_byte reader ");
    EXPECT_IN(calls_of(report, ODD_NAME), " sleeper ");
    EXPECT_IN(calls_of(report, "waiter"), " waiter ");
    EXPECT_IN(calls_of(report, "locker"), " locker ");
    EXPECT_TEXT(text_at(group_named(report, "locker"), "reason"), "flock");
    EXPECT_EQ(occurrences(calls_of(report, "diver"), " descend "), DIVER_DEPTH);
    EXPECT_IN(calls_of(report, "diver"), " descend diver ");
    EXPECT_IN(calls_of(report, "signalled"), " wait_for_byte wait_in_handler ");
    EXPECT_IN(calls_of(report, "signalled"), " signalled ");
}

static json_t *stacks_of(const struct subject *subject) {
    return parse(RUN(0, "weft stacks %d --json", subject->pid));
}

static struct subject start_spinner(void) {
    struct subject subject = start_subject("spinner");
    AWAIT(strstr(calls_of(stacks_of(&subject), "spinner"), " spin_forever spinner "));
    return subject;
}

TEST(every_thread_has_its_backtrace) {
    struct subject subject = start_spinner();
    json_t *report = stacks_of(&subject);
    expect_usual_stacks(report);
    EXPECT_IN(calls_of(report, "spinner"), " spin_forever spinner ");
    EXPECT_IN(calls_of(report, "subject"), " obey main ");
    EXPECT_EQ(figure(report, "threads"), THREADS + 1);
    EXPECT(json_real_value(json_object_get(report, "pause_seconds")) > 0);
    expect_running(&subject);
}

TEST(text_groups_threads_and_gives_lines_and_the_pause) {
    struct subject subject = start_subject("");
    RUN(0, "weft stacks %d", subject.pid);
    EXPECT(strncmp(out, "20 threads parked in read for ", strlen("20 threads parked in read for ")) == 0);
    EXPECT_IN(out, "\"" ODD_NAME "\"");
    EXPECT(!strchr(out, '\033'));
    EXPECT_IN(errors, "was paused for ");
    long line = field(strstr(out, "    wait_for_byte  "), "subject.c:");
    EXPECT_IN(RUN(0, "sed -n %ldp \"$SOURCE/test/inspect/subject.c\"", line), "inlined_read();");

    const char *all = RUN(0, "weft stacks %d --all", subject.pid);
    EXPECT_EQ(occurrences(all, "1 thread "), THREADS);
    EXPECT_EQ(occurrences(all, "read on fd 100 "), READERS + 2);
}

TEST(folded_stacks_add_up) {
    struct subject subject = start_subject("");
    EXPECT_IN(RUN(0, "weft stacks %d --folded | grep ';reader;wait_for_byte;inlined_read;'", subject.pid),
              " 20\n");
    EXPECT_IN(RUN(0, "weft stacks %d --folded | awk '{sum += $NF} END {print sum}'", subject.pid), "28\n");
}

TEST(waits_are_timed) {
    struct subject subject = start_subject("");
    nap(300);
    json_t *reader =
        json_array_get(json_object_get(group_named(stacks_of(&subject), "reader"), "threads"), 0);
    double waited = json_real_value(json_object_get(reader, "waited_seconds"));
    EXPECT(waited >= 0.25 && waited < 60);
}

TEST(a_thread_that_keeps_entering_the_runtime_is_unwound) {
    struct subject subject = start_subject("caller");
    AWAIT(strstr(calls_of(stacks_of(&subject), "caller"), " caller "));
    for (int i = 0; i < 10; i++)
        EXPECT_IN(calls_of(stacks_of(&subject), "caller"), " caller ");
}

TEST(main_may_have_exited) {
    struct subject subject = start_subject("leaderless");
    AWAIT(figure(stat_of(&subject), "threads") == THREADS);
    expect_usual_stacks(stacks_of(&subject));
}

TEST(files_may_have_been_replaced) {
    struct subject subject =
        launch("cp \"$LIBRARY\" \"$SUBJECT\" .; WEFT_REQUIRE=1 LD_PRELOAD=./libweft.so exec ./subject 20");
    RUN(0, "rm libweft.so subject; cp /bin/sh libweft.so; cp /bin/sh subject");
    await_blocked(&subject);
    expect_usual_stacks(stacks_of(&subject));
}

TEST(the_process_may_be_in_a_container, .needs = has_namespaces) {
    struct subject subject = launch("mkdir box; exec unshare --pid --mount-proc --kill-child sh -c '"
                                    "mount -t tmpfs box box; cp \"$LIBRARY\" \"$SUBJECT\" box; "
                                    "WEFT_REQUIRE=1 LD_PRELOAD=box/libweft.so exec box/subject 20 spinner'");
    subject.pid = (pid_t)strtol(RUN(0, "pgrep -P %d", subject.pid), NULL, 10);
    await_blocked(&subject);
    expect_usual_stacks(stacks_of(&subject));
    AWAIT(strstr(calls_of(stacks_of(&subject), "spinner"), " spin_forever spinner "));
}

TEST(a_stopped_process_stays_stopped) {
    struct subject subject = start_subject("");
    freeze(&subject);
    expect_usual_stacks(stacks_of(&subject));
    AWAIT(strstr(slurp("/proc/%d/status", subject.pid), "State:\tT"));
    OK(kill(subject.pid, SIGCONT));
    expect_running(&subject);
}

// strace kills the command at its nth ptrace call, which is somewhere in the pause.
TEST(killing_the_command_never_leaves_the_process_stopped, .rows = 4) {
    struct subject subject = start_subject("spinner");
    RUN(0, "strace -f -e trace=ptrace weft stacks %d", subject.pid);
    int calls = occurrences(errors, "ptrace(");
    EXPECT_GE(calls, 8);
    RUN(ANY_STATUS, "strace -f -e trace=ptrace -e inject=ptrace:signal=KILL:when=%d weft stacks %d",
        2 + row * calls / 5, subject.pid);
    EXPECT_IN(errors, "killed by SIGKILL");
    expect_running(&subject);
    RUN(1, "grep -E '^(State:.[tT]|TracerPid:.[1-9])' /proc/%d/task/*/status", subject.pid);
}

TEST(a_debugger_is_named) {
    struct subject subject = start_subject("");
    OK(ptrace(PTRACE_SEIZE, subject.pid, NULL, NULL));
    RUN(1, "weft stacks %d", subject.pid);
    EXPECT_IN(errors, "is already tracing it");
}

TEST(a_core_has_the_same_backtraces, .needs = dumps_core_here) {
    make_core();
    json_t *report = parse(RUN(0, "weft stacks --core core --json"));
    expect_usual_stacks(report);
    EXPECT_IN(calls_of(report, "spinner"), " spin_forever spinner ");
    EXPECT_IN(calls_of(report, "subject"), " crash obey main ");

    RUN(0, "weft stacks --core core");
    EXPECT_NOT_IN(errors, "missing");

    RUN(0, "cp /bin/sh subject");
    RUN(0, "weft stacks --core core");
    EXPECT_IN(errors, "subject is missing or has changed");
    RUN(0, "truncate -s 100000 core");
    RUN(1, "weft stacks --core core");
    EXPECT_IN(errors, "cut short");
    RUN(0, "truncate -s 200 core");
    RUN(1, "weft stacks --core core");
    EXPECT_IN(errors, "cut short");
}

TEST(gcore_keeps_every_thread_or_the_loss_is_reported) {
    struct subject subject = launch("ulimit -s 1024; exec weft run --require -- \"$SUBJECT\" 20");
    await_blocked(&subject);
    RUN(0, "gdb -nx -batch -p %d -ex 'gcore core'", subject.pid);
    RUN(0, "weft stacks --core core --json");
    if (figure(parse(out), "threads") != THREADS)
        EXPECT_IN(errors, "threads are missing");
}

// The script is found beside the library, and does without its debug information.
#define GDB "gdb -nx -batch -iex 'set auto-load safe-path /' -iex 'set debug-file-directory /nonexistent' "

static void expect_gdb_backtraces(void) {
    EXPECT_NOT_IN(errors, "Python Exception");
    EXPECT_EQ(occurrences(out, "\nThread "), THREADS + 1);
    EXPECT_EQ(occurrences(out, "\"reader\" parked in read on fd 100\n"), 2 * READERS);
    EXPECT_EQ(occurrences(out, " reader ("), READERS);
    EXPECT_EQ(occurrences(out, " descend ("), DIVER_DEPTH);
    EXPECT_IN(out, "\"" ODD_NAME "\" parked in sleep");
    EXPECT_IN(out, "in-kernel in flock");
    EXPECT_IN(out, " spinner (");
    EXPECT_IN(out, " signalled (");
    EXPECT_IN(out, " main (");
}

TEST(gdb_shows_every_thread_of_a_live_process) {
    struct subject subject = launch("strip -o libweft.so \"$LIBRARY\"; cp \"$LIBRARY-gdb.py\" .; "
                                    "WEFT_REQUIRE=1 LD_PRELOAD=$PWD/libweft.so exec \"$SUBJECT\" 20 spinner");
    await_blocked(&subject);
    AWAIT(strstr(calls_of(stacks_of(&subject), "spinner"), " spin_forever "));
    RUN(0, GDB "-p %d -ex 'weft threads' -ex 'weft bt'", subject.pid);
    expect_gdb_backtraces();
    expect_running(&subject);

    long diver = figure(
        json_array_get(json_object_get(group_named(stacks_of(&subject), "diver"), "threads"), 0), "id");
    RUN(ANY_STATUS, GDB "-p %d -ex 'weft bt 0' -ex 'weft apply %ld frame apply all -s -q p depth'",
        subject.pid, diver);
    EXPECT_IN(errors, "there is no thread 0");
    EXPECT_IN(out, " = 1\n");
}

TEST(gdb_shows_every_thread_of_a_core, .needs = dumps_core_here) {
    make_core();
    RUN(0, GDB "subject core -ex 'weft threads' -ex 'weft bt'");
    expect_gdb_backtraces();
    EXPECT_IN(out, " crash (");
}
