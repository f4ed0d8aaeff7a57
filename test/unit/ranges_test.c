// A set of ranges agrees with a table of every address's owner.
#include "sched/os/ranges.h"
#include "test/unit/property.h"

enum { ADDRESSES = 1024, STEPS = 3000 };

static struct ranges ranges;
static void *owners[ADDRESSES];

static struct range choose(struct dice *dice, int scale) {
    uintptr_t start = (uintptr_t)roll(dice, ADDRESSES);
    uintptr_t end = start + 1 + (uintptr_t)roll(dice, 1 << roll(dice, scale));
    return (struct range){start, end < ADDRESSES ? end : ADDRESSES, NULL};
}

// Maps over whatever is there or, with no owner, unmaps.
static void replace(struct range range) {
    ranges_remove(&ranges, range.start, range.end);
    if (range.owner)
        ranges_add(&ranges, range);
    for (uintptr_t address = range.start; address < range.end; address++)
        owners[address] = range.owner;
}

static void expect_same_owners(void) {
    uintptr_t address = ADDRESSES;
    EXPECT_LE(ranges.length, ranges.capacity);
    for (size_t i = 0; i < ranges.length; i++) {
        struct range range = ranges.items[i];
        EXPECT(range.start < range.end && range.end <= address);
        while (address > range.start) {
            address--;
            EXPECT(owners[address] == (address < range.end ? range.owner : NULL));
        }
    }
    while (address > 0)
        EXPECT(!owners[--address]);
}

static void expect_highest_found(struct range wanted) {
    const struct range *found = ranges_find(&ranges, wanted.start, wanted.end);
    uintptr_t top = wanted.end;
    while (top > wanted.start && !owners[top - 1])
        top--;
    EXPECT(top == wanted.start ? !found : found && found->start < top && top <= found->end);
}

// A gap reaches to the ranges on both sides, or to the end of the address space.
static void expect_surroundings(uintptr_t address) {
    struct range around = ranges_around(&ranges, address);
    EXPECT(around.start <= address && address < around.end);
    for (uintptr_t at = around.start; at < around.end && at < ADDRESSES; at++)
        EXPECT(owners[at] == around.owner);
    if (around.owner)
        return;
    EXPECT(around.start == 0 || owners[around.start - 1]);
    EXPECT(around.end == UINTPTR_MAX || (around.end < ADDRESSES && owners[around.end]));
}

PROPERTY(ranges_track_every_address, 20) {
    int scale = 2 + roll(dice, 8);
    for (uintptr_t step = 1; step <= STEPS; step++) {
        struct range range = choose(dice, scale);
        range.owner = roll(dice, 3) ? (void *)step : NULL;
        EXPECT(ranges_reserve(&ranges));
        replace(range);
        expect_same_owners();
        expect_highest_found(choose(dice, scale));
        expect_surroundings((uintptr_t)roll(dice, ADDRESSES));
    }
}
