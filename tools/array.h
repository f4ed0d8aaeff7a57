// Growing and ordering arrays, and finding or adding a record in a tsearch tree.
#pragma once

#include "tools/cli.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

// The capacity is implied: the array doubles whenever its count reaches a power of two.
static inline void *array_grow(void *items, size_t count, size_t size) {
    return items && count & (count - 1) ? items : cli_allocated(reallocarray(items, 2 * count + 1, size));
}

// A pointer to a new last element.
#define APPEND(items, count)                                                                                 \
    ((items) = array_grow(items, count, sizeof(__typeof__(*(items)))), &(items)[(count)++])

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

// The tree's record that equals `key`. If there is none, a copy of `key` is added.
static inline void *tree_intern(void **tree, const void *key, size_t size,
                                int (*compare)(const void *, const void *)) {
    void **found = tfind(key, tree, compare);
    if (!found)
        found = cli_allocated(tsearch(memcpy(cli_allocated(malloc(size)), key, size), tree, compare));
    return *found;
}
