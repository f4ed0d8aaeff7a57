// Blocks that malloc maps one by one, as under a low M_MMAP_THRESHOLD: each is as good as a fresh mapping.
#include "test/support/support.h"

#include <malloc.h>
#include <sys/uio.h>

enum { SIZE = 5 * PAGE, THREADS = 6, ROUNDS = 2000 };

static void map_every_block(void) {
    EXPECT(mallopt(M_MMAP_THRESHOLD, PAGE) && mallopt(M_TOP_PAD, 0));
    malloc_trim(0); // or the heap would have room
}

// It first uses up whatever room the heap has.
static char *mapped_block(size_t size) {
    static void *volatile latest;
    for (size_t before = mallinfo2().hblks; mallinfo2().hblks == before;)
        EXPECT((latest = calloc(1, size)));
    return latest;
}

static void *page_in(const char *block) {
    return (void *)(((uintptr_t)block + PAGE) & -(uintptr_t)PAGE);
}

static long use_blocks(long seed) {
    unsigned state = seed;
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = PAGE + rand_r(&state) % (20 * PAGE);
        volatile char *block = calloc(1, size);
        EXPECT(block && !block[0] && !memcmp((char *)block, (char *)block + 1, size - 1));
        block[rand_r(&state) % size] = block[size - 1] = 1;
        if (round % 8 == 0)
            EXPECT((block = realloc((char *)block, 2 * size)) && block[size - 1]);
        free((char *)block);
    }
    return 0;
}

TEST(calloc_gives_zeros_whatever_was_freed_before) {
    map_every_block();
    OK(finish_all(start_all(THREADS, use_blocks, 1), THREADS));
}

static long read_byte(long address) {
    return *(volatile char *)address;
}

TEST(what_the_program_did_to_a_blocks_pages_ends_with_it, .rows = 3) {
    map_every_block();
    char *block = mapped_block(SIZE);
    OK(row == 0 ? mprotect(page_in(block), PAGE, PROT_NONE)
                : madvise(page_in(block), PAGE, row == 1 ? MADV_DONTFORK : MADV_WIPEONFORK));
    free(block);
    block = mapped_block(SIZE);
    memset(block, 'a', SIZE);
    EXPECT_EQ(in_child(read_byte, (long)page_in(block)), 'a');
    free(block);
}

static bool is_mapped(void *page) {
    return mincore(page, PAGE, &(unsigned char){0}) == 0;
}

TEST(a_freed_block_goes_back_to_the_kernel) {
    settle();
    map_every_block();
    char *block = mapped_block(SIZE);
    void *page = page_in(block);
    free(block);
    AWAIT(!is_mapped(page));
}

// With optimisation this is a tail call, which returns into glibc.
static void *map_own(void *unused) {
    return mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

TEST(the_programs_own_mapping_is_gone_at_once) {
    pthread_t mapper;
    void *own = NULL;
    OK(pthread_create(&mapper, NULL, map_own, NULL) || pthread_join(mapper, &own));
    settle(); // a kernel thread that is still starting might map something in its place
    OK(munmap(own, SIZE));
    EXPECT(!is_mapped(own));
}

TEST(pages_that_a_pipe_has_been_lent_keep_their_contents) {
    map_every_block();
    struct pair pair = pipe_pair();
    char *block = memset(mapped_block(SIZE), 'a', SIZE);
    EXPECT_EQ(vmsplice(pair.far, &(struct iovec){block, SIZE}, 1, 0), SIZE);
    free(block);
    EXPECT_EQ(get_byte(pair.near), 'a');
}
