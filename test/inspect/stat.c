// `weft stat`.
#include "sched/inspect.h"
#include "test/inspect/control.h"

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

    const char *text = RUN(0, "weft stat %d", subject.pid);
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

    char *text = RUN(0, "weft stat %d --prometheus", subject.pid);
    EXPECT_IN(text, ",site=\"a\\\"b\\\\c+0x10\"} 7\n");
    EXPECT_MATCH(text, "^weft_threads\\{pid=\"[0-9]+\"\\} 28$");
    EXPECT_IN(text, "# TYPE weft_switches_total counter\n");
    for (const char *line; (line = strsep(&text, "\n")) && text;)
        EXPECT_MATCH(line, "^(# HELP weft_[a-z_]+ [^\\]+|# TYPE weft_[a-z_]+ (gauge|counter)|"
                           "weft_[a-z_]+\\{pid=\"[0-9]+\"(,[a-z]+=\"([^\"\\]|\\\\[\"\\])+\")?\\} [0-9.]+)$");
}

TEST(stat_repeats) {
    struct subject subject = start_subject("");
    const char *lines = RUN(0, "weft stat %d --json --every 0.02 | head -n 3", subject.pid);
    EXPECT_EQ(occurrences(lines, "\"threads\":28,"), 3);
}
