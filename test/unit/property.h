// Properties: tests that run once for each of several seeds, and name the seed when they fail.
// FIRST_SEED=n starts from another seed, to repeat a failure first or to explore.
#pragma once

#include "test/stress/dice.h"
#include "test/stress/number.h"
#include "test/support/test.h"

#include <limits.h>
#include <stdio.h>

static inline uint64_t seed_of(int row) {
    const char *first = getenv("FIRST_SEED");
    return (uint64_t)(first ? parse_number("FIRST_SEED", first, LONG_MAX) : 1) + (uint64_t)row;
}

static inline const char *name_seed(int row) {
    static char name[32];
    snprintf(name, sizeof name, "seed %lu", seed_of(row));
    return name;
}

// PROPERTY(name, seeds) { body, which draws from `dice` }
#define PROPERTY(name, seeds)                                                                                \
    static void name##_holds(struct dice *dice);                                                             \
    TEST(name, .rows = (seeds), .row_name = name_seed, .threadless = true) {                                 \
        name##_holds(&(struct dice){seed_of(row)});                                                          \
    }                                                                                                        \
    static void name##_holds(struct dice *dice)
