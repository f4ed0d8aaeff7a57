// `weft ps`: lists the processes that have Weft loaded.
#include "tools/cli.h"
#include "tools/commands.h"
#include "tools/inspect/process.h"
#include "tools/inspect/words.h"
#include "tools/measure/procfs.h"
#include "tools/table.h"

#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

static const struct argp argp = {
    .doc =
        "List the processes that have Weft loaded: active, with no threads yet, off, or stood down and why.\v"
        "Only root sees other users' processes.\n\nExample:\n  weft ps",
};

static void add_row(struct table *table, pid_t pid, pid_t tid, const struct snapshot *snapshot) {
    bool active = snapshot && snapshot->root.status == WEFT_ACTIVE;
    long kernel_threads = active ? (long)snapshot->tally.kernel_threads : procfs_status(pid, "Threads:");
    char *status =
        snapshot ? words_status(&snapshot->root) : text_format("unreadable: see `weft stat %d`", pid);
    char *command = process_command(tid);
    table_cell(table, TEXT_PLAIN, "%d", pid);
    if (snapshot)
        table_cell(table, TEXT_PLAIN, "%ld", active ? (long)snapshot->tally.threads : kernel_threads);
    else
        table_cell(table, TEXT_PLAIN, "?");
    table_cell(table, TEXT_PLAIN, "%ld", kernel_threads);
    table_cell(table, active ? TEXT_GOOD : TEXT_PLAIN, "%s", status);
    table_cell(table, TEXT_PLAIN, "%s", command);
    free(command);
    free(status);
}

static void skip_process(void *resume) {
    longjmp(*(jmp_buf *)resume, 1);
}

// One process that is damaged, or exits just now, must not end the list.
static bool try_fill(struct snapshot *snapshot, struct target *target) {
    jmp_buf resume;
    target->on_failure = skip_process;
    target->context = &resume;
    if (setjmp(resume))
        return false;
    snapshot_fill(snapshot, target, SNAPSHOT_WHOLE);
    return true;
}

static void examine(struct table *table, pid_t pid) {
    char *problem = NULL;
    bool loaded = false;
    struct target *target = target_try_process(pid, &problem, &loaded);
    struct snapshot *snapshot = snapshot_new();
    bool readable = target && try_fill(snapshot, target);
    if (readable || (loaded && procfs_status(pid, "VmSize:") >= 0))
        add_row(table, pid, target ? target->tid : pid, readable ? snapshot : NULL);
    snapshot_free(snapshot);
    if (target)
        target_close(target);
    free(problem);
}

int ps_main(int argc, char **argv) {
    cli_parse(&argp, argc, argv, NULL);
    if (access("/proc/self", F_OK) != 0)
        cli_fail(EXIT_FAILURE, "cannot list processes: /proc is not mounted");
    struct table *table = table_new("rrrll");
    static const char *const headings[] = {"PID", "THREADS", "KERNEL", "STATUS", "COMMAND"};
    for (size_t i = 0; i < sizeof headings / sizeof *headings; i++)
        table_cell(table, TEXT_BOLD, "%s", headings[i]);
    pid_t *pids = procfs_processes();
    for (const pid_t *pid = pids; *pid; pid++) {
        if (*pid != getpid())
            examine(table, *pid);
    }
    free(pids);
    table_finish(table, stdout);
    return EXIT_SUCCESS;
}
