// Runs one random program for each seed, each in a new process with its own scheduler settings, and is
// their watchdog. It starts no thread and is never preloaded, so it outlives whatever they do.
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "test/stress/dice.h"
#include "test/stress/number.h"
#include "test/stress/progress.h"

enum { MAX_JOBS = 64, MAX_FAILURES = 10, STATUS_EVERY = 10000 };

static const char USAGE[] = "usage: differential [OPTION...]\n"
                            "  --library PATH   preload this libweft.so (default: run natively)\n"
                            "  --first SEED     the first seed (1)\n"
                            "  --seeds N        how many seeds (1000)\n"
                            "  --repeat N       runs of each seed (1)\n"
                            "  --only STEP,...  generate only these kinds of step\n"
                            "  --jobs N         programs running at once (4)\n"
                            "  --timeout S      seconds after which a program has hung (60)\n";

static long first_seed = 1, seeds = 1000, repeat = 1, job_count = 4, timeout = 60;
static char *library, *only, self_path[PATH_MAX], program[PATH_MAX];

static struct job {
    pid_t pid; // also its process group; 0 while the slot is free
    long seed;
    time_t deadline;
    bool hung;
    int progress_fd;
    struct progress *progress;
} jobs[MAX_JOBS];

static time_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec;
}

struct settings {
    char procs[32], debug[48];
};

// A quarter of the seeds run without chaos, which would otherwise hide the scheduler's usual paths.
static struct settings settings_for(long seed) {
    static const int procs[] = {1, 2, 2, 3, 8};
    struct dice dice = {~(uint64_t)seed};
    struct settings settings = {.debug = "WEFT_DEBUG="};
    snprintf(settings.procs, sizeof settings.procs, "GOMAXPROCS=%d",
             procs[roll(&dice, sizeof procs / sizeof *procs)]);
    if (roll(&dice, 4))
        snprintf(settings.debug, sizeof settings.debug, "WEFT_DEBUG=chaos=%ld", seed);
    return settings;
}

static void become_program(const struct job *job) {
    struct settings settings = settings_for(job->seed);
    if (library) {
        setenv("LD_PRELOAD", library, 1);
        setenv("WEFT_REQUIRE", "1", 1);
        putenv(settings.procs);
        putenv(settings.debug);
    }
    char seed[24], fd[24];
    snprintf(seed, sizeof seed, "%ld", job->seed);
    snprintf(fd, sizeof fd, "--progress=%d", dup(job->progress_fd));
    execl(program, program, seed, fd, only ? "--only" : NULL, only, NULL);
    warn("%s", program);
    _exit(EXIT_USAGE);
}

static void start(struct job *job, long seed) {
    *job->progress = (struct progress){0};
    job->seed = seed;
    job->hung = false;
    job->deadline = now() + timeout;
    job->pid = fork();
    if (job->pid < 0)
        err(1, "fork");
    setpgid(job->pid, 0); // on both sides, so that the group exists whichever runs first
    if (job->pid == 0)
        become_program(job);
}

static void describe_failure(const struct job *job, int status) {
    printf("seed %ld FAILED: ", job->seed);
    if (job->hung)
        printf("still running after %ld s\n", timeout);
    else if (WIFSIGNALED(status))
        printf("%s\n", strsignal(WTERMSIG(status)));
    else
        printf("exit status %d%s\n", WEXITSTATUS(status), job->progress->finished ? "" : " before the end");
    for (int worker = 0; worker < MAX_WORKERS; worker++)
        if (*job->progress->activity[worker])
            printf("  worker %d was in %.*s\n", worker, ACTIVITY_SIZE, job->progress->activity[worker]);

    const char *only_option = only ? " --only " : "", *only_steps = only ? only : "";
    struct settings settings = settings_for(job->seed);
    printf("  repeat: %s --first %ld --seeds 1 --repeat 200%s%s", self_path, job->seed, only_option,
           only_steps);
    if (library)
        printf(" --library %s\n  alone:  LD_PRELOAD=%s WEFT_REQUIRE=1 %s %s ", library, library,
               settings.procs, settings.debug);
    else
        printf("\n  alone:  ");
    printf("%s %ld%s%s\n", program, job->seed, only_option, only_steps);
}

static void stop_all(void) {
    for (int i = 0; i < job_count; i++)
        if (jobs[i].pid > 0)
            kill(-jobs[i].pid, SIGKILL);
}

static long passed, failed;

static void check_on(struct job *job) {
    siginfo_t ended = {0};
    waitid(P_PID, job->pid, &ended, WEXITED | WNOHANG | WNOWAIT);
    job->hung = !ended.si_pid && now() > job->deadline;
    if (!ended.si_pid && !job->hung)
        return;
    kill(-job->pid, SIGKILL); // before reaping, while the group's number cannot be anyone else's
    int status;
    waitpid(job->pid, &status, 0);
    job->pid = 0;
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_USAGE)
        exit(EXIT_USAGE);
    if (status != 0 || !job->progress->finished) {
        failed++;
        describe_failure(job, status);
    } else if (++passed % STATUS_EVERY == 0) {
        printf("%ld passed so far\n", passed);
    }
}

static void parse_options(int argc, char **argv) {
    static const struct option options[] = {
        {"library", required_argument, NULL, 'l'}, {"first", required_argument, NULL, 'f'},
        {"seeds", required_argument, NULL, 's'},   {"repeat", required_argument, NULL, 'r'},
        {"only", required_argument, NULL, 'o'},    {"jobs", required_argument, NULL, 'j'},
        {"timeout", required_argument, NULL, 't'}, {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 'l':
            library = realpath(optarg, NULL);
            if (!library)
                err(EXIT_USAGE, "%s", optarg);
            break;
        case 'f':
            first_seed = parse_number("--first", optarg, INT_MAX / 2);
            break;
        case 's':
            seeds = parse_number("--seeds", optarg, INT_MAX / 2);
            break;
        case 'r':
            repeat = parse_number("--repeat", optarg, INT_MAX);
            break;
        case 'o':
            only = optarg;
            break;
        case 'j':
            job_count = parse_number("--jobs", optarg, MAX_JOBS);
            break;
        case 't':
            timeout = parse_number("--timeout", optarg, INT_MAX);
            break;
        default:
            fputs(USAGE, stderr);
            exit(EXIT_USAGE);
        }
    }
    if (optind < argc)
        errx(EXIT_USAGE, "unexpected argument '%s'\n%s", argv[optind], USAGE);
}

static void prepare(void) {
    if (!realpath("/proc/self/exe", self_path))
        err(1, "/proc/self/exe");
    snprintf(program, sizeof program, "%s/random-program", dirname(strdupa(self_path)));
    for (struct job *job = jobs; job < jobs + job_count; job++) {
        job->progress_fd = memfd_create("progress", MFD_CLOEXEC);
        if (ftruncate(job->progress_fd, sizeof *job->progress) < 0)
            err(1, "shared memory");
        job->progress =
            mmap(NULL, sizeof *job->progress, PROT_READ | PROT_WRITE, MAP_SHARED, job->progress_fd, 0);
        if (job->progress == MAP_FAILED)
            err(1, "mmap");
    }
    setlinebuf(stdout);
    atexit(stop_all);
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    prepare();
    sigset_t events;
    sigemptyset(&events);
    sigaddset(&events, SIGCHLD);
    sigaddset(&events, SIGHUP);
    sigaddset(&events, SIGINT);
    sigaddset(&events, SIGTERM);
    sigprocmask(SIG_BLOCK, &events, NULL);

    long runs = seeds * repeat, started = 0;
    time_t began = now();
    while (passed + failed < runs && failed < MAX_FAILURES) {
        for (int i = 0; i < job_count && started < runs; i++)
            if (!jobs[i].pid)
                start(&jobs[i], first_seed + started++ / repeat);
        int event = sigtimedwait(&events, NULL, &(struct timespec){.tv_sec = 1});
        if (event > 0 && event != SIGCHLD)
            break;
        for (int i = 0; i < job_count; i++)
            if (jobs[i].pid)
                check_on(&jobs[i]);
    }
    printf("%s: %ld passed, %ld failed, %ld not run, in %ld s\n", library ? "preloaded" : "native", passed,
           failed, runs - passed - failed, (long)(now() - began));
    return passed != runs;
}
