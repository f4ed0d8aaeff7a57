// Watching a running command, and the trial of a batch command.
#include "tools/ab/trial.h"

#include "tools/measure/watch.h"
#include "tools/text.h"

#include <math.h>
#include <sys/param.h>

// Samples are frequent at first, for short commands, and later seldom enough not to disturb.
static const double FIRST_PAUSE = 0.005, USUAL_PAUSE = 0.2; // seconds
static const double SAMPLING_SHARE = 0.02;                  // of the time, at most

// For what a batch command leaves running to end by itself.
static const double STRAGGLER_SECONDS = 0.1;

void trial_observe(struct trial *trial, struct usage usage) {
    long threads = MAX(trial->peak.kernel_threads, usage.kernel_threads);
    if (usage_memory(&usage) > usage_memory(&trial->peak))
        trial->peak = usage;
    trial->peak.kernel_threads = threads;
    trial->threaded |= usage.threaded;
    trial->weft_seen |= usage.threaded && !usage.weft_missing;
}

bool trial_follow(struct trial *trial, struct child *awaited, double seconds) {
    double begin = watch_now();
    double pause = FIRST_PAUSE;
    while (!child_wait(awaited, pause) && !child_exited(awaited)) {
        double now = watch_now();
        if (watch_interrupted() || now - begin > seconds || child_wait(&trial->child, 0))
            return child_exited(awaited);
        watch_step("running, %.0f s", now - begin);
        trial_observe(trial, usage_sample(trial->child.tree));
        pause = fmin(2 * pause, fmax(USUAL_PAUSE, (watch_now() - now) / SAMPLING_SHARE));
    }
    return true;
}

void trial_batch(struct trial *trial) {
    struct child *child = &trial->child;
    *child = child_start(&(struct child_plan){.command = trial->plan->command,
                                              .library = trial->library,
                                              .separate_errors = true,
                                              .replay_input = true});
    double limit = trial->plan->load.timed ? trial->plan->load.timeout : INFINITY;
    if (!trial_follow(trial, child, limit))
        trial->fatal = text_format("the command did not end within %g s (--timeout)", limit);
    if (!child_wait(child, STRAGGLER_SECONDS))
        child_stop(child, fmin(limit, TRIAL_HURRIED_STOP));

    struct figures *figures = &trial->run.figures;
    figures->of[METRIC_SECONDS] = child_seconds(child);
    figures->of[METRIC_CPU_SECONDS] = child->cpu_seconds;
    figures->of[METRIC_SWITCHES] = (double)child->context_switches;
    metric_take_usage(figures, &trial->peak);
    extract_figures(&trial->plan->patterns, child->errors, figures);
    extract_figures(&trial->plan->patterns, child->output, figures);
}
