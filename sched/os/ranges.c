// A sorted array of address ranges.
#include "sched/os/ranges.h"

#include "sched/os/alloc.h"

#include <string.h>

// The index of the first range that starts below `address`.
static size_t first_below(const struct ranges *ranges, uintptr_t address) {
    size_t low = 0, high = ranges->length;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].start < address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct range *ranges_find(const struct ranges *ranges, uintptr_t start, uintptr_t end) {
    size_t index = first_below(ranges, end);
    return index < ranges->length && ranges->items[index].end > start ? &ranges->items[index] : NULL;
}

struct range ranges_around(const struct ranges *ranges, uintptr_t address) {
    size_t index = first_below(ranges, address + 1);
    bool any_below = index < ranges->length;
    if (any_below && ranges->items[index].end > address)
        return ranges->items[index];
    return (struct range){any_below ? ranges->items[index].end : 0,
                          index ? ranges->items[index - 1].start : UINTPTR_MAX, NULL};
}

bool ranges_reserve(struct ranges *ranges) {
    if (ranges->length + 4 <= ranges->capacity)
        return true;
    size_t capacity = ranges->capacity ? 2 * ranges->capacity : 32;
    struct range *items = alloc(capacity * sizeof *items);
    if (!items)
        return false;
    if (ranges->length)
        memcpy(items, ranges->items, ranges->length * sizeof *items);
    alloc_free(ranges->items, ranges->capacity * sizeof *items);
    ranges->items = items;
    ranges->capacity = capacity;
    return true;
}

void ranges_add(struct ranges *ranges, struct range range) {
    size_t index = first_below(ranges, range.end);
    for (size_t i = ranges->length++; i > index; i--)
        ranges->items[i] = ranges->items[i - 1];
    ranges->items[index] = range;
}

void ranges_remove(struct ranges *ranges, uintptr_t start, uintptr_t end) {
    for (struct range *found; (found = ranges_find(ranges, start, end));) {
        struct range old = *found;
        memmove(found, found + 1, (size_t)(ranges->items + --ranges->length - found) * sizeof *found);
        if (old.start < start)
            ranges_add(ranges, (struct range){old.start, start, old.owner});
        if (old.end > end)
            ranges_add(ranges, (struct range){end, old.end, old.owner});
    }
}
