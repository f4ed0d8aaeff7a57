// Runs sites of every shape through their stubs, and interrupts them at every instruction.
#include "shim/patch/patch.h"
#include "test/patch/harness.h"
#include "test/patch/sites.h"

#include <dlfcn.h>
#include <signal.h>
#include <string.h>

static const struct run {
    site_function *function;
    long argument, result;
    unsigned calls, traps;
} runs[] = {
    {site_plain, 7, 7, 1, 0},
    {site_relative, 7, 1007, 1, 0},
    {site_relative_immediate, 7, 3007, 1, 0},
    {site_short_branch, 7, -7, 1, 0},
    {site_short_branch, -3, -3, 0, 0},
    {site_near_branch, 7, -7, 1, 0},
    {site_near_branch, -3, -3, 0, 0},
    {site_loop, 3, 3, 3, 0},
    {site_jump_in, 0, 11, 1, 0},
    {site_jump_in, 1, 2, 1, 0},
    {site_jump_in, 2, 21, 1, 0},
    {site_flags_and_stack, 4, 9, 1, 0},
    {site_flags_and_stack, 6, 12, 1, 0},
    {site_return_address, 0, 0, 1, 0},
    {site_cut_short, 7, 7, 1, 0},
    {site_tiny, 7, 7, 1, 0},
    {site_tiny_padded_after, 7, 7, 1, 0},
    {site_tiny_without_padding, 7, 7, 1, 1},
    {site_in_immediate, 0, 0x050f, 0, 0},
    {site_after_call, 7, 7, 1, 1},
    {site_after_jrcxz, 7, 7, 1, 1},
    {site_after_jrcxz, 0, 0, 0, 0},
    {site_skipped_lock, 0, 1, 1, 1},
    {site_skipped_lock, 7, 8, 1, 1},
    {site_undecodable, 7, 7, 1, 1},
    {site_no_unwind_entry, 7, 7, 1, 1},
};

PATCH_TEST(a_site_behaves_as_before_and_traps_only_if_it_must, .rows = COUNT(runs)) {
    const struct run *run = &runs[row];
    ck_assert_int_eq(run->function(run->argument), run->result);
    ck_assert_int_eq(harness_patch(), 0);

    harness_count_traps();
    long result = run->function(run->argument);
    uint64_t calls = harness_entries;
    unsigned traps = harness_traps();
    ck_assert_int_eq(result, run->result);
    ck_assert_uint_eq(calls, run->calls);
    ck_assert_uint_eq(traps, run->traps);
}

enum { TRAP_FLAG = 0x100 };
enum { MOST_STEPS = 100 }; // more than any run takes
static volatile int steps_left;
static void *volatile resumed_at;

// Single-steps, and after `steps_left` instructions resumes in the original code, as a signal would.
static void on_step(int signal, siginfo_t *info, void *context) {
    (void)signal;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (info->si_code == SI_KERNEL) { // the int3 that starts it
        registers[REG_EFL] |= TRAP_FLAG;
    } else if (steps_left-- == 0) {
        registers[REG_EFL] &= ~TRAP_FLAG;
        registers[REG_RIP] = (greg_t)patch_original_pc((uintptr_t)registers[REG_RIP]);
        resumed_at = (void *)registers[REG_RIP];
    }
}

PATCH_TEST(a_site_can_resume_in_the_original_code_at_every_step, .rows = COUNT(runs)) {
    const struct run *run = &runs[row];
    ck_assert_int_eq(harness_patch(), 0);
    struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
    ck_assert_int_eq(sigaction(SIGTRAP, &action, NULL), 0);

    for (int steps = 0; steps < MOST_STEPS; steps++) {
        steps_left = steps;
        __asm__ volatile("int3" ::: "memory");
        long result = run->function(run->argument);
        while (steps_left >= 0)
            continue;
        ck_assert_int_eq(result, run->result);
        Dl_info object;
        ck_assert_msg(dladdr(resumed_at, &object), "step %d resumed in a stub", steps);
    }
}

PATCH_TEST(a_stub_translates_to_the_patched_instruction_and_then_the_call) {
    ck_assert_int_eq(harness_patch(), 0);
    enum { MOV_LENGTH = 5, LEA_LENGTH = 7 };
    uintptr_t site = (uintptr_t)site_plain;
    uintptr_t stub = (uintptr_t)harness_follow_jump((const uint8_t *)site);
    ck_assert_uint_eq(patch_original_pc(stub), site);
    ck_assert_uint_eq(patch_original_pc(stub + MOV_LENGTH), site + MOV_LENGTH);
    ck_assert_uint_eq(patch_original_pc(stub + MOV_LENGTH + LEA_LENGTH), site + MOV_LENGTH);
    ck_assert_mem_eq((const void *)(site + MOV_LENGTH), "\x0f\x05", 2);

    const uintptr_t elsewhere[] = {0, site, site + MOV_LENGTH, (uintptr_t)&site, UINTPTR_MAX};
    for (size_t i = 0; i < COUNT(elsewhere); i++)
        ck_assert_uint_eq(patch_original_pc(elsewhere[i]), elsewhere[i]);
}

PATCH_TEST(a_jump_in_padding_translates_to_its_function, .rows = 2) {
    ck_assert_int_eq(harness_patch(), 0);
    uintptr_t function = (uintptr_t)(row ? site_tiny_padded_after : site_tiny);
    const uint8_t *padding = harness_follow_jump((const uint8_t *)function);
    ck_assert_int_eq((uintptr_t)padding > function, row);
    ck_assert_uint_eq(patch_original_pc((uintptr_t)padding), function);
    ck_assert_uint_eq(patch_original_pc((uintptr_t)harness_follow_jump(padding)), function);
}

PATCH_TEST(signal_restorers_keep_their_bytes) {
    static const char restorer[] = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
    ck_assert_int_eq(harness_patch(), 0);
    ck_assert_mem_eq((const void *)site_restorer, restorer, sizeof restorer - 1);

    struct sigaction action = {.sa_handler = SIG_IGN};
    ck_assert_int_eq(sigaction(SIGUSR1, &action, NULL), 0);
    ck_assert_int_eq(sigaction(SIGUSR1, NULL, &action), 0);
    ck_assert_mem_eq((const void *)action.sa_restorer, restorer, sizeof restorer - 1);
}
