// Matches patterns against output, and reads the numbers in their groups.
#include "tools/ab/extract.h"

#include "tools/cli.h"
#include "tools/measure/child.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// How wrk, sysbench and ApacheBench report their figures. A metric with several rows is their sum.
static const struct {
    enum metric metric;
    const char *pattern;
} client_lines[] = {
    {METRIC_REQUESTS, "([0-9]+) requests in|total number of events: *([0-9]+)|Complete requests: *([0-9]+)"},
    {METRIC_P50, "^ +50% +([0-9.]+)[mu]?s"},
    {METRIC_P99, "^ +99% +([0-9.]+)[mu]?s"},
    {METRIC_ERRORS, "Socket errors: connect ([0-9]+), read ([0-9]+), write ([0-9]+), timeout ([0-9]+)"},
    {METRIC_ERRORS, "Non-2xx.*responses: *([0-9]+)"},
    {METRIC_ERRORS, "Failed requests: *([0-9]+)|ignored errors: *([0-9]+)"},
};

// wrk's report has this line, and says nothing of errors if there were none.
static const char WRK_SIGNATURE[] = "Transfer/sec:";

static void compile(regex_t *pattern, const char *text) {
    char message[100] = "it needs parentheses around the number";
    int error = regcomp(pattern, text, REG_EXTENDED | REG_NEWLINE);
    if (error)
        regerror(error, pattern, message, sizeof message);
    if (error || pattern->re_nsub == 0)
        cli_fail(EXIT_USAGE, "--extract: cannot use '%s': %s", text, message);
}

void extract_add_pattern(struct patterns *patterns, char *option) {
    const char *key = strsep(&option, "=");
    if (!option)
        cli_fail(EXIT_USAGE, "--extract must be METRIC=REGEX, not '%s'", key);
    regex_t **pattern = &patterns->of[metric_choose("the metric of --extract", key)];
    if (*pattern)
        regfree(*pattern);
    else
        *pattern = cli_allocated(malloc(sizeof **pattern));
    compile(*pattern, option);
}

// Whether `text` starts with the whole word.
static bool starts_with_word(const char *text, const char *word) {
    size_t length = strlen(word);
    return strncmp(text, word, length) == 0 && !isalpha((unsigned char)text[length]);
}

// What a number followed by `suffix` must be multiplied by to be in `unit`.
static double unit_scale(enum unit unit, const char *suffix) {
    static const struct {
        const char *prefix;
        double per_second;
    } fractions[] = {{"", 1}, {"m", 1e3}, {"u", 1e6}};
    static const char *const spellings[] = {"s", "sec", "secs", "second", "seconds"};
    if (unit != UNIT_SECONDS && unit != UNIT_MICROSECONDS)
        return 1;
    suffix += strspn(suffix, " ");
    for (size_t i = 0; i < sizeof fractions / sizeof *fractions; i++) {
        size_t length = strlen(fractions[i].prefix);
        if (strncmp(suffix, fractions[i].prefix, length) != 0)
            continue;
        for (size_t j = 0; j < sizeof spellings / sizeof *spellings; j++) {
            if (starts_with_word(suffix + length, spellings[j]))
                return (unit == UNIT_SECONDS ? 1 : 1e6) / fractions[i].per_second;
        }
    }
    return 1;
}

// NAN is no number, so the other stands alone.
static double add_numbers(double sum, double number) {
    return isnan(sum) ? number : isnan(number) ? sum : sum + number;
}

// Commas may group the digits. NAN if the group holds no number.
static double group_number(const char *text, regmatch_t group, enum unit unit) {
    char digits[64] = "";
    size_t length = 0;
    for (regoff_t i = group.rm_so; i < group.rm_eo && length < sizeof digits - 1; i++) {
        if (text[i] != ',')
            digits[length++] = text[i];
    }
    char *end = NULL;
    double value = strtod(digits, &end);
    if (end == digits || !metric_is_plausible(value))
        return NAN;
    return value * unit_scale(unit, *end ? end : text + group.rm_eo);
}

// The sum of the numbers in the first match's groups, or NAN.
static double matched_number(const regex_t *pattern, const char *text, enum metric metric) {
    size_t count = pattern->re_nsub + 1;
    regmatch_t *groups = cli_allocated(calloc(count, sizeof *groups));
    bool matched = regexec(pattern, text, count, groups, 0) == 0;
    double sum = NAN;
    for (size_t i = 1; matched && i < count; i++)
        sum = add_numbers(sum, group_number(text, groups[i], metrics[metric].unit));
    free(groups);
    return sum;
}

static void apply_patterns(const struct patterns *patterns, const char *text, struct figures *figures) {
    for (int metric = 0; text && metric < METRICS; metric++) {
        double value = patterns->of[metric] ? matched_number(patterns->of[metric], text, metric) : NAN;
        if (!isnan(value))
            figures->of[metric] = value;
    }
}

void extract_figures(const struct patterns *patterns, FILE *output, struct figures *figures) {
    char *text = child_tail(output, INT_MAX);
    apply_patterns(patterns, text, figures);
    free(text);
}

static struct figures read_client_lines(const char *text) {
    struct figures found = metric_none();
    if (strstr(text, WRK_SIGNATURE))
        found.of[METRIC_ERRORS] = 0;
    for (size_t i = 0; i < sizeof client_lines / sizeof *client_lines; i++) {
        enum metric metric = client_lines[i].metric;
        regex_t pattern;
        compile(&pattern, client_lines[i].pattern);
        found.of[metric] = add_numbers(found.of[metric], matched_number(&pattern, text, metric));
        regfree(&pattern);
    }
    return found;
}

void extract_client_figures(const struct patterns *patterns, FILE *output, struct figures *figures) {
    char *text = child_tail(output, INT_MAX);
    struct figures found = read_client_lines(text ? text : "");
    for (int metric = 0; metric < METRICS; metric++) {
        if (!patterns->of[metric] && !isnan(found.of[metric]))
            figures->of[metric] = found.of[metric];
    }
    apply_patterns(patterns, text, figures);
    free(text);
}
