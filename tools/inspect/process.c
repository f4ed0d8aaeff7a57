// Reads a live process through /proc and process_vm_readv, neither of which stops it.
#include "tools/inspect/process.h"

#include "tools/cli.h"
#include "tools/measure/procfs.h"
#include "tools/text.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

static FILE *open_file(pid_t id, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", id, name);
    return fopen(path, "re");
}

char *process_command(pid_t id) {
    char line[256] = "";
    FILE *file = open_file(id, "cmdline");
    size_t size = file ? fread(line, 1, sizeof line - 1, file) : 0;
    if (file)
        fclose(file);
    while (size > 0 && !line[size - 1])
        size--;
    for (size_t i = 0; i < size; i++) {
        if (!line[i])
            line[i] = ' ';
    }
    return text_format("%s", line);
}

static bool choose_thread(struct target *target) {
    pid_t thread = procfs_living_thread(target->pid);
    if (thread)
        target->tid = thread;
    else
        target->error = ESRCH;
    return thread != 0;
}

// "START-END PERMISSIONS OFFSET DEVICE INODE PATH". Returns the path, or NULL for another kind of line.
static char *parse_mapping(char *line, struct mapping *mapping) {
    char *rest = NULL;
    uint64_t start = strtoull(line, &rest, 16);
    if (*rest != '-')
        return NULL;
    mapping->start = start;
    mapping->end = strtoull(rest + 1, &rest, 16);
    mapping->may_hold_data = strncmp(rest, " rw-p", strlen(" rw-p")) == 0;
    mapping->offset = strtoull(rest + strlen(" rwxp"), &rest, 16);
    rest = strchrnul(rest + 1, ' ');
    rest += strspn(rest, " 0123456789");
    rest[strcspn(rest, "\n")] = '\0';
    return rest;
}

bool process_list_mappings(struct target *target) {
    if (!choose_thread(target))
        return false;
    FILE *maps = open_file(target->tid, "maps");
    if (!maps) {
        target->error = errno == ENOENT ? ESRCH : errno;
        return false;
    }
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, maps) > 0;) {
        struct mapping mapping = {0};
        const char *path = parse_mapping(line, &mapping);
        if (path && (*path == '/' || strcmp(path, "[vdso]") == 0))
            target_add_mapping(target, mapping, path);
    }
    free(line);
    fclose(maps);
    return true;
}

uint64_t process_resident_bytes(const struct target *target, const uint64_t *addresses, size_t count) {
    FILE *smaps = open_file(target->tid, "smaps");
    if (!smaps)
        return 0;
    uint64_t total = 0;
    size_t next = 0;
    struct mapping mapping = {0};
    char *line = NULL;
    for (size_t room = 0; next < count && getline(&line, &room, smaps) > 0;) {
        long kilobytes = parse_mapping(line, &mapping) ? -1 : procfs_field(line, "Rss:");
        while (next < count && addresses[next] < mapping.start)
            next++;
        if (kilobytes > 0 && next < count && addresses[next] < mapping.end)
            total += kilobytes * 1024;
    }
    free(line);
    fclose(smaps);
    return total;
}

static int64_t monotonic_offset(const char *process) {
    char *offsets = procfs_read("/proc/%s/timens_offsets", process);
    char *rest = offsets ? strstr(offsets, "monotonic") : NULL;
    int64_t seconds = rest ? strtoll(rest + strlen("monotonic"), &rest, 10) : 0;
    int64_t nanoseconds = rest ? strtoll(rest, NULL, 10) : 0;
    free(offsets);
    return seconds * 1000000000 + nanoseconds;
}

bool process_open(struct target *target) {
    long leader = procfs_status(target->pid, "Tgid:"); // the user may have named any of its threads
    if (leader < 0) {
        target->error = ENOENT;
        return false;
    }
    target->pid = leader;
    if (procfs_status(leader, "Kthread:") == 1)
        return true;
    bool listed = process_list_mappings(target);
    char *id = text_format("%d", target->tid);
    target->clock_offset = monotonic_offset(id) - monotonic_offset("self");
    free(id);
    return listed;
}

typedef ssize_t copier(pid_t, const struct iovec *, unsigned long, const struct iovec *, unsigned long,
                       unsigned long);

static ssize_t copy(struct target *target, copier *call, const struct iovec *local,
                    const struct iovec *remote, size_t count) {
    ssize_t size = 0;
    do {
        size = call(target->tid, local, count, remote, count, 0);
        target->error = size < 0 ? errno : 0;
    } while (target->error == ESRCH && choose_thread(target));
    return size;
}

void process_gather(struct target *target, struct transfer *transfers, size_t count) {
    struct iovec local[IOV_MAX], remote[IOV_MAX];
    for (size_t i = 0; i < count; i++)
        transfers[i].got = 0;
    while (count > 0) {
        size_t batch = MIN(count, IOV_MAX);
        for (size_t i = 0; i < batch; i++) {
            local[i] = (struct iovec){transfers[i].buffer, transfers[i].size};
            remote[i] = (struct iovec){(void *)transfers[i].address, transfers[i].size};
        }
        ssize_t size = copy(target, process_vm_readv, local, remote, batch);
        if (size < 0 && target->error != EFAULT)
            return;
        // The kernel stops at the first page that it cannot read. The next batch starts after that transfer.
        size_t left = MAX(size, 0);
        for (bool whole = true; whole && batch > 0; batch--, count--, transfers++) {
            transfers->got = MIN(left, transfers->size);
            left -= transfers->got;
            whole = transfers->got == transfers->size;
        }
    }
}

bool process_write(struct target *target, uint64_t address, const void *buffer, size_t size) {
    struct iovec local = {(void *)buffer, size}, remote = {(void *)address, size};
    return copy(target, process_vm_writev, &local, &remote, 1) == (ssize_t)size;
}
