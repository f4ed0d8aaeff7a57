// SVG plots of one metric. The vertical axis starts at zero. Several levels of connections make lines over
// a logarithmic axis, and a single level makes bars.
#include "tools/ab/report.h"

#include "tools/ab/verdict.h"

#include <math.h>

enum {
    WIDTH = 440,
    HEIGHT = 290,
    LEFT = 74,
    RIGHT = WIDTH - 16,
    TOP = 66,
    BOTTOM = HEIGHT - 48,
    INSET = 28,
    BAR_WIDTH = 84,
    LABEL_WIDTH = 54,
    GRID_LINES = 5,
};

// Orange and blue stay apart under colour blindness.
static const char *const colours[SIDES] = {"#d9730d", "#1668c7"};

struct plot {
    FILE *out;
    const struct metric_info *metric;
    int count;
    long levels[MAX_LEVELS];
    struct comparison points[MAX_LEVELS];
    double step, top; // of the vertical axis
};

bool report_can_plot(const struct result *result, enum metric metric) {
    for (size_t i = 0; i < result->count; i++) {
        const struct run *runs = result->pairs[i].runs;
        if (runs[NATIVE].figures.of[metric] > 0 || runs[WEFT].figures.of[metric] > 0)
            return true;
    }
    return false;
}

// Steps of 1, 2 or 5 times a power of ten.
static void choose_scale(struct plot *plot) {
    double most = 0;
    for (int i = 0; i < plot->count; i++)
        most = fmax(most, fmax(plot->points[i].sides[NATIVE].max, plot->points[i].sides[WEFT].max));
    double rough = most > 1e-12 ? most / GRID_LINES : 1;
    double power = pow(10, floor(log10(rough)));
    plot->step = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    plot->top = plot->step * fmax(ceil(most / plot->step), 1);
}

static double y_of(const struct plot *plot, double value) {
    return BOTTOM - value / plot->top * (BOTTOM - TOP);
}

static double log_level(const struct plot *plot, int level) {
    return log((double)plot->levels[level] + 0.5); // finite for 0
}

static double x_of(const struct plot *plot, int level, enum side side) {
    if (plot->count == 1)
        return (LEFT + RIGHT) / 2.0 + (side == NATIVE ? -0.75 : 0.75) * BAR_WIDTH;
    double first = log_level(plot, 0);
    double share = (log_level(plot, level) - first) / (log_level(plot, plot->count - 1) - first);
    return LEFT + INSET + share * (RIGHT - LEFT - 2 * INSET);
}

static void label(const struct plot *plot, double x, double y, const char *anchor, const char *text) {
    fprintf(plot->out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s</text>\n", x, y, anchor, text);
}

static void draw_axes(const struct plot *plot) {
    for (int i = 0; i <= lround(plot->top / plot->step); i++) {
        double y = y_of(plot, i * plot->step);
        fprintf(plot->out, "<path d=\"M%d %.1fH%d\" stroke=\"%s\"/>\n", LEFT, y, RIGHT,
                i ? "#e6eaee" : "#98a2ae");
        label(plot, LEFT - 8, y + 4, "end", metric_show(plot->metric->unit, i * plot->step).text);
    }
    if (plot->levels[plot->count - 1] == 0)
        return;
    double last = -INFINITY;
    for (int i = 0; i < plot->count; i++) {
        double x = (x_of(plot, i, NATIVE) + x_of(plot, i, WEFT)) / 2;
        if (x - last >= LABEL_WIDTH) {
            label(plot, x, BOTTOM + 18, "middle", metric_show(UNIT_COUNT, (double)plot->levels[i]).text);
            last = x;
        }
    }
    label(plot, (LEFT + RIGHT) / 2.0, BOTTOM + 36, "middle", "connections");
}

// Native is drawn wider, so that it shows from under Weft where the two agree.
static void draw_line(const struct plot *plot, enum side side) {
    fprintf(plot->out, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"%d\" points=\"", colours[side],
            side == NATIVE ? 4 : 2);
    for (int i = 0; i < plot->count; i++) {
        double median = plot->points[i].sides[side].median;
        if (!isnan(median))
            fprintf(plot->out, "%.1f,%.1f ", x_of(plot, i, side), y_of(plot, median));
    }
    fputs("\"/>\n", plot->out);
}

static void draw_point(const struct plot *plot, int level, enum side side) {
    struct spread spread = plot->points[level].sides[side];
    if (isnan(spread.median))
        return;
    double x = x_of(plot, level, side);
    double y = y_of(plot, spread.median);
    struct shown value = metric_show(plot->metric->unit, spread.median);
    if (plot->count == 1) {
        fprintf(plot->out, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%d\" height=\"%.1f\" fill=\"%s\"/>\n",
                x - BAR_WIDTH / 2.0, y, BAR_WIDTH, BOTTOM - y, colours[side]);
        label(plot, x, y_of(plot, spread.max) - 5, "middle", value.text);
    } else {
        fprintf(plot->out,
                "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%d\" fill=\"%s\"><title>%s</title></circle>\n", x, y,
                side == NATIVE ? 5 : 4, colours[side], value.text);
    }
    fprintf(plot->out, "<path d=\"M%.1f %.1fh8m-4 0V%.1fm-4 0h8\" fill=\"none\" stroke=\"%s\"/>\n", x - 4,
            y_of(plot, spread.min), y_of(plot, spread.max), plot->count == 1 ? "#1c2430" : colours[side]);
}

void report_plot(const struct result *result, enum metric metric, FILE *out) {
    struct plot plot = {.out = out, .metric = &metrics[metric]};
    plot.count = result_levels(result, plot.levels);
    for (int i = 0; i < plot.count; i++)
        plot.points[i] = verdict_compare(result, plot.levels[i], metric);
    choose_scale(&plot);

    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
            "role=\"img\" aria-label=\"%s\" "
            "font-family=\"system-ui, sans-serif\" font-size=\"12\" fill=\"#4a5563\">\n"
            "<rect width=\"100%%\" height=\"100%%\" rx=\"8\" fill=\"#fff\"/>\n"
            "<text x=\"16\" y=\"24\" font-size=\"15\" font-weight=\"600\" fill=\"#1c2430\">%s</text>\n",
            WIDTH, HEIGHT, WIDTH, HEIGHT, plot.metric->label, plot.metric->label);
    if (plot.metric->traits & (LESS_IS_BETTER | MORE_IS_BETTER))
        label(&plot, RIGHT, 43, "end",
              plot.metric->traits & LESS_IS_BETTER ? "lower is better" : "higher is better");
    draw_axes(&plot);
    for (int side = 0; side < SIDES; side++) {
        int x = 21 + 72 * side;
        fprintf(out, "<circle cx=\"%d\" cy=\"39\" r=\"5\" fill=\"%s\"/>\n", x, colours[side]);
        label(&plot, x + 10, 43, "start", result_side_name(result, side));
        if (plot.count > 1)
            draw_line(&plot, side);
        for (int i = 0; i < plot.count; i++)
            draw_point(&plot, i, side);
    }
    fputs("</svg>\n", out);
}
