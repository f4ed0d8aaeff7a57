// `weft ps`, `weft stat` and `weft top`.
#include "sched/inspect.h"
#include "test/inspect/control.h"

static const char *ps_row(const struct subject *subject) {
    return RUN(ANY_STATUS, "weft ps | grep -E '^ *%d '", subject->pid);
}

TEST(ps_gives_each_status) {
    struct subject active = start_subject("");
    struct subject threadless = launch("exec weft run -- \"$SUBJECT\" 0 threadless");
    struct subject off = launch("WEFT=off exec weft run -- \"$SUBJECT\" 1");
    struct subject down = launch("exec weft run -- \"$SUBJECT\" 1 owns-gs 2>/dev/null");
    struct subject native = launch("exec \"$SUBJECT\" 1");
    EXPECT_MATCH(ps_row(&active), " 28 +[0-9]+ +active .*subject 20$");
    EXPECT_MATCH(ps_row(&threadless), " 1 +1 +no threads yet ");
    EXPECT_MATCH(ps_row(&off), " 9 +9 +off");
    EXPECT_MATCH(ps_row(&down), " 9 +9 +stood down: .*GS");
    EXPECT_TEXT(ps_row(&native), "");
}

TEST(stat_counts_threads_and_explains_kernel_threads) {
    struct subject subject = start_subject("loner");
    AWAIT(figure(stat_of(&subject), "owned_by_cause.requested") == 1 &&
          figure(stat_of(&subject), "threads_by_state.parked") >= THREADS - LOCKERS);
    freeze(&subject);
    json_t *stat = stat_of(&subject);
    EXPECT_EQ(figure(stat, "version"), 1);
    EXPECT_EQ(figure(stat, "threads"), THREADS + 1);
    EXPECT_EQ(figure(stat, "created") - figure(stat, "exited"), THREADS);
    EXPECT_EQ(figure(stat, "gomaxprocs"), 2);
    EXPECT_EQ(figure(stat, "kernel_threads"), field(slurp("/proc/%d/status", subject.pid), "Threads:"));
    EXPECT_EQ(figure(stat, "kernel_threads_by_role.blocked"), LOCKERS);
    EXPECT_GE(figure(stat, "handoffs_by_call.flock"), LOCKERS);
    EXPECT_EQ(figure(stat, "domains_by_cause.start"), 1);
    EXPECT_GE(figure(stat, "switches"), READERS);
    EXPECT_EQ(figure(stat, "stacks_in_use"), THREADS);
    EXPECT_GE(figure(stat, "stack_resident_bytes"), THREADS * PAGE);
    EXPECT_LE(figure(stat, "stack_resident_bytes"), figure(stat, "stack_reserved_bytes"));

    const char *text = RUN(ANY_STATUS, "weft stat %d", subject.pid);
    EXPECT_MATCH(text, "^threads +29 ");
    EXPECT_MATCH(text, "^  blocked_by_call +flock 3$");
    EXPECT_MATCH(text, "^  owned_by_cause +requested 1$");
}

TEST(stat_counts_native_threads_where_weft_is_not_active) {
    struct subject subject = launch("WEFT=off exec weft run -- \"$SUBJECT\" 1");
    json_t *stat = stat_of(&subject);
    EXPECT_TEXT(text_at(stat, "status"), "off");
    EXPECT_EQ(figure(stat, "threads"), 9);
    EXPECT_IN(RUN(0, "weft stat %d --prometheus", subject.pid), "} 0\n");
}

TEST(prometheus_output_is_well_formed_and_escaped) {
    struct subject subject = launch("cp \"$SUBJECT\" 'a\"b\\c'; exec weft run --require -- './a\"b\\c' 20");
    await_blocked(&subject);
    freeze(&subject);
    unsigned long site = subject.root + offsetof(struct weft_root, traps[WEFT_TRAP_SITES - 1]);
    poke(&subject, site, strtoul(slurp("/proc/%d/maps", subject.pid), NULL, 16) + 0x10, sizeof(long));
    poke(&subject, site + sizeof(long), 7, sizeof(long));

    char *text = RUN(ANY_STATUS, "weft stat %d --prometheus", subject.pid);
    EXPECT_IN(text, ",site=\"a\\\"b\\\\c+0x10\"} 7\n");
    EXPECT_MATCH(text, "^weft_threads\\{pid=\"[0-9]+\"\\} 28$");
    EXPECT_IN(text, "# TYPE weft_switches_total counter\n");
    for (const char *line; (line = strsep(&text, "\n")) && text;)
        EXPECT_MATCH(line, "^(# HELP weft_[a-z_]+ [^\\]+|# TYPE weft_[a-z_]+ (gauge|counter)|"
                           "weft_[a-z_]+\\{pid=\"[0-9]+\"(,[a-z]+=\"([^\"\\]|\\\\[\"\\])+\")?\\} [0-9.]+)$");
}

TEST(stat_repeats) {
    struct subject subject = start_subject("");
    const char *lines = RUN(ANY_STATUS, "weft stat %d --json --every 0.02 | head -n 3", subject.pid);
    EXPECT_EQ(occurrences(lines, "\"threads\":28,"), 3);
}

#define TMUX "tmux -u -S tmux.socket -f /dev/null "

// The session ends with the subject, so that a failed test leaves no server behind.
static void open_top(const struct subject *subject) {
    RUN(0,
        TMUX "new-session -d -x 100 -y 40 'weft top %d --every 0.1; echo status $?; "
             "tail --pid %d -s 0.1 -f /dev/null'",
        subject->pid, getpid());
}

static const char *await_screen(const char *pattern) {
    for (;; nap(20)) {
        if (matches(RUN(0, TMUX "capture-pane -p"), pattern))
            return out;
    }
}

TEST(top_shows_the_busiest_thread_first) {
    struct subject subject = start_subject("spinner");
    open_top(&subject);
    await_screen("NAME .*\n +[0-9]+ spinner +[1-9][0-9]* .* running");
    await_screen("P[0-9]+\\.[01] +\\[\\|+ *\\] +[1-9][0-9]*%");
    const char *screen = await_screen("reader .* parked .* read fd 100 pipe:");
    EXPECT_IN(screen, "29 threads: ");
    await_screen("locker .* in-kernel .* flock");
    await_screen("waiter .* (futex|condvar) 0x");
    await_screen("\\\\x1b\\[2J\"\\\\\\\\x0a.* parked .* sleep");

    RUN(0, TMUX "resize-window -x 30 -y 12 \\; send-keys Down");
    await_screen("NAME.*\n +[0-9]+ ([^s]|s[^p]).*\n");
    RUN(0, TMUX "send-keys q");
    await_screen("^status 0$");
}

TEST(top_leaves_its_message_on_the_screen_when_the_process_exits) {
    struct subject subject = start_subject("");
    open_top(&subject);
    await_screen("28 threads");
    OK(fclose(subject.to));
    EXPECT_IN(await_screen("^status 1$"), "has exited");
}

TEST(top_needs_a_terminal) {
    struct subject subject = start_subject("");
    RUN(1, "weft top %d", subject.pid);
    EXPECT_IN(errors, "needs a terminal");
}
