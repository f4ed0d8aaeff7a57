// The coordinator: starts the workers, takes them through the phases together and adds up their tallies.
#include "tools/load/load.h"

#include "tools/cli.h"
#include "tools/load/worker.h"
#include "tools/measure/watch.h"
#include "tools/text.h"

#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SPARE_FILES = 16 }; // what a process needs besides its connections

const struct load_error_name load_error_names[LOAD_ERRORS] = {
    [LOAD_REFUSED] = {"refused", "refused"},
    [LOAD_DROPPED] = {"dropped", "dropped by the server"},
    [LOAD_TIMED_OUT] = {"timed_out", "timed out"},
    [LOAD_WRONG] = {"wrong_reply", "with a wrong reply"},
    [LOAD_BAD_STATUS] = {"bad_status", "with an HTTP status of 400 or more"},
    [LOAD_LOCAL] = {"client", "for want of files, ports or memory in the client"},
};

struct crew {
    const struct load_observer *observer;
    long count;
    struct worker_tally *tallies;
    pid_t pids[LOAD_MAX_WORKERS];
    int channels[LOAD_MAX_WORKERS];
};

long load_allow_connections(long connections) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    // A proxy has two sockets per connection, and a file server a socket and a file.
    limit.rlim_cur =
        MAX(limit.rlim_cur, MIN(limit.rlim_max, (rlim_t)(3 * connections + LOAD_MAX_WORKERS + SPARE_FILES)));
    setrlimit(RLIMIT_NOFILE, &limit);
    return MAX((long)limit.rlim_cur - SPARE_FILES, 1);
}

static long count_workers(const struct load_plan *plan) {
    long each = load_allow_connections(plan->connections);
    long needed = howmany(plan->connections, each);
    long most = MIN(LOAD_MAX_WORKERS, each); // the coordinator keeps a channel to each
    if (needed > most)
        cli_fail(EXIT_FAILURE, "the limit on open files (`ulimit -Hn`) is too low for %ld connections",
                 plan->connections);
    cpu_set_t cpus;
    long wanted = plan->processes;
    if (!wanted && sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        wanted = CPU_COUNT(&cpus) / 2;
    return MAX(needed, MIN(wanted, MIN(most, plan->connections)));
}

static void hire(struct crew *crew, const struct load_plan *plan, long index) {
    int ends[2];
    fflush(NULL);
    pid_t coordinator = getpid();
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 ? fork() : -1;
    if (pid < 0)
        cli_fail(EXIT_FAILURE, "cannot start a client process: %m");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != coordinator)
            _exit(EXIT_FAILURE);
        int channel = dup2(ends[1], STDIN_FILENO);
        closefrom(STDERR_FILENO + 1);
        worker_main(plan, index, crew->count, &crew->tallies[index], channel);
    }
    close(ends[1]);
    crew->pids[index] = pid;
    crew->channels[index] = ends[0];
}

static void dismiss(const struct crew *crew) {
    for (long i = 0; i < crew->count; i++)
        kill(crew->pids[i], SIGKILL);
    for (long i = 0; i < crew->count; i++) {
        waitpid(crew->pids[i], NULL, 0);
        close(crew->channels[i]);
    }
}

static long answers(const struct crew *crew, enum phase phase) {
    long sum = 0;
    for (long i = 0; i < crew->count; i++)
        sum += atomic_load_explicit(&crew->tallies[i].answers[phase], memory_order_relaxed);
    return sum;
}

static bool stalled(const struct crew *crew) {
    for (long i = 0; i < crew->count; i++) {
        if (crew->tallies[i].stalled)
            return true;
    }
    return false;
}

static bool run_phase(const struct crew *crew, enum phase phase) {
    static const char *const names[PHASES] = {"connecting", "warming up", "measuring", "rechecking"};
    const struct load_observer *observer = crew->observer;
    char token = 0;
    for (long i = 0; i < crew->count; i++)
        send(crew->channels[i], &token, 1, MSG_NOSIGNAL);
    for (long i = 0; i < crew->count;) {
        watch_step("%s, %ld replies", names[phase], answers(crew, phase));
        if (watch_wait(crew->channels[i], 0.1) && read(crew->channels[i++], &token, 1) != 1)
            cli_fail(EXIT_FAILURE, "a client process died; the machine may be out of memory");
        if (watch_interrupted() || (observer->carry_on && !observer->carry_on(observer->context)))
            return false;
    }
    return !stalled(crew);
}

static bool run_phases(const struct crew *crew, const struct load_plan *plan, struct load_result *result) {
    const struct load_observer *observer = crew->observer;
    double begin = watch_now();
    if (!run_phase(crew, PHASE_CONNECT) || answers(crew, PHASE_CONNECT) == 0)
        return false;
    result->connect_seconds = watch_now() - begin;
    if (answers(crew, PHASE_CONNECT) < plan->connections && observer->fell_short)
        observer->fell_short(observer->context);
    if (!run_phase(crew, PHASE_WARM_UP))
        return false;
    struct usage before = usage_sample(observer->server);
    if (!run_phase(crew, PHASE_MEASURE))
        return false;
    result->server = usage_sample(observer->server);
    result->server_cpu_seconds = fmax(result->server.cpu_seconds - before.cpu_seconds, 0);
    return run_phase(crew, PHASE_RECHECK);
}

static void add_up(const struct crew *crew, struct load_result *result) {
    struct histogram *latency = cli_allocated(calloc(1, sizeof *latency));
    for (const struct worker_tally *tally = crew->tallies; tally < crew->tallies + crew->count; tally++) {
        result->held += tally->held;
        result->reopened += tally->reopened;
        result->unsent += tally->unsent;
        result->seconds = fmax(result->seconds, tally->seconds);
        result->client_busy = fmax(result->client_busy, tally->busy);
        for (int kind = 0; kind < LOAD_ERRORS; kind++) {
            result->errors_by_kind[kind] += tally->errors[kind];
            result->errors += tally->errors[kind];
        }
        histogram_merge(latency, &tally->latency);
    }
    for (enum phase phase = PHASE_CONNECT; phase < PHASES; phase++)
        result->all_requests += answers(crew, phase);
    result->connections = answers(crew, PHASE_CONNECT);
    result->requests = answers(crew, PHASE_MEASURE);
    result->stalled = stalled(crew);
    result->p50_us = histogram_quantile(latency, 0.5) * 1e6;
    result->p99_us = histogram_quantile(latency, 0.99) * 1e6;
    result->p999_us = histogram_quantile(latency, 0.999) * 1e6;
    free(latency);
}

struct load_result load_run(const struct load_plan *plan, const struct load_observer *observer) {
    struct crew crew = {.observer = observer, .count = count_workers(plan)};
    size_t size = (size_t)crew.count * sizeof *crew.tallies;
    crew.tallies = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (crew.tallies == MAP_FAILED)
        cli_fail(EXIT_FAILURE, "cannot share memory with the client processes: %m");
    for (long i = 0; i < crew.count; i++)
        hire(&crew, plan, i);

    struct load_result result = {0};
    result.finished = run_phases(&crew, plan, &result);
    dismiss(&crew);
    add_up(&crew, &result);
    // The requests in flight at the end count, and so does the time to answer them, but not a long wait for
    // a few stragglers.
    double turn = plan->duration * (double)result.connections / (double)MAX(result.requests, 1);
    result.seconds = fmin(result.seconds, plan->duration + 2 * turn);
    munmap(crew.tallies, size);
    return result;
}

char *load_describe_errors(const struct load_result *result) {
    char *text = NULL;
    for (int kind = 0; kind < LOAD_ERRORS; kind++) {
        if (result->errors_by_kind[kind])
            text_append(&text, "%s%ld %s", text ? ", " : "", result->errors_by_kind[kind],
                        load_error_names[kind].phrase);
    }
    return text;
}
