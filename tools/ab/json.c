// The result as JSON. Readers ignore keys that they do not know, so new ones need no new version; a key
// never changes its meaning.
#include "tools/ab/verdict.h"
#include "tools/cli.h"
#include "tools/text.h"

#include <stdlib.h>
#include <string.h>

enum { FORMAT_VERSION = 1 };
static const char FORMAT[] = "weft-ab";
static const char *const side_keys[SIDES] = {"native", "weft"};

static json_t *pair_to_json(const struct pair *pair) {
    json_t *object = json_pack("{sI}", "connections", (json_int_t)pair->connections);
    for (int side = 0; side < SIDES; side++) {
        const struct run *run = &pair->runs[side];
        json_t *fields = json_pack("{ss* ss*}", "limit", run->limit, "problem", run->problem);
        metric_to_json(&run->figures, fields);
        json_object_set_new(object, side_keys[side], fields);
    }
    return object;
}

static json_t *summary_to_json(const struct result *result, long connections) {
    json_t *compared = json_object();
    for (int metric = 0; metric < METRICS; metric++) {
        struct comparison comparison = verdict_compare(result, connections, metric);
        if (!comparison.shown)
            continue;
        json_t *entry = json_pack("{ss}", "verdict", verdict_keys[comparison.verdict]);
        for (int side = 0; side < SIDES; side++) {
            struct spread spread = comparison.sides[side];
            json_object_set_new(
                entry, side_keys[side], // NULL, and so left out, if it was not measured
                json_pack("{sf sf sf}", "median", spread.median, "min", spread.min, "max", spread.max));
        }
        json_object_set_new(compared, metrics[metric].key, entry);
    }
    char *verdict = verdict_sentence(result, connections);
    json_t *summary = json_pack("{sI ss so}", "connections", (json_int_t)connections, "verdict", verdict,
                                "metrics", compared);
    free(verdict);
    return summary;
}

void result_write_json(const struct result *result, FILE *out) {
    json_t *summaries = json_array();
    long levels[MAX_LEVELS];
    int count = result_levels(result, levels);
    for (int i = 0; i < count; i++)
        json_array_append_new(summaries, summary_to_json(result, levels[i]));
    json_t *rounds = json_array();
    for (size_t i = 0; i < result->count; i++)
        json_array_append_new(rounds, pair_to_json(&result->pairs[i]));
    json_t *root = cli_allocated(
        json_pack("{ss si ss ss ss ss sb sb ss* ss* so so}", "format", FORMAT, "version", FORMAT_VERSION,
                  "command", result->command, "load", result->load, "machine", result->machine, "date",
                  result->date, "control", result->control, "custom_load", result->custom_load, "note",
                  result->note, "stopped", result->stopped, "summary", summaries, "rounds", rounds));
    json_dumpf(root, out, JSON_INDENT(1) | JSON_REAL_PRECISION(METRIC_DIGITS));
    fputc('\n', out);
    json_decref(root);
}

static _Noreturn void damaged(const char *path, const char *why) {
    cli_fail(EXIT_FAILURE, "%s is damaged: %s", path, why);
}

static char *adopt(const char *text) {
    return text ? text_safe(text) : NULL;
}

static struct run run_from_json(json_t *object, const char *path, size_t index) {
    const char *limit = NULL;
    const char *problem = NULL;
    json_error_t error;
    if (json_unpack_ex(object, &error, 0, "{s?s s?s}", "limit", &limit, "problem", &problem) != 0)
        damaged(path, text_format("rounds[%zu]: %s", index, error.text));
    struct figures figures = metric_none();
    for (int metric = 0; metric < METRICS; metric++) {
        const json_t *value = json_object_get(object, metrics[metric].key);
        if (!value || json_is_null(value))
            continue;
        figures.of[metric] = json_number_value(value);
        if (!json_is_number(value) || !metric_is_plausible(figures.of[metric]))
            damaged(path,
                    text_format("rounds[%zu]: %s is not a possible measurement", index, metrics[metric].key));
    }
    return (struct run){figures, adopt(limit), adopt(problem)};
}

static struct pair pair_from_json(json_t *object, const char *path, size_t index) {
    double connections = 0;
    json_t *native = NULL;
    json_t *weft = NULL;
    json_error_t error;
    if (json_unpack_ex(object, &error, 0, "{sF so so}", "connections", &connections, side_keys[NATIVE],
                       &native, side_keys[WEFT], &weft) != 0)
        damaged(path, text_format("rounds[%zu]: %s", index, error.text));
    if (connections < 0 || connections > LOAD_MAX_CONNECTIONS)
        damaged(path, text_format("rounds[%zu]: %g connections", index, connections));
    return (struct pair){(long)connections,
                         {run_from_json(native, path, index), run_from_json(weft, path, index)}};
}

static json_t *parse_file(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file)
        cli_fail(EXIT_FAILURE, "cannot read %s: %m", path);
    (void)!fscanf(file, "\xef\xbb\xbf"); // the byte order mark that some editors add
    json_error_t error;
    json_t *root = json_loadf(file, JSON_REJECT_DUPLICATES, &error);
    if (ferror(file))
        cli_fail(EXIT_FAILURE, "cannot read %s: %m", path);
    fclose(file);
    if (!root)
        cli_fail(EXIT_FAILURE, "%s is damaged, or is not JSON in UTF-8: line %d: %s", path, error.line,
                 error.text);
    const char *format = "";
    double version = 0;
    if (json_unpack(root, "{ss sF}", "format", &format, "version", &version) != 0 ||
        strcmp(format, FORMAT) != 0 || version < 1)
        cli_fail(EXIT_FAILURE, "%s is not a result saved by `weft ab --json`", path);
    if (version > FORMAT_VERSION)
        cli_fail(EXIT_FAILURE, "%s has format version %g, which needs a newer weft", path, version);
    return root;
}

static void check_size(const struct result *result, const char *path) {
    long levels[MAX_LEVELS];
    int count = result_levels(result, levels);
    if (count <= 0)
        damaged(path, count == 0 ? "it has no rounds" : "it has too many different numbers of connections");
    for (int i = 0; i < count; i++) {
        if (result_rounds(result, levels[i]) > MAX_ROUNDS)
            damaged(path, "it has too many rounds");
    }
}

struct result result_load(const char *path) {
    json_t *root = parse_file(path);
    struct {
        const char *command, *load, *machine, *date, *note, *stopped;
        int control, custom_load;
        json_t *rounds;
    } saved = {0};
    json_error_t error;
    if (json_unpack_ex(root, &error, 0, "{ss ss ss ss sb sb s?s s?s so}", "command", &saved.command, "load",
                       &saved.load, "machine", &saved.machine, "date", &saved.date, "control", &saved.control,
                       "custom_load", &saved.custom_load, "note", &saved.note, "stopped", &saved.stopped,
                       "rounds", &saved.rounds) != 0)
        damaged(path, error.text);
    struct result result = {.command = adopt(saved.command),
                            .load = adopt(saved.load),
                            .machine = adopt(saved.machine),
                            .date = adopt(saved.date),
                            .note = adopt(saved.note),
                            .stopped = adopt(saved.stopped),
                            .control = saved.control,
                            .custom_load = saved.custom_load};
    for (size_t i = 0; i < json_array_size(saved.rounds); i++) {
        struct pair pair = pair_from_json(json_array_get(saved.rounds, i), path, i);
        result_add(&result, &pair);
    }
    json_decref(root);
    check_size(&result, path);
    return result;
}
