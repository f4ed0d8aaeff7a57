// Looking at the process and the machine before activation.
#include "shim/survey.h"

#include "sched/sched.h"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/rseq.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <unistd.h>

// Calls `visit` on each line. Not stdio: the caller may be the program's malloc, starting a thread.
static bool each_line(const char *path, void (*visit)(const char *line, void *argument), void *argument) {
    char buffer[2 * PATH_MAX];
    long fd = sys(SYS_open, path, O_RDONLY | O_CLOEXEC), got = 0;
    for (size_t held = 0; fd >= 0 && (got = sys(SYS_read, fd, buffer + held, sizeof buffer - held)) > 0;) {
        char *line = buffer, *end = buffer + held + got;
        for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
            *stop = '\0';
            visit(line, argument);
        }
        held = (size_t)(end - line) % sizeof buffer; // a line that fills the buffer is dropped
        memmove(buffer, line, held);
    }
    if (fd >= 0)
        sys(SYS_close, fd);
    return fd >= 0 && got == 0;
}

struct field {
    const char *prefix;
    long values[2];
};

static void take_field(const char *line, void *argument) {
    struct field *field = argument;
    char *rest = NULL;
    if (!text_skip(&line, field->prefix))
        return;
    field->values[0] = strtol(line, &rest, 10);
    field->values[1] = strtol(rest, NULL, 10);
}

// The numbers after `prefix` in a file; zeros if there are none.
static struct field read_field(const char *path, const char *prefix) {
    struct field field = {.prefix = prefix};
    each_line(path, take_field, &field);
    return field;
}

long survey_seccomp_filters(void) {
    if (sys(SYS_prctl, PR_GET_SECCOMP) <= 0)
        return 0;
    long filters = read_field("/proc/self/status", "Seccomp_filters:").values[0];
    return filters ? filters : 1;
}

static bool has_other_threads(void) {
    enum { LINKS_WITH_ONE_THREAD = 3 };
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 ? tasks.st_nlink > LINKS_WITH_ONE_THREAD
                                                : !__libc_single_threaded;
}

static bool has_note(const struct dl_phdr_info *object, const char *owner,
                     bool (*accepts)(const ElfW(Nhdr) *, const char *)) {
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
         segment++) {
        const char *at = (const char *)(object->dlpi_addr + segment->p_vaddr), *end = at + segment->p_memsz;
        size_t step = segment->p_align == 8 ? 7 : 3;
        while (segment->p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) <= end) {
            const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)at;
            const char *contents = at + ((sizeof *note + note->n_namesz + step) & ~step);
            at = contents + ((note->n_descsz + step) & ~step);
            if (at <= end && strncmp((const char *)(note + 1), owner, note->n_namesz) == 0 &&
                accepts(note, contents))
                return true;
        }
    }
    return false;
}

static bool is_go_build_id(const ElfW(Nhdr) * note, const char *contents) {
    enum { GO_BUILD_ID = 4 };
    (void)contents;
    return note->n_type == GO_BUILD_ID;
}

static int find_foreign_runtime(struct dl_phdr_info *object, size_t size, void *cause) {
    (void)size;
    if (strstr(object->dlpi_name, "/vgpreload_"))
        *(const char **)cause = "the program runs under valgrind";
    else if (has_note(object, "Go", is_go_build_id))
        *(const char **)cause = "the program has the Go runtime in it";
    return *(const char **)cause != NULL;
}

static const char *foreign_runtime(void) {
    const char *cause = NULL;
    dl_iterate_phdr(find_foreign_runtime, &cause);
    return cause;
}

// Weak, so that looking for them leaves dlerror alone.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern char __asan_init[] __attribute__((weak)), __tsan_init[] __attribute__((weak)),
    __msan_init[] __attribute__((weak)), __lsan_init[] __attribute__((weak));
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static bool has_shadow_stack(void) {
    enum { SHADOW_STACK_STATUS = 0x5005 };
    uint64_t features = 0;
    return sys(SYS_arch_prctl, SHADOW_STACK_STATUS, &features) == 0 && features & 1;
}

static bool has_own_rseq(void) {
    static _Alignas(32) struct rseq trial;
    if (__rseq_size)
        return false;
    long result = sys(SYS_rseq, &trial, sizeof trial, 0, RSEQ_SIG);
    if (result == 0)
        sys(SYS_rseq, &trial, sizeof trial, RSEQ_FLAG_UNREGISTER, RSEQ_SIG);
    return result == -EINVAL;
}

static bool has_xsave(void) {
    unsigned unused = 0, features = 0;
    return __get_cpuid(1, &unused, &unused, &features, &unused) && features & bit_OSXSAVE;
}

const char *survey_obstacle(long inherited_filters) {
    const char *cause = foreign_runtime();
    if (cause)
        return cause;
    if (survey_seccomp_filters() > inherited_filters)
        return "the program has installed a seccomp filter";
    if (__asan_init || __tsan_init || __msan_init || __lsan_init)
        return "the program is built with a sanitizer";
    if (!(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) || !has_xsave())
        return "the processor or the kernel lacks FSGSBASE or XSAVE";
    if (has_shadow_stack())
        return "the program uses shadow stacks";
    if (has_other_threads())
        return "a thread already exists";
    if (cpu_self_base())
        return "the program uses the GS register";
    if (has_own_rseq())
        return "the program has its own restartable sequences (rseq)";
    return NULL;
}

struct quota {
    long cpus;
};

// A limit anywhere above the process's own group counts too.
static void apply_quotas(const char *root, const char *group, bool version_2, struct quota *quota) {
    char directory[PATH_MAX], path[PATH_MAX + 32];
    text_format(directory, sizeof directory, "%s%s", root, group);
    for (char *slash = strchr(directory, '\0'); slash && slash >= directory + strlen(root);
         slash = strrchr(directory, '/')) {
        *slash = '\0';
        text_format(path, sizeof path, "%s/%s", directory, version_2 ? "cpu.max" : "cpu.cfs_quota_us");
        struct field limit = read_field(path, "");
        text_format(path, sizeof path, "%s/cpu.cfs_period_us", directory);
        long period = version_2 || limit.values[0] <= 0 ? limit.values[1] : read_field(path, "").values[0];
        long cpus = limit.values[0] > 0 && period > 0 ? (limit.values[0] + period - 1) / period : LONG_MAX;
        quota->cpus = cpus < quota->cpus ? cpus : quota->cpus;
    }
}

static void take_group(const char *line, void *quota) {
    const char *controllers = strchr(line, ':'), *group = controllers ? strchr(controllers + 1, ':') : NULL;
    if (!group)
        return;
    const char *cpu = strstr(controllers, "cpu,") ? strstr(controllers, "cpu,") : strstr(controllers, "cpu:");
    const char *below = strcmp(group + 1, "/") == 0 ? "" : group + 1;
    if (group == controllers + 1)
        apply_quotas("/sys/fs/cgroup", below, true, quota);
    else if (cpu && cpu < group)
        apply_quotas("/sys/fs/cgroup/cpu", below, false, quota);
}

long survey_procs(void) {
    cpu_set_t allowed[8];
    long cpus = sched_getaffinity(0, sizeof allowed, allowed) == 0 ? CPU_COUNT_S(sizeof allowed, allowed) : 1;
    struct quota quota = {WEFT_MAX_PROCS};
    if (cpus > 2)
        each_line("/proc/self/cgroup", take_group, &quota);
    quota.cpus = quota.cpus > 2 ? quota.cpus : 2;
    return cpus < quota.cpus ? cpus : quota.cpus;
}

bool survey_memory_is_rationed(void) {
    enum { STRICT_OVERCOMMIT = 2 };
    struct rlimit space = {0}, data = {0};
    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_DATA, &data);
    return space.rlim_cur != RLIM_INFINITY || data.rlim_cur != RLIM_INFINITY ||
           read_field("/proc/sys/vm/overcommit_memory", "").values[0] == STRICT_OVERCOMMIT;
}

static void take_mapping(const char *line, void *found) {
    char *rest = NULL;
    uintptr_t start = strtoul(line, &rest, 16), end = *rest == '-' ? strtoul(rest + 1, &rest, 16) : 0;
    if (end && strnlen(rest, 5) == 5 && rest[4] == 's')
        ((void (*)(uintptr_t, uintptr_t))found)(start, end);
}

bool survey_shared_mappings(void (*found)(uintptr_t start, uintptr_t end)) {
    return each_line("/proc/self/maps", take_mapping, (void *)found);
}

static bool needs_avx(const ElfW(Nhdr) * note, const char *contents) {
    const uint32_t *property = (const uint32_t *)contents; // type, size, value
    for (;
         note->n_type == NT_GNU_PROPERTY_TYPE_0 && (const char *)(property + 3) <= contents + note->n_descsz;
         property += 2 + (property[1] + 7) / 8 * 2)
        if (property[0] == GNU_PROPERTY_X86_ISA_1_NEEDED)
            return property[2] >= GNU_PROPERTY_X86_ISA_1_V3;
    return false;
}

static int find_code(struct dl_phdr_info *object, size_t size, void *argument) {
    struct code *code = argument;
    (void)size;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
         segment++) {
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && code->start - start < segment->p_memsz) {
            *code = (struct code){start, start + segment->p_memsz, !has_note(object, "GNU", needs_avx)};
            return 1;
        }
    }
    return 0;
}

struct code survey_code(const void *address) {
    struct code code = {(uintptr_t)address, (uintptr_t)address, false};
    dl_iterate_phdr(find_code, &code);
    return code;
}
