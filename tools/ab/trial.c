// Watching a running command, and the trial of a batch command.
#include "tools/ab/trial.h"

#include "tools/measure/watch.h"
#include "tools/text.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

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
    double pause = 0.005;
    while (!child_wait(awaited, pause) && !child_exited(awaited)) {
        double now = watch_now();
        if (watch_interrupted() || now - begin > seconds || child_wait(&trial->child, 0))
            return child_exited(awaited);
        watch_step("running, %.0f s", now - begin);
        trial_observe(trial, usage_sample(trial->child.tree));
        // Often at first, for short commands; later seldom enough not to disturb.
        pause = fmin(2 * pause, fmax(0.2, 50 * (watch_now() - now)));
    }
    return true;
}

// What a number followed by `suffix` must be multiplied by to be in `unit`.
static double unit_scale(enum unit unit, const char *suffix) {
    if (unit != UNIT_SECONDS && unit != UNIT_MICROSECONDS)
        return 1;
    double second = unit == UNIT_SECONDS ? 1 : 1e6;
    suffix += strspn(suffix, " ");
    if (strncmp(suffix, "us", 2) == 0)
        return second / 1e6;
    if (strncmp(suffix, "ms", 2) == 0)
        return second / 1e3;
    return *suffix == 's' ? second : 1;
}

// The sum of the numbers in the match's groups. Commas may group their digits.
static double matched_number(const regex_t *pattern, const char *text, enum unit unit) {
    enum { GROUPS = 10 };
    regmatch_t groups[GROUPS];
    if (regexec(pattern, text, GROUPS, groups, 0) != 0)
        return NAN;
    double sum = NAN;
    for (int group = 1; group < GROUPS; group++) {
        char digits[64] = "";
        size_t length = 0;
        for (regoff_t i = groups[group].rm_so; i < groups[group].rm_eo && length < sizeof digits - 1; i++) {
            if (text[i] != ',')
                digits[length++] = text[i];
        }
        char *end = NULL;
        double value = strtod(digits, &end);
        if (end != digits && metric_is_plausible(value))
            sum = fmax(sum, 0) + value * unit_scale(unit, *end ? end : text + groups[group].rm_eo);
    }
    return sum;
}

void trial_extract(struct trial *trial, FILE *output) {
    char *text = child_tail(output, INT_MAX);
    for (int metric = 0; text && metric < METRICS; metric++) {
        const regex_t *pattern = trial->plan->patterns[metric];
        double value = pattern ? matched_number(pattern, text, metrics[metric].unit) : NAN;
        if (!isnan(value))
            trial->run.figures.of[metric] = value;
    }
    free(text);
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
    if (!child_wait(child, 0.1))
        child_stop(child, fmin(limit, 2));

    struct figures *figures = &trial->run.figures;
    figures->of[METRIC_SECONDS] = child_seconds(child);
    figures->of[METRIC_CPU_SECONDS] = child->cpu_seconds;
    figures->of[METRIC_SWITCHES] = (double)child->context_switches;
    metric_take_usage(figures, &trial->peak);
    trial_extract(trial, child->errors);
    trial_extract(trial, child->output);
}
