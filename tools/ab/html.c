// The report as a web page.
#include "tools/ab/report.h"

#include "tools/ab/verdict.h"

#include <stdlib.h>
#include <string.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\"\n"
    "  content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<style>\n"
    "body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #f4f6f8;\n"
    "  margin: 0 auto; max-width: 1180px; padding: 24px 20px; overflow-wrap: break-word }\n"
    "h1 { font-size: 26px; margin: 0 0 8px }\n"
    "h2 { font-size: 18px; margin: 28px 0 10px }\n"
    "dl { display: grid; grid-template-columns: fit-content(35%) minmax(0, 1fr); gap: 4px 20px; margin: 0 }\n"
    "dt, small, footer, .unclear { color: #5f6b7a }\n"
    "dd { margin: 0 }\n"
    ".card, svg { background: #fff; border: 1px solid #dde2e8; border-radius: 8px;\n"
    "  box-sizing: border-box }\n"
    ".card { padding: 14px 18px; overflow-x: auto }\n"
    ".remark { background: #fff7e0; border-left: 4px solid #d99a00; padding: 8px 12px;\n"
    "  white-space: pre-line }\n"
    ".plots { display: grid; gap: 14px;\n"
    "  grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)) }\n"
    "svg { width: 100%; height: auto }\n"
    "table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums;\n"
    "  white-space: nowrap }\n"
    "th, td { padding: 4px 8px; text-align: left }\n"
    "tbody th { font-weight: normal; width: 30% }\n"
    "tbody tr { border-top: 1px solid #edf0f3 }\n"
    "tbody td:last-child { width: 28% }\n"
    ".number { text-align: right; padding-right: 0 }\n"
    ".part { padding-left: 28px }\n"
    ".better { color: #0a7a45; font-weight: 600 }\n"
    ".worse { color: #b3261e; font-weight: 600 }\n"
    "footer { margin-top: 24px; font-size: 13px }\n"
    "</style>\n";

// Writes `text`, escaped, between two pieces of markup; nothing at all if it is NULL.
static void element(FILE *out, const char *open, const char *text, const char *close) {
    if (!text)
        return;
    fputs(open, out);
    for (; *text; text++) {
        if (strchr("&<>\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
    fputs(close, out);
}

static void owned_element(FILE *out, const char *open, char *text, const char *close) {
    element(out, open, text, close);
    free(text);
}

static void write_row(FILE *out, enum metric metric, const struct comparison *comparison) {
    const struct metric_info *info = &metrics[metric];
    element(out, info->traits & PART ? "<tr><th class=\"part\">" : "<tr><th>", info->label, "</th>");
    for (int side = 0; side < SIDES; side++) {
        element(out, "<td class=\"number\">", metric_show(info->unit, comparison->sides[side].median).text,
                "</td>");
        element(out, "<td><small>", verdict_spread(comparison->sides[side]).text, "</small></td>");
    }
    fprintf(out, "<td class=\"%s\">",
            comparison->verdict >= VERDICT_BETTER ? verdict_keys[comparison->verdict] : "unclear");
    element(out, "", verdict_phrase(comparison).text, "</td></tr>\n");
}

static void write_level(FILE *out, const struct result *result, long connections) {
    owned_element(out, "<h2>", verdict_heading(result, connections), "</h2>\n");
    owned_element(out, "<p class=\"remark\">", verdict_remarks(result, connections), "</p>\n");
    fputs("<div class=\"card\"><table>\n<thead><tr><td></td>", out);
    for (int side = 0; side < SIDES; side++)
        element(out, "<th class=\"number\">", result_side_name(result, side), "</th><td></td>");
    fputs("<th>verdict</th></tr></thead>\n<tbody>\n", out);
    for (int metric = 0; metric < METRICS; metric++) {
        struct comparison comparison = verdict_compare(result, connections, metric);
        if (comparison.shown)
            write_row(out, metric, &comparison);
    }
    fputs("</tbody></table></div>\n", out);
}

void report_html(const struct result *result, FILE *out) {
    long levels[MAX_LEVELS];
    int count = result_levels(result, levels);
    fputs(head, out);
    element(out, "<title>weft ab: ", result->command, "</title>\n");
    fprintf(out, "<h1>Native threads against %s</h1>\n<dl>\n", result_side_name(result, WEFT));
    element(out, "<dt>Command</dt><dd><code>", result->command, "</code></dd>\n");
    element(out, "<dt>Load</dt><dd>", result->load, "</dd>\n");
    element(out, "<dt>Machine</dt><dd>", result->machine, "</dd>\n");
    element(out, "<dt>Date</dt><dd>", result->date, "</dd>\n");
    fputs("</dl>\n", out);
    element(out, "<p class=\"remark\">Stopped early: ", result->stopped, "</p>\n");
    element(out, "<p class=\"remark\">", result->note, "</p>\n");

    fputs("<h2>Verdict</h2>\n<dl class=\"card\">\n", out);
    for (int i = 0; i < count; i++) {
        owned_element(out, "<dt>", verdict_heading(result, levels[i]), "</dt>");
        owned_element(out, "<dd>", verdict_sentence(result, levels[i]), "</dd>\n");
    }
    fputs("</dl>\n<h2>Plots</h2>\n<div class=\"plots\">\n", out);
    for (int metric = 0; metric < METRICS; metric++) {
        if ((metrics[metric].traits & (HEADLINE | PLOTTED)) && report_can_plot(result, metric))
            report_plot(result, metric, out);
    }
    fputs("</div>\n", out);
    for (int i = 0; i < count; i++)
        write_level(out, result, levels[i]);
    fputs("<footer>Figures are medians of interleaved rounds, ± half their range; whiskers show the range. A "
          "difference is clear if it is over 5% and a t test gives p &lt; 0.001.</footer>\n</html>\n",
          out);
}
