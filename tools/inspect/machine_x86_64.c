// Registers, stubs and processor features on x86-64.
#include "tools/inspect/machine.h"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <string.h>
#include <sys/auxv.h>

static struct weft_registers convert(const struct user_regs_struct *thread) {
    return (struct weft_registers){.r8 = thread->r8,
                                   .r9 = thread->r9,
                                   .r10 = thread->r10,
                                   .r11 = thread->r11,
                                   .r12 = thread->r12,
                                   .r13 = thread->r13,
                                   .r14 = thread->r14,
                                   .r15 = thread->r15,
                                   .rdi = thread->rdi,
                                   .rsi = thread->rsi,
                                   .rbp = thread->rbp,
                                   .rbx = thread->rbx,
                                   .rdx = thread->rdx,
                                   .rax = thread->rax,
                                   .rcx = thread->rcx,
                                   .rsp = thread->rsp,
                                   .rip = thread->rip,
                                   .flags = thread->eflags};
}

// The runtime's entry has saved every register by the time it moves to the M's stack.
static bool is_entering(struct target *target, uint64_t entry, uint64_t pc) {
    static const uint8_t load_stack[] = {0x65, 0x48, 0x8b, 0x24, 0x25}; // mov rsp, gs:[...]
    uint8_t code[256];
    if (pc - entry >= sizeof code || !target_read(target, entry, code, sizeof code))
        return false;
    const uint8_t *found = memmem(code, sizeof code, load_stack, sizeof load_stack);
    return found && pc - entry <= (uint64_t)(found - code);
}

// The way out keeps the G's address in rcx, and loads rcx last. It is in the same mapping as the entry.
static bool is_leaving(const struct target *target, const struct g_copy *g, uint64_t entry,
                       const struct user_regs_struct *thread) {
    const struct weft_registers *saved = &g->g.regs;
    return target_find_mapping(target, thread->rip) == target_find_mapping(target, entry) &&
           (thread->rcx == g->address || (thread->rcx == saved->rcx && thread->rsp == saved->rsp));
}

// `in_runtime` changes a few instructions before the registers have moved, in either direction.
struct weft_registers machine_registers(struct target *target, const struct g_copy *g, const struct weft_m *m,
                                        const struct user_regs_struct *thread) {
    struct weft_registers regs = convert(thread);
    if (is_entering(target, (uint64_t)m->entry, regs.rip))
        regs.rip = regs.rcx;
    else if (m->in_runtime || is_leaving(target, g, (uint64_t)m->entry, thread))
        regs = g->g.regs;
    return regs;
}

uint64_t machine_m_address(const struct user_regs_struct *thread) {
    return thread->gs_base;
}

uint64_t machine_stack_pointer(const struct weft_registers *regs) {
    return regs->rsp;
}

// libunwind numbers the registers as DWARF does.
const uint64_t *machine_register(const struct weft_registers *regs, int number) {
    const uint64_t *const by_number[] = {&regs->rax, &regs->rdx, &regs->rcx, &regs->rbx, &regs->rsi,
                                         &regs->rdi, &regs->rbp, &regs->rsp, &regs->r8,  &regs->r9,
                                         &regs->r10, &regs->r11, &regs->r12, &regs->r13, &regs->r14,
                                         &regs->r15, &regs->rip};
    return (size_t)number < sizeof by_number / sizeof *by_number ? by_number[number] : NULL;
}

// A stub is a few instructions copied from before a `syscall`, which share its frame, and then
// `lea rcx, [the address after that syscall]` and `jmp gs:[0]`.
void machine_leave_stub(struct target *target, struct weft_registers *regs) {
    static const uint8_t lea[] = {0x48, 0x8d, 0x0d}, jump[] = {0x65, 0xff, 0x24, 0x25, 0, 0, 0, 0};
    enum { LEA_LENGTH = 7, SYSCALL_LENGTH = 2, REACH = 128 };
    if (target_find_mapping(target, regs->rip) >= 0)
        return;
    uint8_t code[REACH];
    struct transfer transfer = {.address = regs->rip - LEA_LENGTH, .buffer = code, .size = sizeof code};
    target_gather(target, &transfer, 1);
    const uint8_t *found = memmem(code, transfer.got, jump, sizeof jump);
    if (!found || found - code < LEA_LENGTH || memcmp(found - LEA_LENGTH, lea, sizeof lea) != 0)
        return;
    int32_t displacement = 0;
    memcpy(&displacement, found - sizeof displacement, sizeof displacement);
    regs->rip = transfer.address + (found - code) + displacement - SYSCALL_LENGTH;
}

const char *machine_missing_feature(void) {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    if (!(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE))
        return "FSGSBASE";
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSXSAVE) ? NULL : "XSAVE";
}
