// The rules behind verdicts.
#include "tools/ab/verdict.h"

#include "tools/text.h"

#include <math.h>
#include <stdlib.h>

// A client process that uses this much of a CPU cannot send faster.
static const double SATURATED = 0.9;

// Sides whose connections differ by this share of those asked for did different work.
static const double UNEQUAL = 0.05;

const char *const verdict_keys[] = {[VERDICT_NONE] = "not judged",
                                    [VERDICT_UNCLEAR] = "no clear difference",
                                    [VERDICT_CLIENT] = "the client was the bottleneck",
                                    [VERDICT_BETTER] = "better",
                                    [VERDICT_WORSE] = "worse"};

static struct sample gather(const struct result *result, long connections, enum side side,
                            enum metric metric) {
    struct sample sample = {0};
    for (size_t i = 0; i < result->count; i++) {
        if (result->pairs[i].connections == connections)
            sample_add(&sample, result->pairs[i].runs[side].figures.of[metric]);
    }
    return sample;
}

static double median(const struct result *result, long connections, enum side side, enum metric metric) {
    struct sample sample = gather(result, connections, side, metric);
    return sample_spread(&sample).median;
}

static bool saturated(const struct result *result, long connections, enum side side) {
    return median(result, connections, side, METRIC_CLIENT_BUSY) >= SATURATED;
}

static bool unequal_work(const struct result *result, long connections) {
    return fabs(median(result, connections, NATIVE, METRIC_CONNECTIONS) -
                median(result, connections, WEFT, METRIC_CONNECTIONS)) > UNEQUAL * (double)connections;
}

static bool can_judge(const struct result *result, long connections, enum metric metric) {
    unsigned traits = metrics[metric].traits;
    // Somebody else's client may run for a fixed time, and then a faster server does more in total.
    if (result->custom_load && (traits & TOTAL))
        return false;
    bool about_reach = metric == METRIC_CONNECTIONS || metric == METRIC_HELD || metric == METRIC_ERRORS;
    return (traits & (LESS_IS_BETTER | MORE_IS_BETTER)) &&
           (about_reach || !unequal_work(result, connections));
}

struct comparison verdict_compare(const struct result *result, long connections, enum metric metric) {
    struct sample native = gather(result, connections, NATIVE, metric);
    struct sample weft = gather(result, connections, WEFT, metric);
    struct comparison comparison = {.sides = {sample_spread(&native), sample_spread(&weft)}};
    unsigned traits = metrics[metric].traits;
    double most = fmax(comparison.sides[NATIVE].max, comparison.sides[WEFT].max);
    comparison.shown = traits & QUIET ? most > 0 : !isnan(most);
    if (native.count < MIN_ROUNDS_TO_JUDGE || weft.count < MIN_ROUNDS_TO_JUDGE ||
        !can_judge(result, connections, metric))
        return comparison;

    bool clear = sample_clearly_differs(&native, &weft);
    bool more = comparison.sides[WEFT].median > comparison.sides[NATIVE].median;
    bool better = more == !!(traits & MORE_IS_BETTER);
    comparison.verdict = !clear ? VERDICT_UNCLEAR : better ? VERDICT_BETTER : VERDICT_WORSE;
    // A saturated client holds a side back. That cannot explain its winning, but may explain anything else.
    bool native_held_back = saturated(result, connections, NATIVE) && comparison.verdict != VERDICT_WORSE;
    bool weft_held_back = saturated(result, connections, WEFT) && comparison.verdict != VERDICT_BETTER;
    if ((traits & CLIENT_BOUND) && (native_held_back || weft_held_back))
        comparison.verdict = VERDICT_CLIENT;
    return comparison;
}

static struct shown show_ratio(const struct comparison *comparison) {
    struct shown shown = {""};
    double ratio = comparison->sides[WEFT].median / comparison->sides[NATIVE].median;
    if (ratio > 0 && ratio < 0.1)
        snprintf(shown.text, sizeof shown.text, " (1/%.12s)", metric_show(UNIT_COUNT, round(1 / ratio)).text);
    else if (ratio > 0 && isfinite(ratio))
        snprintf(shown.text, sizeof shown.text, " (%.12s×)",
                 metric_show(UNIT_COUNT, round(ratio * 100) / 100).text);
    return shown;
}

struct shown verdict_phrase(const struct comparison *comparison) {
    struct shown shown = {""};
    if (comparison->verdict != VERDICT_NONE)
        snprintf(shown.text, sizeof shown.text, "%.29s%.18s", verdict_keys[comparison->verdict],
                 comparison->verdict >= VERDICT_BETTER ? show_ratio(comparison).text : "");
    return shown;
}

struct shown verdict_spread(struct spread spread) {
    struct shown shown = {""};
    double share = (spread.max - spread.min) / 2 / spread.median;
    if (isfinite(share) && share >= 0.005)
        snprintf(shown.text, sizeof shown.text, "±%.30s", metric_show(UNIT_SHARE, share).text);
    else if (isinf(share))
        snprintf(shown.text, sizeof shown.text, "to %.30s", metric_show(UNIT_COUNT, spread.max).text);
    return shown;
}

char *verdict_heading(const struct result *result, long connections) {
    char *heading = NULL;
    int rounds = result_rounds(result, connections);
    if (connections)
        text_append(&heading, "%s connection%s, ", metric_show(UNIT_COUNT, (double)connections).text,
                    connections == 1 ? "" : "s");
    text_append(&heading, "%d round%s", rounds, rounds == 1 ? "" : "s");
    return heading;
}

// The headline metrics that got `verdict`, or NULL.
static char *list_metrics(const struct result *result, long connections, enum verdict verdict) {
    char *list = NULL;
    for (int metric = 0; metric < METRICS; metric++) {
        if (!(metrics[metric].traits & HEADLINE))
            continue;
        struct comparison comparison = verdict_compare(result, connections, metric);
        if (comparison.verdict == verdict)
            text_append(&list, "%s%s%s", list ? ", " : "", metrics[metric].label,
                        verdict >= VERDICT_BETTER ? show_ratio(&comparison).text : "");
    }
    return list;
}

enum trouble { LIMITS, PROBLEMS, TROUBLES };

// How many runs of a side met this kind of trouble, and the last one's words.
static int count_troubles(const struct result *result, long connections, enum side side, enum trouble kind,
                          const char **words) {
    int count = 0;
    for (size_t i = 0; i < result->count; i++) {
        const struct run *run = &result->pairs[i].runs[side];
        const char *trouble = kind == PROBLEMS ? run->problem : run->limit;
        if (result->pairs[i].connections == connections && trouble) {
            *words = trouble;
            count++;
        }
    }
    return count;
}

static void add_judgement(char **sentence, const struct result *result, long connections) {
    const char *subject = result->control ? "the second side" : "Weft";
    char *better = list_metrics(result, connections, VERDICT_BETTER);
    char *worse = list_metrics(result, connections, VERDICT_WORSE);
    char *client = list_metrics(result, connections, VERDICT_CLIENT);
    char *unclear = list_metrics(result, connections, VERDICT_UNCLEAR);
    if (better)
        text_append(sentence, "%s is better on %s%s", subject, better, worse ? "; " : "");
    if (worse)
        text_append(sentence, "%s is worse on %s", subject, worse);
    if (!better && !worse)
        text_append(sentence, "%s",
                    unclear || client ? verdict_keys[VERDICT_UNCLEAR] : "too few rounds to judge");
    if (client)
        text_append(sentence, "; %s for %s", verdict_keys[VERDICT_CLIENT], client);
    free(better);
    free(worse);
    free(client);
    free(unclear);
}

char *verdict_sentence(const struct result *result, long connections) {
    char *sentence = NULL;
    for (int side = 0; side < SIDES; side++) {
        const char *words = NULL;
        int problems = count_troubles(result, connections, side, PROBLEMS, &words);
        if (problems)
            text_append(&sentence, "%s failed in %d of %d rounds; ", result_side_name(result, side), problems,
                        result_rounds(result, connections));
    }
    add_judgement(&sentence, result, connections);
    return sentence;
}

char *verdict_remarks(const struct result *result, long connections) {
    char *remarks = NULL;
    for (int side = 0; side < SIDES; side++) {
        for (int kind = 0; kind < TROUBLES; kind++) {
            const char *words = NULL;
            int count = count_troubles(result, connections, side, kind, &words);
            if (count)
                text_append(&remarks, "%s, in %d of %d rounds: %s\n", result_side_name(result, side), count,
                            result_rounds(result, connections), words);
        }
    }
    if (unequal_work(result, connections))
        text_append(&remarks,
                    "The sides served different numbers of connections, so speed and size are not judged.\n");
    return remarks;
}
