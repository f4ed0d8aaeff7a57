// Medians, and the test that decides whether two sides differ.
#pragma once

#include <stdbool.h>

enum { MIN_ROUNDS_TO_JUDGE = 3, MAX_ROUNDS = 100 };

struct sample {
    int count;
    double values[MAX_ROUNDS]; // in ascending order
};

struct spread {
    double median, min, max; // NAN for an empty sample
};

// NAN is left out.
void sample_add(struct sample *sample, double value);
struct spread sample_spread(const struct sample *sample);

// The chance of a gap between the means this wide if both came from one distribution: Student's t test, on
// logarithms when all values are positive. Each sample needs two values.
double sample_p_value(const struct sample *a, const struct sample *b);

// Whether the difference is both too consistent to be noise and large enough to matter.
bool sample_clearly_differs(const struct sample *a, const struct sample *b);
