// The report for a terminal.
#include "tools/ab/report.h"

#include "tools/ab/verdict.h"
#include "tools/table.h"

#include <stdlib.h>

static void add_row(struct table *table, enum metric metric, const struct comparison *comparison) {
    const struct metric_info *info = &metrics[metric];
    table_cell(table, TEXT_PLAIN, "%s%s", info->traits & PART ? "  " : "", info->label);
    for (int side = 0; side < SIDES; side++) {
        table_cell(table, TEXT_PLAIN, "%s", metric_show(info->unit, comparison->sides[side].median).text);
        table_cell(table, TEXT_DIM, "%s", verdict_spread(comparison->sides[side]).text);
    }
    enum verdict verdict = comparison->verdict;
    table_cell(table,
               verdict == VERDICT_BETTER  ? TEXT_GOOD
               : verdict == VERDICT_WORSE ? TEXT_BAD
                                          : TEXT_DIM,
               "%s", verdict_phrase(comparison).text);
}

static void print_level(const struct result *result, long connections, FILE *out) {
    struct table *table = table_new("lrlrll");
    char *heading = verdict_heading(result, connections);
    table_cell(table, TEXT_BOLD, "%s", heading);
    free(heading);
    for (int side = 0; side < SIDES; side++) {
        table_cell(table, TEXT_BOLD, "%s", result_side_name(result, side));
        table_cell(table, TEXT_PLAIN, "%s", "");
    }
    table_cell(table, TEXT_PLAIN, "%s", "");
    for (int metric = 0; metric < METRICS; metric++) {
        struct comparison comparison = verdict_compare(result, connections, metric);
        if (comparison.shown)
            add_row(table, metric, &comparison);
    }
    fputc('\n', out);
    table_finish(table, out);

    char *remarks = verdict_remarks(result, connections);
    char *sentence = verdict_sentence(result, connections);
    fprintf(out, "%s%sVerdict:%s %s.\n", remarks ? remarks : "", text_style(out, TEXT_BOLD),
            text_style(out, TEXT_PLAIN), sentence);
    free(remarks);
    free(sentence);
}

void report_text(const struct result *result, FILE *out) {
    fprintf(out, "Command: %s\nLoad:    %s\nMachine: %s\n", result->command, result->load, result->machine);
    long levels[MAX_LEVELS];
    int count = result_levels(result, levels);
    for (int i = 0; i < count; i++)
        print_level(result, levels[i], out);
    fputs("\nFigures are medians, ± half the range over the rounds.\n", out);
    if (result->note)
        fprintf(out, "%s\n", result->note);
    if (result->stopped)
        fprintf(out, "Stopped early: %s\n", result->stopped);
}
