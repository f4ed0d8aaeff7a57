// What the processor holds for a thread survives blocking, preemption and handlers.
#include "test/support/support.h"

#include <xmmintrin.h>

// Offsets into this are written out in the assembly below.
struct registers {
    unsigned char vectors[32][64]; // 0
    unsigned long integers[10];    // 2048: rbx, rbp, rdi, rsi, rdx, r8, r9, r10, r12, r13
    unsigned long flags;           // 2128
    unsigned long red_zone;        // 2136
    unsigned mxcsr;                // 2144
    unsigned short x87_control;    // 2148
    unsigned short width;          // 2150: the bytes in a vector register
};

// Loads every register from `registers`, waits, and stores them back. It waits in system call `number`, or if
// that is LOOP, in a loop that leaves the flags alone until *(int *)rdi is 0.
long hold_registers(struct registers *registers, long number);
__asm__(
    ".macro vectors move\n"
    "    cmpw $32, 2150(%r15); ja 2f; je 1f\n"
    "    .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; \\move movups, xmm\\n, \\n*64; .endr; jmp 3f\n"
    "1:  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; \\move vmovups, ymm\\n, \\n*64; .endr; jmp 3f\n"
    "2:  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "    \\move vmovups, zmm\\n, \\n*64; .endr\n"
    "3:\n"
    ".endm\n"
    ".macro integers move\n"
    "    offset = 2048\n"
    "    .irp r,rbx,rbp,rdi,rsi,rdx,r8,r9,r10,r12,r13; \\move mov, \\r, offset; offset = offset + 8; .endr\n"
    ".endm\n"
    ".macro load op, register, at; \\op \\at(%r15), %\\register; .endm\n"
    ".macro store op, register, at; \\op %\\register, \\at(%r15); .endm\n"
    ".pushsection .text\n"
    "hold_registers: .cfi_startproc\n"
    "    .irp r,rbx,rbp,r12,r13,r14,r15; push %\\r; .endr\n"
    "    mov %rdi, %r15; mov %rsi, %r14\n"
    "    vectors load; integers load; ldmxcsr 2144(%r15); fldcw 2148(%r15)\n"
    "    pushq 2128(%r15); popfq\n"
    "    mov 2136(%r15), %rax; mov %rax, -128(%rsp)\n"
    "    lea 1(%r14), %rcx; jrcxz 4f\n"
    "    mov $0, %eax; mov %r14, %rax; syscall; jmp 5f\n"
    "4:  mov (%rdi), %ecx; jrcxz 5f; jmp 4b\n"
    "5:  mov -128(%rsp), %rcx; mov %rcx, 2136(%r15)\n"
    "    pushfq; popq 2128(%r15); cld\n"
    "    vectors store; integers store; stmxcsr 2144(%r15); fnstcw 2148(%r15)\n"
    "    .irp r,r15,r14,r13,r12,rbp,rbx; pop %\\r; .endr\n"
    "    ret; .cfi_endproc\n"
    ".popsection");

enum { LOOP = -1 }; // in place of a call's number
enum { RDI = 2, RSI, RDX };
enum { STATUS_FLAGS = 0x8d5, DIRECTION_FLAG = 0x400, FIXED_FLAGS = 0x202 };
enum { DEFAULT_MXCSR = 0x1f80, DEFAULT_X87_CONTROL = 0x37f };
enum { MXCSR_ROUNDING_SHIFT = 13, X87_ROUNDING_SHIFT = 10 };

static void expect_registers_kept(long seed, long number, long first, long second, long third) {
    struct registers before = {
        .flags = FIXED_FLAGS | (seed % 2 ? STATUS_FLAGS : DIRECTION_FLAG),
        .red_zone = ~seed,
        .mxcsr = DEFAULT_MXCSR | (seed % 4) << MXCSR_ROUNDING_SHIFT | seed % 64,
        .x87_control = DEFAULT_X87_CONTROL | (seed % 4) << X87_ROUNDING_SHIFT,
        .width = __builtin_cpu_supports("avx512f") ? 64 : 16 << !!__builtin_cpu_supports("avx"),
    };
    for (size_t i = 0; i < sizeof before.vectors; i++)
        before.vectors[i / 64][i % 64] = (unsigned char)(seed * 31 + i + i / 256);
    for (size_t i = 0; i < COUNT(before.integers); i++)
        before.integers[i] = 0x0101010101010101 * i + seed;
    before.integers[RDI] = first;
    before.integers[RSI] = second;
    before.integers[RDX] = third;

    struct registers after = before;
    long result = hold_registers(&after, number);
    EXPECT(number == LOOP || result >= 0);
    for (size_t i = 0; i < COUNT(before.vectors); i++)
        if (memcmp(before.vectors[i], after.vectors[i], sizeof before.vectors[i]) != 0)
            FAIL("vector register %zu changed", i);
    for (size_t i = 0; i < COUNT(before.integers); i++)
        EXPECT_EQ(after.integers[i], before.integers[i]);
    EXPECT_EQ(after.flags, before.flags);
    EXPECT_EQ(after.red_zone, before.red_zone);
    EXPECT_EQ(after.mxcsr, before.mxcsr);
    EXPECT_EQ(after.x87_control, before.x87_control);
}

static atomic_int keep_looping = 1;
static struct pair pair;

static long hold_through_calls(long seed) {
    for (int i = 0; i < 10; i++) {
        expect_registers_kept(seed, SYS_gettid, 0, 0, 0);
        expect_registers_kept(seed, SYS_sched_yield, 0, 0, 0);
        expect_registers_kept(seed, SYS_nanosleep, (long)&(struct timespec){0, MS}, 0, 0);
    }
    return 0;
}

static long hold_through_read(long seed) {
    expect_registers_kept(seed, SYS_read, pair.near, (long)&(char){0}, 1);
    return 0;
}

static long hold_through_loop(long seed) {
    expect_registers_kept(seed, LOOP, (long)&keep_looping, 0, 0);
    return 0;
}

static atomic_int handled;

static void spoil_registers(int number, siginfo_t *info, void *context) {
    EXPECT_EQ(_mm_getcsr(), DEFAULT_MXCSR);
    EXPECT_EQ(__builtin_ia32_readeflags_u64() & DIRECTION_FLAG, 0);
    EXPECT_EQ((long)__builtin_frame_address(0) % 16, 0);
    expect_registers_kept(99, SYS_sched_yield, 0, 0, 0);
    handled++;
}

static void run_holders(job *hold, bool with_handlers) {
    struct task *tasks[MORE_THAN_PS];
    pair = tcp_pair();
    handle(SIGUSR1, spoil_registers, SA_RESTART);
    for (size_t i = 0; i < COUNT(tasks); i++)
        tasks[i] = start(hold, i);
    nap(50);
    for (size_t i = 0; with_handlers && i < COUNT(tasks); i++)
        OK(pthread_kill(tasks[i]->thread, SIGUSR1));
    AWAIT(!with_handlers || handled == COUNT(tasks));
    keep_looping = 0;
    for (size_t i = 0; i < COUNT(tasks); i++)
        put(pair.far, "x");
    for (size_t i = 0; i < COUNT(tasks); i++)
        OK(finish(tasks[i]));
}

TEST(registers_survive_yields_and_sleeps) {
    run_holders(hold_through_calls, false);
}

TEST(registers_survive_a_blocked_read_with_or_without_a_handler, .rows = 2) {
    run_holders(hold_through_read, row);
}

TEST(registers_survive_preemption_with_or_without_a_handler, .rows = 2) {
    run_holders(hold_through_loop, row);
}

static atomic_int unreaped;

// A thread keeps its kernel thread while it has a child, and so may be moved at any call once that is reaped.
static long hold_while_children_go(long unused) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    OK(pthread_mutex_lock(&mutex));
    while (keep_looping) {
        for (unreaped = start_child(identity, 0); unreaped && keep_looping;) {
            EXPECT_EQ(pthread_cond_timedwait(&never, &mutex, &(struct timespec){1, 0}), ETIMEDOUT);
            expect_registers_kept(1, SYS_getppid, 0, 0, 0);
        }
    }
    return 0;
}

TEST(registers_survive_a_move_at_the_call_after_a_condvar_wait) {
    struct task *holder = start(hold_while_children_go, 0);
    for (int round = 0; round < 50; round++) {
        AWAIT(unreaped);
        nap(2);
        OK(finish_child(unreaped));
        burn(1);
        unreaped = 0;
    }
    keep_looping = 0;
    OK(finish(holder));
}

static long control_words(long unused) {
    unsigned short x87 = 0;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    return (long)x87 << 32 | _mm_getcsr();
}

TEST(a_new_thread_has_its_creators_rounding_modes) {
    unsigned short x87 = DEFAULT_X87_CONTROL | 3 << X87_ROUNDING_SHIFT;
    __asm__ volatile("fldcw %0" : : "m"(x87));
    _mm_setcsr(DEFAULT_MXCSR | 2 << MXCSR_ROUNDING_SHIFT);
    EXPECT_EQ(in_thread(control_words, 0), control_words(0));
}

static long call_with_long_double(long value) {
    long double held = value;
    long number = SYS_sched_yield;
    __asm__ volatile("syscall" : "+a"(number), "+t"(held) : : "rcx", "r11");
    return (long)held;
}

static long keep_x87_stack(long value) {
    for (int i = 0; i < 200; i++)
        EXPECT_EQ(call_with_long_double(value), value);
    return 0;
}

TEST(the_x87_stack_survives_a_call) {
    struct task *other = start(keep_x87_stack, 1);
    OK(keep_x87_stack(2));
    OK(finish(other));
}
