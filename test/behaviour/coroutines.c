// Threads that run on stacks of the program's own making, with makecontext.
#include "test/support/support.h"

#include <ucontext.h>

static ucontext_t caller, coroutine;
static struct pair pair;
static long received;

static void make_coroutine(void (*function)(void), char *stack, size_t size) {
    OK(getcontext(&coroutine));
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, function, 0);
}

// The executable binds at load, so these calls need only a few words of stack.
static void read_then_compute(void) {
    char byte = 0;
    received = syscall(SYS_read, pair.near, &byte, 1);
    spin(0);
}

static long run_on_nearly_full_stack(long unused) {
    enum { ROOM = 256, PAINT = 0x5a };
    static char memory[4 * PAGE] __attribute__((aligned(16)));
    memset(memory, PAINT, sizeof memory);
    make_coroutine(read_then_compute, memory + sizeof memory - ROOM, ROOM);
    OK(swapcontext(&caller, &coroutine));
    for (size_t i = 0; i < sizeof memory - ROOM; i++)
        EXPECT_EQ(memory[i], PAINT);
    return received;
}

TEST(blocking_and_preemption_need_no_room_on_the_stack) {
    pair = tcp_pair();
    struct task *task = start_blocked(run_on_nearly_full_stack, 0);
    put(pair.far, "x");
    for (int i = 0; i < MORE_THAN_PS; i++)
        start(spin, 0);
    nap(60);
    stop_spinning();
    EXPECT_EQ(finish(task), 1);
}

static void sleep_a_while(void) {
    nap(300);
}

__attribute__((noinline)) static void switch_from_deep_frame(void) {
    volatile char live[16 * PAGE];
    for (size_t i = 0; i < sizeof live; i++)
        live[i] = 7;
    OK(swapcontext(&caller, &coroutine));
    for (size_t i = 0; i < sizeof live; i++)
        EXPECT_EQ(live[i], 7);
}

static long run_on_local_array(long unused) {
    char stack[8 * PAGE];
    make_coroutine(sleep_a_while, stack, sizeof stack);
    switch_from_deep_frame();
    coroutine.uc_stack.ss_sp = NULL;
    return 0;
}

TEST(live_frames_below_the_stack_pointer_are_kept) {
    struct task *task = start(run_on_local_array, 0);
    while (!is_done(task))
        in_thread(identity, 0);
    OK(finish(task));
}

static void note_each_thread(void) {
    for (;;) {
        nap(1);
        received = gettid();
        OK(swapcontext(&coroutine, &caller));
    }
}

static long resume_coroutine(long unused) {
    OK(swapcontext(&caller, &coroutine));
    return received == gettid();
}

TEST(a_coroutine_can_move_between_threads) {
    static char stack[16 * PAGE];
    make_coroutine(note_each_thread, stack, sizeof stack);
    for (int i = 0; i < 3; i++)
        EXPECT(in_thread(resume_coroutine, 0) && resume_coroutine(0));
}
