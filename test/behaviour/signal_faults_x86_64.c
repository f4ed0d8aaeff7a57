// Faults: the signal that each gives, and what its handler can do about it.
#include "test/support/support.h"

#include <setjmp.h>
#include <ucontext.h>

static atomic_int runs;
static sigjmp_buf escape;
static siginfo_t fault;

static void escape_fault(int number, siginfo_t *info, void *context) {
    fault = *info;
    siglongjmp(escape, 1);
}

static long recurse(long depth) {
    volatile char room[512] = {1};
    return depth < 0 ? 0 : recurse(depth + room[0]) + room[1];
}

static long survive_overflow(long unused) {
    use_alternate_stack(0);
    if (sigsetjmp(escape, true) == 0)
        recurse(0);
    EXPECT_EQ(alternate_flags(0), 0);
    return fault.si_signo;
}

TEST(a_stack_overflow_can_be_caught_on_the_alternate_stack) {
    handle(SIGSEGV, escape_fault, SA_ONSTACK);
    EXPECT_EQ(in_thread(survive_overflow, 0), SIGSEGV);
}

TEST(a_stack_overflow_with_no_alternate_stack_is_fatal, .signal = SIGSEGV) {
    handle(SIGSEGV, escape_fault, 0);
    in_thread(recurse, 0);
}

static char *volatile bad_address;

static long touch_forbidden_page(long unused) {
    bad_address = private_memory(PAGE, PROT_NONE);
    return *(volatile char *)bad_address;
}

static long touch_past_end_of_file(long unused) {
    bad_address = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, temporary_file(), 0);
    return *(volatile char *)bad_address;
}

static long divide_by_zero(long zero) {
    __asm__ volatile("div %0" : : "c"(zero) : "rax", "rdx");
    return 0;
}

static long run_bad_instruction(long unused) {
    __builtin_trap();
}

static long hit_breakpoint(long unused) {
    __asm__ volatile("int3");
    return 0;
}

static long call_abort(long unused) {
    abort();
}

static const struct {
    job *crash;
    int number, code;
} crashes[] = {
    {touch_forbidden_page, SIGSEGV, SEGV_ACCERR}, {touch_past_end_of_file, SIGBUS, BUS_ADRERR},
    {divide_by_zero, SIGFPE, FPE_INTDIV},         {run_bad_instruction, SIGILL, ILL_ILLOPN},
    {hit_breakpoint, SIGTRAP, SI_KERNEL},         {call_abort, SIGABRT, SI_TKILL},
};

static long crash_in_thread(long row) {
    return in_thread(crashes[row].crash, 0);
}

TEST(a_crash_kills_with_its_own_signal, .rows = COUNT(crashes)) {
    EXPECT_EQ(in_child(crash_in_thread, row), -crashes[row].number);
}

TEST(blocking_or_ignoring_a_crash_does_not_stop_it, .rows = COUNT(crashes)) {
    int number = crashes[row].number;
    signal(number, SIG_IGN);
    EXPECT_EQ(in_child(crash_in_thread, row), -number);
    record(number, 0);
    block(number);
    EXPECT_EQ(in_child(crash_in_thread, row), -number);
}

static long survive_crash(long row) {
    if (sigsetjmp(escape, true) == 0)
        crashes[row].crash(0);
    return fault.si_signo;
}

TEST(a_crash_handler_gets_the_true_siginfo, .rows = COUNT(crashes)) {
    handle(crashes[row].number, escape_fault, 0);
    EXPECT_EQ(in_thread(survive_crash, row), crashes[row].number);
    EXPECT_EQ(fault.si_code, crashes[row].code);
    EXPECT(!bad_address || fault.si_addr == bad_address);
}

static void mend_page(int number, siginfo_t *info, void *context) {
    OK(mprotect(info->si_addr, PAGE, PROT_READ));
    runs++;
}

TEST(a_faulting_instruction_runs_again_after_its_handler) {
    handle(SIGSEGV, mend_page, 0);
    OK(in_thread(touch_forbidden_page, 0));
    EXPECT_EQ(runs, 1);
}

static void skip_instruction(int number, siginfo_t *info, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    EXPECT_EQ(machine->gregs[REG_RIP], info->si_addr);
    machine->gregs[REG_RIP] += 2;
    machine->gregs[REG_RBX] += 1;
    machine->fpregs->_xmm[5].element[0] += 2;
}

TEST(a_handler_can_edit_the_registers_it_returns_to) {
    int integer = 10, vector = 20;
    handle(SIGILL, skip_instruction, 0);
    __asm__ volatile("movd %1, %%xmm5; ud2; movd %%xmm5, %1" : "+b"(integer), "+c"(vector) : : "xmm5");
    EXPECT_EQ(integer, 11);
    EXPECT_EQ(vector, 22);
}
