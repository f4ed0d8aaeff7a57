// Seeded random numbers (SplitMix64). Neighbouring seeds give unrelated sequences.
#pragma once

#include <stdint.h>

struct dice {
    uint64_t state;
};

static inline uint64_t dice_next(struct dice *dice) {
    uint64_t bits = dice->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

// From 0 to `sides` - 1.
static inline int roll(struct dice *dice, int sides) {
    return (int)(dice_next(dice) % (uint64_t)sides);
}
