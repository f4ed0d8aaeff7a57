// Load for malloc, whichever one is preloaded: per-thread caches, frees from other threads, exits and forks.
#include "test/support/support.h"

#include <dlfcn.h>

enum { SLOTS = 256, THREADS = 12 };

static _Atomic(size_t *) slots[SLOTS];

// A block starts with its size in words, and ends with the same.
static long churn(long seed) {
    unsigned state = seed;
    for (int i = 0; i < 20000; i++) {
        size_t words = 1 + rand_r(&state) % (i % 500 ? 100 : 100000);
        size_t *block = malloc(words * sizeof *block);
        EXPECT(block);
        block[0] = block[words - 1] = words;
        size_t *old = atomic_exchange(&slots[rand_r(&state) % SLOTS], block);
        EXPECT(!old || old[old[0] - 1] == old[0]);
        free(old);
        if (i % 4000 == 0)
            nap(1);
    }
    return 0;
}

static long churn_in_threads(long count) {
    struct task *tasks[THREADS];
    for (long i = 0; i < count; i++)
        tasks[i] = start(churn, i);
    for (long i = 0; i < count; i++)
        OK(finish(tasks[i]));
    return 0;
}

// The loader only warns of a library that it cannot preload.
TEST(malloc_comes_from_the_intended_library) {
    const char *wanted = getenv("ALLOCATOR");
    Dl_info place;
    EXPECT(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &place));
    EXPECT(strstr(place.dli_fname, wanted ? wanted : "libc.so"));
}

TEST(blocks_pass_between_threads_that_come_and_go) {
    for (int generation = 0; generation < 2; generation++)
        OK(churn_in_threads(THREADS));
}

TEST(a_child_forked_amid_allocation_can_allocate) {
    struct task *load = start(churn_in_threads, 4);
    for (int i = 0; i < 5; i++)
        OK(in_child(churn, i));
    OK(finish(load));
}
