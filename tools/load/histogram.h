// Latencies in buckets less than 1% wide, in constant space.
#pragma once

enum { HISTOGRAM_OCTAVES = 48, HISTOGRAM_STEPS = 128 }; // 2^48 ns is three days

struct histogram {
    long counts[HISTOGRAM_OCTAVES * HISTOGRAM_STEPS];
};

void histogram_add(struct histogram *histogram, double seconds);
void histogram_merge(struct histogram *sum, const struct histogram *part);

// The seconds within which `fraction` of the samples lie; NAN if there are none.
double histogram_quantile(const struct histogram *histogram, double fraction);
