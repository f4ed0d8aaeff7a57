// Sets up the stand-in entry, and sends system calls that trap to it.
#include "test/patch/harness.h"

#include "shim/patch/patch.h"

#include <asm/prctl.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

void harness_entry(void);
void harness_restorer(void);
long harness_arm(void);

volatile uint64_t harness_entries;
volatile char harness_selector = SYSCALL_DISPATCH_FILTER_ALLOW;
static atomic_uint traps;
static void *_Atomic last_trap;

int harness_patch(void) {
    static void (*const gs[])(void) = {harness_entry};
    ck_assert_int_eq(syscall(SYS_arch_prctl, ARCH_SET_GS, gs), 0);
    return patch_loaded_objects(gs);
}

static void on_trap(int signal, siginfo_t *info, void *context) {
    (void)signal;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    traps++;
    last_trap = info->si_call_addr;
    registers[REG_RCX] = registers[REG_RIP];
    registers[REG_RIP] = (greg_t)harness_entry;
}

void harness_count_traps(void) {
    // glibc would put in its own restorer, which traps.
    enum { HAS_RESTORER = 0x04000000 };
    struct {
        void (*handler)(int, siginfo_t *, void *);
        unsigned long flags;
        void (*restorer)(void);
        uint64_t mask;
    } action = {on_trap, SA_SIGINFO | HAS_RESTORER, harness_restorer, 0};
    ck_assert_int_eq(syscall(SYS_rt_sigaction, SIGSYS, &action, NULL, sizeof action.mask), 0);
    ck_assert_int_eq(harness_arm(), 0);
    traps = 0;
    harness_entries = 0;
    harness_selector = SYSCALL_DISPATCH_FILTER_BLOCK;
}

unsigned harness_traps(void) {
    harness_selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    return traps;
}

const char *harness_last_trap(void) {
    static char text[512];
    Dl_info site;
    if (!dladdr(last_trap, &site))
        return "no object";
    snprintf(text, sizeof text, "%s+%#tx", site.dli_fname, (char *)last_trap - (char *)site.dli_fbase);
    return text;
}

const uint8_t *harness_follow_jump(const uint8_t *code) {
    if (code[0] == 0xeb)
        return code + 2 + (int8_t)code[1];
    ck_assert_uint_eq(code[0], 0xe9);
    int32_t displacement;
    memcpy(&displacement, code + 1, sizeof displacement);
    return code + 5 + displacement;
}
