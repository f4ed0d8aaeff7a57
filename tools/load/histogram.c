// A logarithmic histogram of nanoseconds.
#include "tools/load/histogram.h"

#include <math.h>

enum { BUCKETS = HISTOGRAM_OCTAVES * HISTOGRAM_STEPS };

void histogram_add(struct histogram *histogram, double seconds) {
    double bucket = log2(fmax(seconds * 1e9, 1)) * HISTOGRAM_STEPS;
    histogram->counts[(int)fmin(bucket, BUCKETS - 1)]++;
}

void histogram_merge(struct histogram *sum, const struct histogram *part) {
    for (int i = 0; i < BUCKETS; i++)
        sum->counts[i] += part->counts[i];
}

double histogram_quantile(const struct histogram *histogram, double fraction) {
    long total = 0;
    for (int i = 0; i < BUCKETS; i++)
        total += histogram->counts[i];
    long seen = 0;
    for (int i = 0; i < BUCKETS; i++) {
        seen += histogram->counts[i];
        if (seen > 0 && (double)seen >= fraction * (double)total)
            return exp2((i + 0.5) / HISTOGRAM_STEPS) / 1e9;
    }
    return NAN;
}
