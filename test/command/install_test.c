// An installed tree works wherever it is put.
#include "test/command/shell.h"

// Leaves the prefix at ./moved.
static void install(void) {
    RUN(0, "meson install -C $BUILD --no-rebuild --destdir $PWD/stage && "
           "mv $(dirname $(dirname $(find stage -path '*/bin/weft'))) moved");
}

TEST(a_moved_tree_reached_by_a_link_finds_its_own_files, .seconds = 120) {
    install();
    RUN(0, "ln -s moved/bin/weft link; ./link run printenv LD_PRELOAD");
    EXPECT_IN(out, "/moved/lib");
    RUN(0, "./link probe threads_count --count 10");
    EXPECT_IN(out, "kernel threads after");
}

TEST(a_library_that_cannot_be_used_is_refused, .seconds = 120) {
    install();
    RUN(125, "mv moved 'a b'; 'a b/bin/weft' run true");
    EXPECT_IN(errors, "a space or a colon");
    RUN(125, "mv 'a b' moved; find moved -name libweft.so -delete; moved/bin/weft run true");
    EXPECT_IN(errors, "cannot find libweft.so");
}
