// Adds up CPU time, threads and memory over a process tree.
#include "tools/measure/usage.h"

#include "tools/measure/procfs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

enum {
    KERNEL_STACK_BYTES = 16384, // THREAD_SIZE on x86-64
    STAT_CUTIME = 16,           // fields of /proc/PID/stat, counted from 1
    STAT_CSTIME = 17,
};

static double own_cpu(pid_t pid) {
    clockid_t clock = 0;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static double reaped_cpu(pid_t pid) {
    // The leader's own file has these fields too, and does not walk every thread.
    char *stat = procfs_read("/proc/%d/task/%d/stat", pid, pid);
    const char *space = stat ? strrchr(stat, ')') : NULL; // the name, field 2, may hold anything
    long ticks = 0;
    for (int field = 3; space && field <= STAT_CSTIME; field++) {
        space = strchr(space + 1, ' ');
        if (space && field >= STAT_CUTIME)
            ticks += strtol(space, NULL, 10);
    }
    free(stat);
    return (double)ticks / (double)sysconf(_SC_CLK_TCK);
}

static long bytes(const char *text, const char *key) {
    long kibibytes = procfs_field(text, key);
    return MAX(kibibytes, 0) * 1024;
}

// Maps that cannot be read, or that lack the stack because exit cut them short, prove nothing.
static bool may_have_weft(pid_t thread) {
    char *maps = procfs_read("/proc/%d/maps", thread);
    bool may = !maps || strstr(maps, "/libweft.so") || !strstr(maps, "[stack]");
    free(maps);
    return may;
}

static void add_process(struct usage *usage, pid_t pid, bool shares_pages) {
    pid_t thread = procfs_living_thread(pid);
    char *status = procfs_read("/proc/%d/status", thread);
    long threads = procfs_field(status, "Threads:");
    if (bytes(status, "VmRSS:") > 0) {
        // Proportional sizes count a page that forked processes share only once.
        char *rollup = shares_pages ? procfs_read("/proc/%d/smaps_rollup", thread) : NULL;
        usage->resident_bytes += rollup ? bytes(rollup, "Pss:") : bytes(status, "VmRSS:");
        free(rollup);
        usage->page_table_bytes += bytes(status, "VmPTE:");
        usage->processes++;
        usage->kernel_threads += threads;
        if (threads > 1 && (!usage->threaded || usage->weft_missing)) {
            usage->threaded = true;
            usage->weft_missing = !may_have_weft(thread);
        }
    }
    free(status);
}

struct usage usage_sample(struct tree tree) {
    struct usage usage = {0};
    if (!tree.root)
        return usage;
    pid_t *family = procfs_family(tree.root);
    const pid_t *members = family + tree.only_below;
    if (tree.only_below)
        usage.cpu_seconds = reaped_cpu(tree.root);
    for (const pid_t *pid = members; *pid; pid++) {
        usage.cpu_seconds += own_cpu(*pid) + reaped_cpu(*pid);
        add_process(&usage, *pid, members[1] != 0);
    }
    usage.kernel_stack_bytes = usage.kernel_threads * KERNEL_STACK_BYTES;
    free(family);
    return usage;
}

long usage_memory(const struct usage *usage) {
    return usage->resident_bytes + usage->page_table_bytes + usage->kernel_stack_bytes;
}
