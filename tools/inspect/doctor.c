// `weft doctor`: checks that this machine can run Weft, and hold a number of connections with a thread each.
#include "sched/settings.h"
#include "tools/cli.h"
#include "tools/commands.h"
#include "tools/executable.h"
#include "tools/inspect/machine.h"
#include "tools/measure/limit.h"
#include "tools/measure/procfs.h"
#include "tools/text.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { OPTION_CONNECTIONS = 256 };
enum {
    DEFAULT_CONNECTIONS = 10000,
    MAX_CONNECTIONS = 10000000,
    SPARE_FILES = 100,     // for the program's own files, and Weft's
    SPARE_MAPPINGS = 5000, // for libraries, heaps and kernel threads
    CONNECTION_KB = 22,    // an idle thread, its page tables and its socket
    GOOD_BACKLOG = 4096,
    MIB = 1 << 20,
    STRICT_OVERCOMMIT = 2,
    GUARD_INSTALL = 102, // MADV_GUARD_INSTALL, which older headers lack
};

struct request {
    long connections;
    char **command;
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct request *request = state->input;
    if (key == OPTION_CONNECTIONS)
        request->connections = cli_integer("--connections", value, 1, MAX_CONNECTIONS);
    else if (key == ARGP_KEY_ARG)
        request->command = cli_take_command(state);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp_option options[] = {
    {"connections", OPTION_CONNECTIONS, "N", 0, "Check the limits for N connections (default 10000)", 0},
    {0},
};

static const struct argp argp = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[-- COMMAND...]",
    .doc = "Check the kernel, glibc and limits, and whether COMMAND can be preloaded, and print the fix for "
           "each problem. Nothing is changed and COMMAND is not run.\v"
           "The exit status is 1 if any check fails; a warning does not count.\n\n"
           "Example:\n  weft doctor --connections 100000 -- stunnel",
};

enum verdict { OK, WARN, FAIL };

static bool failed;

// Prints one finding. Returns whether it needs a fix.
__attribute__((format(printf, 3, 4))) static bool finding(enum verdict verdict, const char *subject,
                                                          const char *format, ...) {
    static const char *const words[] = {[OK] = "ok", [WARN] = "warn", [FAIL] = "FAIL"};
    static const enum text_style styles[] = {[OK] = TEXT_GOOD, [WARN] = TEXT_BOLD, [FAIL] = TEXT_BAD};
    va_list arguments;
    va_start(arguments, format);
    char *safe = text_vformat_safe(format, arguments);
    va_end(arguments);
    printf("%s%-4s%s  %-10s  %s\n", text_style(stdout, styles[verdict]), words[verdict],
           text_style(stdout, TEXT_PLAIN), subject, safe);
    free(safe);
    failed |= verdict == FAIL;
    return verdict != OK;
}

__attribute__((format(printf, 1, 2))) static void fix(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("%18sfix: ", "");
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

static enum verdict unless(bool good, enum verdict otherwise) {
    return good ? OK : otherwise;
}

// The path under /proc/sys, for the caller to free.
static char *sysctl_path(const char *name) {
    char *path = text_format("/proc/sys/%s", name);
    for (char *dot = path; (dot = strchr(dot, '.'));)
        *dot = '/';
    return path;
}

// Says nothing of a setting that is hidden, as some are in containers.
static void check_sysctl(const char *subject, const char *name, long wanted, enum verdict otherwise) {
    char *path = sysctl_path(name);
    long value = procfs_number(path, "");
    free(path);
    if (value >= 0 &&
        finding(unless(value >= wanted, otherwise), subject, "%s is %ld; %ld wanted", name, value, wanted))
        fix("sysctl -w %s=%ld", name, wanted);
}

// Asks the kernel whether memory may become executable, as patched code must.
static bool may_patch_code(void) {
    size_t size = getpagesize();
    void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool allowed = mprotect(page, size, PROT_READ | PROT_EXEC) == 0;
    munmap(page, size);
    return allowed;
}

static void check_platform(void) {
    struct utsname system;
    uname(&system);
    bool recent = strverscmp(system.release, "5.11") >= 0;
    if (finding(unless(recent, FAIL), "kernel", "Linux %s; 5.11 or later needed", system.release))
        fix("boot Linux 5.11 or later");
    // Turning dispatch off, as it already is, fails only where there is none.
    if (recent && prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) != 0) {
        finding(FAIL, "kernel", "Syscall User Dispatch is refused: %m");
        fix("allow prctl(PR_SET_SYSCALL_USER_DISPATCH) in the sandbox or seccomp profile");
    }
    if (!may_patch_code()) {
        finding(FAIL, "kernel", "memory may not be made executable, so system calls cannot be redirected");
        fix("set MemoryDenyWriteExecute=no in the systemd unit, or allow execmem in the security policy");
    }
    const char *glibc = gnu_get_libc_version();
    if (finding(unless(strverscmp(glibc, "2.35") >= 0, FAIL), "glibc", "%s; 2.35 or later needed", glibc))
        fix("use a system or container image with glibc 2.35 or later");
    const char *missing = machine_missing_feature();
    if (finding(unless(!missing, FAIL), "processor", "%s %s", missing ? "lacks" : "has",
                missing ? missing : "FSGSBASE and XSAVE"))
        fix("remove nofsgsbase and noxsave from the kernel's command line; give a virtual machine its host's "
            "CPU model");
    bool mounted = access("/proc/self/maps", R_OK) == 0;
    if (finding(unless(mounted, FAIL), "/proc", "%s", mounted ? "mounted" : "not mounted"))
        fix("mount -t proc proc /proc");
}

static void complain(const char *name, const char *accepted) {
    finding(FAIL, "settings", "%s must be %s, not '%s'", name, accepted, getenv(name));
    fix("unset %s", name);
}

static void check_files(long connections) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t wanted = connections + SPARE_FILES;
    if (finding(unless(limit.rlim_cur >= wanted, FAIL), "open files",
                "the limit is %lu (hard: %lu); %lu wanted", limit.rlim_cur, limit.rlim_max, wanted)) {
        if (limit.rlim_max >= wanted)
            fix("ulimit -Sn %lu, or weft run --nofile %lu", wanted, wanted);
        else
            fix("prlimit --pid $$ --nofile=%lu as root, or LimitNOFILE=%lu in the systemd unit", wanted,
                wanted);
    }
    check_sysctl("open files", "fs.nr_open", (long)wanted, FAIL);
    check_sysctl("open files", "fs.file-max", (long)wanted, FAIL);
}

// Both count a stack's untouched pages.
static const struct {
    int resource;
    const char *what, *fix;
} space_limits[] = {
    {RLIMIT_AS, "address space", "ulimit -v unlimited, or LimitAS=infinity in the systemd unit"},
    {RLIMIT_DATA, "data", "ulimit -d unlimited, or LimitDATA=infinity in the systemd unit"},
};

enum { SPACE_LIMIT_COUNT = sizeof space_limits / sizeof *space_limits };

static rlim_t space_limit(size_t which) {
    struct rlimit limit;
    getrlimit(space_limits[which].resource, &limit);
    return limit.rlim_cur;
}

static bool overcommit_is_strict(void) {
    return procfs_number("/proc/sys/vm/overcommit_memory", "") == STRICT_OVERCOMMIT;
}

// Why the runtime would give each stack mappings of its own, or NULL.
static const char *obstacle_to_slabs(void) {
    size_t size = getpagesize();
    void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool has_guards = madvise(page, size, GUARD_INSTALL) == 0;
    munmap(page, size);
    if (!has_guards)
        return "no guard regions (Linux 6.13)";
    for (size_t i = 0; i < SPACE_LIMIT_COUNT; i++) {
        if (space_limit(i) != RLIM_INFINITY)
            return "address space or data is limited";
    }
    return overcommit_is_strict() ? "overcommit is strict" : NULL;
}

static void check_mappings(long connections) {
    const char *obstacle = obstacle_to_slabs();
    if (!obstacle) {
        finding(OK, "mappings", "the kernel has guard regions, so stacks share mappings");
        return;
    }
    finding(OK, "mappings", "%s, so each stack takes two mappings", obstacle);
    check_sysctl("mappings", "vm.max_map_count", 2 * connections + SPARE_MAPPINGS, FAIL);
}

static void check_network(long connections) {
    enum { FIRST_PORT = 1024, LAST_PORT = 65535 };
    char *range = procfs_read("/proc/sys/net/ipv4/ip_local_port_range"), *rest = NULL;
    if (range) {
        long low = strtol(range, &rest, 10), ports = strtol(rest, NULL, 10) - low + 1;
        if (finding(unless(ports >= connections, WARN), "ports",
                    "%ld for outgoing connections to one address; accepted ones need none", ports)) {
            if (connections <= LAST_PORT - FIRST_PORT + 1)
                fix("sysctl -w net.ipv4.ip_local_port_range='%d %d'", FIRST_PORT, LAST_PORT);
            else
                fix("spread outgoing connections over %ld addresses or ports",
                    howmany(connections, MAX(ports, 1)));
        }
    }
    free(range);
    check_sysctl("backlog", "net.core.somaxconn", MIN(connections, GOOD_BACKLOG), WARN);
}

static void check_memory(long connections) {
    long wanted = howmany(connections * CONNECTION_KB, 1024);
    long available = limit_spare_memory() / MIB, allowed = limit_cgroup_memory() / MIB;
    if (available > 0 && finding(unless(available >= wanted, FAIL), "memory",
                                 "%ld MiB available; idle connections take about %ld MiB", available, wanted))
        fix("free or add %ld MiB", wanted - available);
    if (allowed < wanted) {
        finding(FAIL, "memory", "the control group allows %ld MiB", allowed);
        fix("set MemoryMax in the systemd unit, or the container's --memory, above %ldM", wanted);
    }
}

// Stacks are mostly untouched address space, which strict overcommit and two limits count in full.
static void check_address_space(long connections) {
    pthread_attr_t defaults;
    size_t stack = 0;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(&defaults, &stack);
    pthread_attr_destroy(&defaults);
    long wanted = connections * (long)(stack / 1024);

    if (overcommit_is_strict()) {
        long room =
            procfs_number("/proc/meminfo", "CommitLimit:") - procfs_number("/proc/meminfo", "Committed_AS:");
        if (finding(unless(room >= wanted, FAIL), "overcommit",
                    "strict, with %ld MiB left; stacks reserve %ld MiB", room / 1024, wanted / 1024))
            fix("sysctl -w vm.overcommit_memory=0");
    } else {
        finding(OK, "overcommit", "not strict, so stacks cost only the pages that they touch");
    }
    for (size_t i = 0; i < SPACE_LIMIT_COUNT; i++) {
        if (space_limit(i) / 1024 >= (rlim_t)wanted)
            continue;
        finding(FAIL, "memory", "%s is limited to %lu MiB; stacks reserve %ld MiB", space_limits[i].what,
                space_limit(i) / MIB, wanted / 1024);
        fix("%s", space_limits[i].fix);
    }
}

static void check_command(const char *command, const struct settings *settings) {
    char *path = executable_find(command);
    if (!path) {
        finding(FAIL, "command", "cannot run %s: %m", command);
        fix("give the path of an executable file");
        return;
    }
    struct obstacle obstacle = executable_obstacle(path);
    if (obstacle.clause) {
        finding(FAIL, "command", "cannot be preloaded: %s", obstacle.clause);
        if (obstacle.privileged)
            fix("run a plain copy as the user that it needs; in a systemd unit, use User= and "
                "AmbientCapabilities=");
        else
            fix("use an x86-64 build that is dynamically linked against glibc");
    } else if (finding(unless(settings_select(settings, path), WARN), "command", "%s can be preloaded%s",
                       path, settings_select(settings, path) ? "" : ", but WEFT_ONLY does not name it")) {
        fix("add its name to WEFT_ONLY");
    }
    free(obstacle.clause);
    free(path);
}

int doctor_main(int argc, char **argv) {
    struct request request = {.connections = DEFAULT_CONNECTIONS};
    cli_parse(&argp, argc, argv, &request);
    printf("Checking for %ld connections, with a thread each.\n", request.connections);
    check_platform();
    struct settings settings;
    settings_load(&settings, complain);
    if (settings.off) {
        finding(WARN, "settings", "WEFT=off keeps threads native");
        fix("unset WEFT");
    }
    check_files(request.connections);
    check_mappings(request.connections);
    check_network(request.connections);
    check_memory(request.connections);
    check_address_space(request.connections);
    if (request.command)
        check_command(request.command[0], &settings);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
