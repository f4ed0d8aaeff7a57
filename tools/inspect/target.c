// Opens a target, finds Weft's root in it, and explains failures. process.c and core.c supply the bytes.
#include "tools/inspect/target.h"

#include "sched/inspect.h"
#include "tools/array.h"
#include "tools/cli.h"
#include "tools/inspect/core.h"
#include "tools/inspect/process.h"
#include "tools/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

void target_gather(struct target *target, struct transfer *transfers, size_t count) {
    if (target->core)
        core_gather(target, transfers, count);
    else
        process_gather(target, transfers, count);
}

bool target_read(struct target *target, uint64_t address, void *buffer, size_t size) {
    struct transfer transfer = {.address = address, .buffer = buffer, .size = size};
    target_gather(target, &transfer, 1);
    return transfer.got == size;
}

static int compare_to_mapping(const void *key, const void *element) {
    uint64_t address = *(const uint64_t *)key;
    const struct mapping *mapping = element;
    return address < mapping->start ? -1 : address >= mapping->end;
}

ssize_t target_find_mapping(const struct target *target, uint64_t address) {
    const struct mapping *found =
        bsearch(&address, target->mappings, target->mapping_count, sizeof *found, compare_to_mapping);
    return found ? found - target->mappings : -1;
}

// Some linkers map a file's first page more than once, for several small segments in a row.
size_t target_first_mapping(const struct target *target, size_t index) {
    for (; index > 0; index--) {
        const struct mapping *mapping = &target->mappings[index], *below = mapping - 1;
        bool continues = mapping->offset != 0 || (below->offset == 0 && below->end == mapping->start);
        if (!continues || strcmp(below->path, mapping->path) != 0)
            break;
    }
    return index;
}

// The first page holds the program headers and the build ID, and cores keep it for this purpose.
static int open_if_same(char *path, const struct transfer *first_page) {
    struct stat status;
    char page[TARGET_PAGE] = "";
    bool regular = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    int fd = regular ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    free(path);
    if (fd < 0 ||
        (pread(fd, page, sizeof page, 0) > 0 && memcmp(page, first_page->buffer, first_page->got) == 0))
        return fd;
    close(fd);
    return -1;
}

int target_open_file(struct target *target, const struct mapping *mapping) {
    char page[TARGET_PAGE];
    struct transfer first = {.address = mapping->start, .buffer = page, .size = sizeof page};
    if (target->core) {
        first.got = core_read_dumped(target->core, first.address, page, sizeof page);
        return open_if_same(text_format("%s", mapping->path), &first);
    }
    target_gather(target, &first, 1);
    // map_files reaches even a deleted file, but only for a privileged caller.
    int tid = target->tid;
    int fd =
        open_if_same(text_format("/proc/%d/map_files/%lx-%lx", tid, mapping->start, mapping->end), &first);
    if (fd < 0)
        fd = open_if_same(text_format("/proc/%d/root%s", tid, mapping->path), &first);
    if (fd < 0)
        fd = open_if_same(text_format("/proc/%d/exe", tid), &first);
    return fd;
}

int64_t target_now(const struct target *target) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec + target->clock_offset;
}

void target_add_mapping(struct target *target, struct mapping mapping, const char *path) {
    static const char suffix[] = " (deleted)";
    size_t length = strlen(path);
    if (length > strlen(suffix) && strcmp(path + length - strlen(suffix), suffix) == 0)
        length -= strlen(suffix);
    mapping.path = cli_allocated(strndup(path, length));
    *APPEND(target->mappings, target->mapping_count) = mapping;
}

static void forget_mappings(struct target *target) {
    for (size_t i = 0; i < target->mapping_count; i++)
        free(target->mappings[i].path);
    free(target->mappings);
    target->mappings = NULL;
    target->mapping_count = 0;
}

void target_refresh(struct target *target) {
    forget_mappings(target);
    process_list_mappings(target);
}

void target_close(struct target *target) {
    forget_mappings(target);
    if (target->core)
        core_close(target->core);
    free(target->threads);
    free(target->failure);
    free(target->name);
    free(target);
}

static bool is_library_data(const struct mapping *mapping) {
    return mapping->may_hold_data &&
           strncmp(basename(mapping->path), "libweft.so", strlen("libweft.so")) == 0;
}

static bool has_library(const struct target *target) {
    for (size_t i = 0; i < target->mapping_count; i++) {
        if (is_library_data(&target->mappings[i]))
            return true;
    }
    return false;
}

// Searches for the magic number rather than the symbol: a core has no symbol table, and the file that has one
// may be gone. The search runs downwards, so it meets the data before code that could mention the number.
static uint64_t find_root(struct target *target) {
    for (size_t i = target->mapping_count; i-- > 0;) {
        const struct mapping *mapping = &target->mappings[i];
        if (!is_library_data(mapping))
            continue;
        uint64_t words[TARGET_PAGE / sizeof(uint64_t)];
        for (uint64_t page = mapping->start; page < mapping->end; page += sizeof words) {
            if (!target_read(target, page, words, sizeof words))
                break;
            for (size_t word = 0; word < sizeof words / sizeof *words; word++) {
                if (words[word] == WEFT_MAGIC)
                    return page + word * sizeof *words;
            }
        }
    }
    return 0;
}

static char *explain_denial(const struct target *target) {
    return text_format(
        "not permitted to inspect %s: that takes the right to ptrace it, which root has, and its "
        "own user too unless kernel.yama.ptrace_scope or a change of user forbids it",
        target->name);
}

static char *explain_damage(const struct target *target, const char *what) {
    if (target->core && core_is_truncated(target->core))
        return text_format("the core of %s is cut short (see `ulimit -c`): %s", target->name, what);
    if (target->error == ESRCH)
        return text_format("%s has exited", target->name);
    if (target->error == EPERM || target->error == EACCES)
        return explain_denial(target);
    return text_format("Weft's records in %s are corrupted: %s", target->name, what);
}

// Returns what is wrong, or NULL.
static char *attach(struct target *target) {
    if (!has_library(target))
        return text_format("%s does not have Weft loaded; start it with `weft run`", target->name);
    uint32_t layout = 0;
    target->root = find_root(target);
    if (!target->root ||
        !target_read(target, target->root + offsetof(struct weft_root, layout), &layout, sizeof layout))
        return explain_damage(target, "the root is missing");
    if (layout != WEFT_LAYOUT)
        return text_format("%s has another version of Weft (layout %u, where this command reads %d); use the "
                           "weft command that came with its library",
                           target->name, layout, WEFT_LAYOUT);
    return NULL;
}

struct target *target_try_process(pid_t pid, char **problem, bool *loaded) {
    struct target *target = cli_allocated(calloc(1, sizeof *target));
    target->name = text_format("process %d", pid);
    target->pid = target->tid = pid;
    if (process_open(target))
        *problem = attach(target);
    else if (target->error != ENOENT)
        *problem = explain_damage(target, strerror(target->error));
    else if (access("/proc/self", F_OK) == 0)
        *problem = text_format("there is no process %d", pid);
    else
        *problem = text_format("cannot inspect %s: /proc is not mounted", target->name);
    *loaded = has_library(target);
    if (!*problem)
        return target;
    target_close(target);
    return NULL;
}

struct target *target_open_process(pid_t pid) {
    char *problem = NULL;
    struct target *target = target_try_process(pid, &problem, &(bool){false});
    if (!target)
        cli_fail(EXIT_FAILURE, "%s", problem);
    return target;
}

struct target *target_open_core(const char *path) {
    struct target *target = cli_allocated(calloc(1, sizeof *target));
    target->name = text_format("the process in %s", path);
    core_open(target, path);
    char *problem = attach(target);
    if (problem)
        cli_fail(EXIT_FAILURE, "%s", problem);
    return target;
}

static _Noreturn void give_up(struct target *target, char *message) {
    target->failure = message;
    if (target->on_failure)
        target->on_failure(target->context);
    cli_fail(EXIT_FAILURE, "%s", message);
}

void target_fail(struct target *target, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *message = text_vformat(format, arguments);
    va_end(arguments);
    char *whole = text_format("%s %s", target->name, message);
    free(message);
    give_up(target, whole);
}

void target_reject(struct target *target, const char *what) {
    uint64_t magic = 0;
    target->error = 0;
    target_read(target, target->root, &magic, sizeof magic);
    if (!target->core && magic != WEFT_MAGIC && (target->error == 0 || target->error == EFAULT)) {
        target_refresh(target);
        ssize_t home = target_find_mapping(target, target->root);
        if (target->mapping_count > 0 && (home < 0 || !is_library_data(&target->mappings[home])))
            target_fail(target, "has executed another program");
    }
    give_up(target, explain_damage(target, what));
}
