// Finds the bounds of functions in an object's unwind tables.
#pragma once

#include "shim/patch/image.h"

struct unwind_table {
    const struct image *image;
    uint64_t address;     // of .eh_frame_hdr, from which the index counts
    const uint8_t *index; // sorted pairs: a function's start and its entry in .eh_frame
    size_t count;
};

// Link-time addresses. `end` is the first that is outside.
struct function {
    uint64_t start, end;
};

// Returns false if the object has no usable index.
bool unwind_open(struct unwind_table *table, const struct image *image);

// Finds the last function that starts at or before `address`. It may also end before it.
bool unwind_find(const struct unwind_table *table, uint64_t address, struct function *function);
