// `weft ps`.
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

// The Ms are read last, so the Ps and Gs have been copied by then.
TEST(ps_frees_what_it_read_of_a_damaged_process, .seconds = 120) {
    struct subject subject = start_subject("");
    freeze(&subject);
    poke(&subject, subject.root + offsetof(struct weft_root, ms), 8, sizeof(void *));
    RUN(0, "valgrind -q --leak-check=full --error-exitcode=1 weft ps >list");
    EXPECT_IN(RUN(0, "grep -E '^ *%d ' list", subject.pid), "unreadable");
}
