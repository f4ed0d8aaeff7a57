// Works out which limit is nearest.
#include "tools/measure/limit.h"

#include "tools/measure/procfs.h"
#include "tools/text.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    RESERVED_PIDS = 300, // the kernel does not reuse the lowest ids
    NEAR = 16,           // files, mappings or threads that may have been released since the failure
    NEAR_BYTES = 128 << 20,
};

struct room {
    const char *name;
    long limit, spare;
};

struct cgroup_limit {
    const char *name;
    const char *mount;
    const char *marker;      // what comes before the group's path in /proc/self/cgroup
    const char *most, *used; // files of the group; without `used`, the whole limit counts as spare
};

static const struct cgroup_limit PIDS = {"the cgroup's pids.max", "/sys/fs/cgroup", "0::", "pids.max",
                                         "pids.current"},
                                 PIDS_V1 = {"the cgroup's pids.max", "/sys/fs/cgroup/pids",
                                            ":pids:", "pids.max", "pids.current"},
                                 // A group's use includes the page cache, which gives way.
    MEMORY = {"the cgroup's memory.max", "/sys/fs/cgroup", "0::", "memory.max", NULL};

static void consider(struct room *tightest, const char *name, long limit, long used) {
    if (limit > 0 && limit - used < tightest->spare)
        *tightest = (struct room){name, limit, limit - used};
}

static long machine_threads(void) {
    char *load = procfs_read("/proc/loadavg");
    const char *slash = load ? strchr(load, '/') : NULL;
    long threads = slash ? strtol(slash + 1, NULL, 10) : 0;
    free(load);
    return threads;
}

static long cgroup_number(const char *mount, const char *group, const char *file) {
    char *text = procfs_read("%s%s/%s", mount, group, file);
    long number = procfs_field(text, "");
    free(text);
    return number;
}

// Every group above this process's has a say too. A limit of "max" is no number, and so is passed over.
static void consider_cgroups(struct room *tightest, const struct cgroup_limit *limit) {
    char *groups = procfs_read("/proc/self/cgroup");
    char *group = groups ? strstr(groups, limit->marker) : NULL;
    if (group) {
        group += strlen(limit->marker);
        for (char *end = strchrnul(group, '\n'); end; end = strrchr(group, '/')) {
            *end = '\0';
            consider(tightest, limit->name, cgroup_number(limit->mount, group, limit->most),
                     limit->used ? cgroup_number(limit->mount, group, limit->used) : 0);
        }
    }
    free(groups);
}

static long soft_limit(pid_t pid, int resource) {
    struct rlimit limit;
    return prlimit(pid, resource, NULL, &limit) == 0 && limit.rlim_cur < LONG_MAX ? (long)limit.rlim_cur : -1;
}

static long user_threads(void) {
    pid_t *all = procfs_processes();
    long threads = 0;
    for (const pid_t *pid = all; *pid; pid++) {
        char *status = procfs_read("/proc/%d/status", *pid);
        if (procfs_field(status, "Uid:") == (long)getuid())
            threads += procfs_field(status, "Threads:");
        free(status);
    }
    free(all);
    return threads;
}

static struct room thread_room(pid_t pid) {
    struct room tightest = {.spare = LONG_MAX};
    long threads = machine_threads();
    consider(&tightest, "kernel.pid_max", procfs_number("/proc/sys/kernel/pid_max", ""),
             threads + RESERVED_PIDS);
    consider(&tightest, "kernel.threads-max", procfs_number("/proc/sys/kernel/threads-max", ""), threads);
    if (getuid() != 0)
        consider(&tightest, "the limit on processes, ulimit -u", soft_limit(pid, RLIMIT_NPROC),
                 user_threads());
    consider_cgroups(&tightest, &PIDS);
    consider_cgroups(&tightest, &PIDS_V1);
    return tightest;
}

long limit_spare_threads(void) {
    return thread_room(0).spare;
}

long limit_cgroup_memory(void) {
    struct room tightest = {.spare = LONG_MAX};
    consider_cgroups(&tightest, &MEMORY);
    return tightest.spare;
}

long limit_spare_memory(void) {
    return procfs_number("/proc/meminfo", "MemAvailable:") * 1024;
}

static long count_files(pid_t pid) {
    char *pattern = text_format("/proc/%d/fd/*", pid);
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT, NULL, &found);
    long count = (long)found.gl_pathc;
    globfree(&found);
    free(pattern);
    return count;
}

static long count_mappings(pid_t pid) {
    char *maps = procfs_read("/proc/%d/maps", pid);
    long count = 0;
    for (const char *c = maps; c && *c; c++)
        count += *c == '\n';
    free(maps);
    return count;
}

static char *describe_if_near(struct room room, long near) {
    return room.spare <= near ? text_format("%s (%ld)", room.name, room.limit) : NULL;
}

static char *process_limit(pid_t pid) {
    struct room counted = {.spare = LONG_MAX};
    consider(&counted, "the limit on open files, ulimit -n", soft_limit(pid, RLIMIT_NOFILE),
             count_files(pid));
    consider(&counted, "vm.max_map_count", procfs_number("/proc/sys/vm/max_map_count", ""),
             count_mappings(pid));
    if (counted.spare <= NEAR)
        return describe_if_near(counted, NEAR);
    struct room space = {.spare = LONG_MAX};
    consider(&space, "the limit on address space, ulimit -v", soft_limit(pid, RLIMIT_AS) / 1024,
             procfs_status(pid, "VmSize:"));
    return describe_if_near(space, NEAR_BYTES / 1024);
}

char *limit_reached(struct tree tree) {
    if (!tree.root)
        return NULL;
    pid_t *family = procfs_family(tree.root);
    const pid_t *members = family + tree.only_below;
    char *limit = NULL;
    for (const pid_t *pid = members; *pid && !limit; pid++)
        limit = process_limit(*pid);
    if (!limit)
        limit = describe_if_near(thread_room(members[0]), NEAR);
    free(family);
    if (!limit && limit_spare_memory() < NEAR_BYTES)
        limit = text_format("the machine's memory");
    return limit;
}
