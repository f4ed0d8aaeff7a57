// weft.h, with the library and without it. Nothing here links to Weft.
#include "shim/weft.h"
#include "test/support/support.h"

static bool is_preloaded(void) {
    return getenv("WEFT_REQUIRE") != NULL;
}

static struct weft_stats stats(void) {
    struct weft_stats now;
    memset(&now, 0xff, sizeof now);
    EXPECT_EQ(weft_get_stats(&now), is_preloaded());
    return now;
}

TEST(weft_is_active_from_the_first_thread, .threadless = true) {
    EXPECT_EQ(weft_active(), false);
    EXPECT(!dlerror());
    in_thread(identity, 0);
    EXPECT_EQ(weft_active(), is_preloaded());
}

TEST(the_counts_follow_the_threads) {
    enum { WAITERS = 5 };
    struct pair pipe = pipe_pair();
    for (int i = 0; i < WAITERS; i++)
        start(get_byte, pipe.near);
    if (!is_preloaded()) {
        struct weft_stats got = stats(), zero = {0};
        OK(memcmp(&got, &zero, sizeof got));
        return;
    }
    AWAIT(stats().parked_on_io == WAITERS && stats().threads == 1 + WAITERS);
    AWAIT((long)stats().kernel_threads == kernel_threads());
    EXPECT_EQ(stats().size, sizeof(struct weft_stats));
    EXPECT_EQ(stats().running, 1);
    EXPECT_EQ(stats().created, 1 + WAITERS);
}

TEST(a_program_built_for_another_size_gets_what_fits) {
    const struct weft_api *api = weft_find_api();
    EXPECT_EQ(api != NULL, is_preloaded());
    if (!api)
        return;
    struct weft_stats both[2] = {{0}};
    size_t older = offsetof(struct weft_stats, gomaxprocs);
    EXPECT(api->get_stats(both, older));
    EXPECT_EQ(both->size, older);
    EXPECT_EQ(both->gomaxprocs, 0);
    EXPECT(api->get_stats(both, sizeof both));
    EXPECT_EQ(both->size, sizeof *both);
    EXPECT_EQ(both[1].size, 0);
}

static long lock_twice(long unused) {
    weft_unlock_thread();
    weft_lock_thread();
    weft_lock_thread();
    weft_unlock_thread();
    nap(1);
    EXPECT_EQ(stats().kernel_owned, is_preloaded());
    weft_unlock_thread();
    AWAIT(stats().kernel_owned == 0);
    return unused;
}

TEST(locks_nest) {
    in_thread(lock_twice, 0);
}

TEST(a_lock_from_before_the_first_thread_holds, .threadless = true) {
    weft_lock_thread();
    in_thread(identity, 0);
    nap(1);
    EXPECT_EQ(stats().kernel_owned, is_preloaded());
    weft_unlock_thread();
    AWAIT(stats().kernel_owned == 0);
}
