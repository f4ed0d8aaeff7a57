// A sorted set of address ranges that do not overlap. The caller does the locking.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct range {
    uintptr_t start, end;
    void *owner;
};

struct ranges {
    struct range *items; // highest first, as the kernel hands out addresses downwards
    size_t length, capacity;
};

// The highest range that overlaps [start, end), or NULL.
struct range *ranges_find(const struct ranges *ranges, uintptr_t start, uintptr_t end);

// The range that holds `address`, or else the gap that does, with no owner.
struct range ranges_around(const struct ranges *ranges, uintptr_t address);

// Makes sure that the next two changes cannot fail.
bool ranges_reserve(struct ranges *ranges);
void ranges_add(struct ranges *ranges, struct range range); // where nothing is
void ranges_remove(struct ranges *ranges, uintptr_t start, uintptr_t end);
