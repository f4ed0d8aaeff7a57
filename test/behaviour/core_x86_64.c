// A crash leaves a core that points at the crash, and not at whatever passed the signal on.
#include "test/support/support.h"

#include <elf.h>
#include <sys/param.h>
#include <sys/procfs.h>
#include <sys/user.h>

enum { BAD_ADDRESS = 0x1234, CORE_LIMIT = 4 * MIB }; // the notes come first, so the rest may be cut off

long load_byte(long address);
__asm__(".pushsection .text; load_byte: movzbl (%rdi), %eax; ret; .popsection");

static bool cores_stay_here(void) {
    struct rlimit limit;
    const char *pattern = slurp("/proc/sys/kernel/core_pattern");
    return pattern && strcmp(pattern, "core\n") == 0 && getrlimit(RLIMIT_CORE, &limit) == 0 &&
           limit.rlim_max >= CORE_LIMIT;
}

static long crash_beside_other_threads(long unused) {
    set_limit(RLIMIT_CORE, CORE_LIMIT);
    start_sleeper();
    return in_thread(load_byte, BAD_ADDRESS);
}

static const char *crash_and_read_core(void) {
    static char core[CORE_LIMIT] __attribute__((aligned(8)));
    char directory[] = P_tmpdir "/core-XXXXXX", name[32] = "core";
    EXPECT(mkdtemp(directory));
    OK(chdir(directory));
    pid_t child = start_child(crash_beside_other_threads, 0);
    EXPECT_EQ(finish_child(child), -SIGSEGV);
    if (access(name, F_OK) != 0)
        snprintf(name, sizeof name, "core.%d", child);
    MUST(read(MUST(open(name, O_RDONLY)), core, sizeof core));
    OK(unlink(name) || rmdir(directory));
    return core;
}

static size_t padded(size_t size) {
    return roundup(size, sizeof(Elf64_Word));
}

// The first note of each type is about the thread that crashed.
static const void *first_note(const char *core, unsigned type) {
    const Elf64_Phdr *notes = (const Elf64_Phdr *)(core + ((const Elf64_Ehdr *)core)->e_phoff);
    EXPECT_EQ(notes->p_type, PT_NOTE);
    for (const char *at = core + notes->p_offset; at < core + notes->p_offset + notes->p_filesz;) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)at;
        const char *contents = at + sizeof *note + padded(note->n_namesz);
        if (note->n_type == type)
            return contents;
        at = contents + padded(note->n_descsz);
    }
    FAIL("the core has no note of type %u", type);
}

TEST(a_core_shows_the_faulting_instruction_and_address, .needs = cores_stay_here) {
    struct elf_prstatus status;
    struct user_regs_struct registers;
    siginfo_t info;
    const char *core = crash_and_read_core();
    memcpy(&status, first_note(core, NT_PRSTATUS), sizeof status);
    memcpy(&registers, status.pr_reg, sizeof registers);
    memcpy(&info, first_note(core, NT_SIGINFO), sizeof info);
    EXPECT_EQ(registers.rip, load_byte);
    EXPECT_EQ(registers.rdi, BAD_ADDRESS);
    EXPECT(info.si_signo == SIGSEGV && info.si_code == SEGV_MAPERR && info.si_addr == (void *)BAD_ADDRESS);
}
