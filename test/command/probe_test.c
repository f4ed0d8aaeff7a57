// `weft probe`, with small counts.
#include "test/command/shell.h"

TEST(every_probe_reports_both_sides, .seconds = 200) {
    RUN(0, "weft probe --count 20 >all; grep -cE '^  (kernel threads after|time per thread|address space per "
           "thread|create . join|worst lateness|progress.*none) +[0-9][^ ]*( [^ ]+)?  +[0-9]' all");
    EXPECT_TEXT(out, "6\n");
}

TEST(weft_needs_few_kernel_threads) {
    RUN(0, "GOMAXPROCS=2 weft probe threads_count --count 500 | awk '/threads after/ { print $4, \"weft\", "
           "$5 }'");
    EXPECT_EQ(strtol(out, NULL, 10), 501);
    EXPECT_LE(field(out, "weft"), 8);
}

TEST(a_probe_keeps_to_its_bound_on_kernel_threads) {
    RUN(0, "$BUILD/tools/programs/threads_count 1000 50");
    EXPECT_IN(out, "count 50|kernel threads after");
    EXPECT_IN(out, "the bound on kernel threads");
}

TEST(a_probe_reports_the_first_error) {
    RUN(0, "ulimit -s 8192; ulimit -v 200000; $BUILD/tools/programs/pthread_limit 1000 1000");
    EXPECT_IN(out, strerror(EAGAIN));
}

TEST(probes_refuse_to_call_native_threads_weft) {
    RUN(125, "WEFT=off weft probe");
    EXPECT_IN(errors, "no comparison");
}
