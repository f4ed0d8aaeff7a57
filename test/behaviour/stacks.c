// Stacks: their size, their guards, and mappings that only look like them.
#include "test/support/support.h"

#include <alloca.h>
#include <linux/capability.h>

struct span {
    char *low;
    size_t size, guard;
};

static struct span own_stack(void) {
    pthread_attr_t attributes;
    struct span span;
    OK(pthread_getattr_np(pthread_self(), &attributes));
    OK(pthread_attr_getstack(&attributes, (void **)&span.low, &span.size));
    OK(pthread_attr_getguardsize(&attributes, &span.guard));
    OK(pthread_attr_destroy(&attributes));
    char *frame = __builtin_frame_address(0);
    EXPECT(frame > span.low && frame < span.low + span.size);
    return span;
}

static bool is_readable(void *address) {
    struct pair pair = pipe_pair();
    bool readable = write(pair.far, address, 1) == 1;
    OK(close(pair.near) || close(pair.far));
    return readable;
}

static long run_with(const pthread_attr_t *attributes, void *(*function)(void *), long argument) {
    pthread_t thread;
    void *result = NULL;
    OK(pthread_create(&thread, attributes, function, (void *)argument));
    OK(pthread_join(thread, &result));
    return (long)result;
}

static pthread_attr_t sized(size_t size, size_t guard) {
    pthread_attr_t attributes;
    OK(pthread_attr_init(&attributes));
    OK(pthread_attr_setstacksize(&attributes, size));
    OK(pthread_attr_setguardsize(&attributes, guard));
    return attributes;
}

static void *use_whole_stack(void *size) {
    struct span stack = own_stack();
    EXPECT_GE(stack.size, size);
    for (size_t offset = 0; offset + 8 * PAGE < (size_t)size; offset += (size_t)size / 16)
        *(volatile char *)(stack.low + offset) = 1;
    EXPECT(is_readable(stack.low));
    for (size_t offset = PAGE; offset <= stack.guard; offset += PAGE)
        EXPECT(!is_readable(stack.low - offset));
    return (void *)stack.guard;
}

static const struct {
    size_t size, guard;
} shapes[] = {{32 * KIB, PAGE}, {100 * KIB, 0}, {MIB, 16 * PAGE}, {8 * MIB, PAGE}, {256 * MIB, PAGE}};

TEST(a_stack_has_the_size_and_guard_that_were_asked_for, .rows = COUNT(shapes)) {
    pthread_attr_t attributes = sized(shapes[row].size, shapes[row].guard);
    for (int use = 0; use < 3; use++)
        EXPECT_GE(run_with(&attributes, use_whole_stack, shapes[row].size), shapes[row].guard);
}

TEST(the_default_stack_is_whole_and_guarded) {
    pthread_attr_t attributes;
    size_t size = 0;
    OK(pthread_getattr_default_np(&attributes));
    OK(pthread_attr_getstacksize(&attributes, &size));
    EXPECT_EQ(run_with(NULL, use_whole_stack, size), PAGE);
}

TEST(a_reused_stack_takes_its_new_guard) {
    pthread_attr_t wide = sized(MIB, 32 * PAGE), narrow = sized(MIB, PAGE);
    for (int use = 0; use < 4; use++)
        EXPECT_GE(run_with(use % 2 ? &narrow : &wide, use_whole_stack, MIB), use % 2 ? PAGE : 32 * PAGE);
}

static void *stack_start(void *unused) {
    nap(1);
    return own_stack().low;
}

TEST(a_stack_that_the_program_gave_is_free_once_joined) {
    for (int i = 0; i < 50; i++) {
        pthread_attr_t attributes;
        char *stack = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
        OK(pthread_attr_init(&attributes));
        OK(pthread_attr_setstack(&attributes, stack, MIB));
        EXPECT_EQ(run_with(&attributes, stack_start, 0), stack);
        OK(munmap(stack, MIB));
    }
}

TEST(the_main_stack_still_grows) {
    size_t size = own_stack().size / 2 < 4 * MIB ? own_stack().size / 2 : 4 * MIB;
    volatile char *room = alloca(size);
    room[0] = 1;
    nap(1);
    EXPECT_EQ(room[0], 1);
}

// The JVM maps its own guards over the low end of each stack, and removes them at the end.
static void *guard_like_the_jvm(void *unused) {
    char *low = own_stack().low;
    EXPECT(mmap(low, 4 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
           low);
    OK(mprotect(low, 4 * PAGE, PROT_NONE));
    EXPECT(!is_readable(low + PAGE));
    OK(mprotect(low + PAGE, PAGE, PROT_READ | PROT_WRITE));
    EXPECT(is_readable(low + PAGE) && !is_readable(low));
    EXPECT(mmap(low, 4 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) ==
           low);
    return NULL;
}

TEST(a_thread_can_put_guards_in_its_own_stack_without_harming_later_ones) {
    // glibc keeps up to 40 MiB of stacks as they were left, and unmaps the rest.
    pthread_attr_t attributes = sized(64 * MIB, PAGE);
    for (int i = 0; i < 5; i++) {
        run_with(&attributes, guard_like_the_jvm, 0);
        run_with(&attributes, use_whole_stack, 64 * MIB);
    }
}

TEST(the_programs_own_stack_mappings_behave_as_mappings) {
    enum { SIZE = 8 * MIB + PAGE };
    unsigned char resident = 0;
    for (int i = 0; i < 3; i++) {
        char *memory = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
        EXPECT(!is_readable(memory) && !is_readable(memory + SIZE - 1));
        OK(mprotect(memory + PAGE, SIZE - PAGE, PROT_READ | PROT_WRITE));
        EXPECT(!is_readable(memory) && memory[SIZE - 1] == 0);
        memory[SIZE - 1] = 1;
        OK(mprotect(memory, PAGE, PROT_READ));
        EXPECT(is_readable(memory));
        OK(munmap(memory, SIZE));
        EXPECT_ERROR(mincore(memory + PAGE, PAGE, &resident), ENOMEM);
    }
}

static void *stack_is_resident(void *unused) {
    unsigned char resident = 0;
    OK(mincore(own_stack().low, PAGE, &resident));
    return (void *)(long)(resident & 1);
}

static void expect_new_stacks_locked(void) {
    enum { SIZE = MIB / 4, MOST_RESIDENT = 200 * MIB };
    pthread_attr_t attributes = sized(SIZE, PAGE);
    EXPECT(run_with(&attributes, stack_is_resident, 0));
    run_with(&attributes, use_whole_stack, SIZE);
    EXPECT_LE(own_status("VmRSS:") * KIB, MOST_RESIDENT);
}

static bool may_lock_memory(void) {
    return has_capability(CAP_IPC_LOCK);
}

TEST(mlockall_locks_new_stacks_and_little_else, .rows = 2, .needs = may_lock_memory) {
    OK(mlockall(row ? MCL_CURRENT | MCL_FUTURE : MCL_FUTURE));
    expect_new_stacks_locked();
}

TEST(mlockall_before_the_first_thread_still_holds, .threadless = true, .needs = may_lock_memory) {
    OK(mlockall(MCL_CURRENT | MCL_FUTURE));
    expect_new_stacks_locked();
}
