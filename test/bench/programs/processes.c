// Whole programs, started as children. They inherit the environment, and with it any preloaded library.
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/bench/programs/workloads.h"

static void run_child(char *const argv[], const posix_spawn_file_actions_t *actions) {
    pid_t child;
    int status, error = posix_spawnp(&child, argv[0], actions, NULL, argv, environ);
    if (error == ENOENT)
        errx(EXIT_SKIPPED, "%s is not installed", argv[0]);
    require_zero(error, argv[0]);
    require(waitpid(child, &status, 0) == child && status == 0, argv[0]);
}

static void run_small_program(char *argument, long count) {
    char self[PATH_MAX], *path;
    require(realpath("/proc/self/exe", self), "realpath");
    require(asprintf(&path, "%s/small-program", dirname(self)) > 0, "asprintf");
    for (long i = 0; i < count; i++)
        run_child((char *[]){path, argument, NULL}, NULL);
    free(path);
}

static void with_thread(long count) {
    run_small_program("thread", count);
}

static void without_thread(long count) {
    run_small_program(NULL, count);
}

static double xz(long lines) {
    FILE *text = fdopen(memfd_create("text", 0), "w");
    require(text, "memfd_create");
    unsigned seed = 1;
    for (long i = 0; i < lines; i++)
        fprintf(text, "%d line %ld\n", rand_r(&seed), i);
    require(fseek(text, 0, SEEK_SET) == 0, "fseek");

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(text), STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    double start = wall_ns();
    run_child((char *[]){"xz", "-T4", "-1", "--block-size=256KiB", NULL}, &actions);
    return wall_ns() - start;
}

const struct workload process_workloads[] = {
    {"one-thread", "ns to run a small program that starts one thread", .repeat = with_thread},
    {"no-thread", "ns to run a small program that starts none", .repeat = without_thread},
    {"xz", "ns for xz to compress N lines on four threads", .measure = xz, 250000},
    {0},
};
