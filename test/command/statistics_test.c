// The test that decides verdicts.
#include "test/support/test.h"
#include "tools/measure/statistics.h"

#include <math.h>
#include <stdlib.h>

static struct sample sample_of(double first, double step, int count) {
    struct sample sample = {0};
    for (int i = count - 1; i >= 0; i--)
        sample_add(&sample, first + i * step);
    return sample;
}

TEST(the_median_is_the_middle) {
    struct sample sample = sample_of(10, 10, 4);
    sample_add(&sample, NAN);
    struct spread spread = sample_spread(&sample);
    EXPECT(spread.median == 25 && spread.min == 10 && spread.max == 40);
}

// Five values a step apart give a standard error of one step, so the shift is t, on 8 degrees of freedom.
TEST(p_values_match_the_t_table) {
    const double table[][2] = {{2.306, 0.05}, {3.355, 0.01}, {5.041, 0.001}};
    struct sample base = sample_of(0, 1, 5);
    for (size_t i = 0; i < COUNT(table); i++) {
        struct sample shifted = sample_of(table[i][0], 1, 5);
        EXPECT(fabs(sample_p_value(&base, &shifted) / table[i][1] - 1) < 0.01);
    }
}

static int clear_verdicts_in_500(double ratio) {
    unsigned short seed[3] = {1, 2, 3};
    int clear = 0;
    for (int trial = 0; trial < 500; trial++) {
        struct sample a = {0};
        struct sample b = {0};
        for (int round = 0; round < 5; round++) {
            sample_add(&a, 0.8 + 0.4 * erand48(seed));
            sample_add(&b, (0.8 + 0.4 * erand48(seed)) * ratio);
        }
        clear += sample_clearly_differs(&a, &b);
    }
    return clear;
}

TEST(noise_is_not_a_difference_but_a_factor_of_two_is) {
    EXPECT_LE(clear_verdicts_in_500(1), 3);
    EXPECT_GE(clear_verdicts_in_500(2), 490);
}

TEST(a_tiny_difference_or_two_rounds_are_never_clear) {
    struct sample samples[] = {sample_of(100, 0, 5), sample_of(102, 0, 5), sample_of(1000, 0, 2)};
    EXPECT(!sample_clearly_differs(&samples[0], &samples[1]));
    EXPECT(!sample_clearly_differs(&samples[0], &samples[2]));
}
