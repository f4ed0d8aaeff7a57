// Small-sample statistics.
#include "tools/measure/statistics.h"

#include <math.h>

// A report makes some twenty comparisons, and a false alarm in any of them would discredit it.
static const double SIGNIFICANCE = 0.001;
static const double SMALLEST_RATIO = 1.05;

void sample_add(struct sample *sample, double value) {
    if (isnan(value) || sample->count == MAX_ROUNDS)
        return;
    int place = sample->count++;
    for (; place > 0 && sample->values[place - 1] > value; place--)
        sample->values[place] = sample->values[place - 1];
    sample->values[place] = value;
}

struct spread sample_spread(const struct sample *sample) {
    int count = sample->count;
    const double *values = sample->values;
    if (count == 0)
        return (struct spread){NAN, NAN, NAN};
    return (struct spread){(values[(count - 1) / 2] + values[count / 2]) / 2, values[0], values[count - 1]};
}

struct moments {
    double mean, squares; // the sum of squared deviations
};

static struct moments moments(const struct sample *sample, bool logarithms) {
    struct moments sums = {0};
    for (int i = 0; i < sample->count; i++) {
        double value = logarithms ? log(sample->values[i]) : sample->values[i];
        double step = value - sums.mean;
        sums.mean += step / (i + 1);
        sums.squares += step * (value - sums.mean);
    }
    return sums;
}

// With t = sqrt(freedom) tan(angle), Student's density is proportional to cos(angle)^(freedom - 1).
static double two_tails(double t, int freedom) {
    enum { STEPS = 10000 };
    double threshold = atan(t / sqrt(freedom));
    double tail = 0;
    double whole = 0;
    for (int i = 0; i < STEPS; i++) {
        double angle = (i + 0.5) * M_PI_2 / STEPS;
        double density = pow(cos(angle), freedom - 1);
        whole += density;
        tail += angle > threshold ? density : 0;
    }
    return tail / whole;
}

double sample_p_value(const struct sample *a, const struct sample *b) {
    bool logarithms = a->values[0] > 0 && b->values[0] > 0;
    struct moments first = moments(a, logarithms);
    struct moments second = moments(b, logarithms);
    int freedom = a->count + b->count - 2;
    double error = sqrt((first.squares + second.squares) / freedom * (1.0 / a->count + 1.0 / b->count));
    double gap = fabs(first.mean - second.mean);
    return gap == 0 ? 1 : two_tails(gap / error, freedom);
}

bool sample_clearly_differs(const struct sample *a, const struct sample *b) {
    if (a->count < MIN_ROUNDS_TO_JUDGE || b->count < MIN_ROUNDS_TO_JUDGE)
        return false;
    double first = sample_spread(a).median;
    double second = sample_spread(b).median;
    return fmax(first, second) > SMALLEST_RATIO * fmin(first, second) && sample_p_value(a, b) < SIGNIFICANCE;
}
