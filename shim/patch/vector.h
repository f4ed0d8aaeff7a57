// A growing array in a mapping of its own, so that the patcher's working memory all goes back afterwards.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// All zeros is empty.
struct vector {
    void *items;
    size_t count;
    size_t mapped; // bytes
};

bool vector_grow(struct vector *vector);
void vector_free(struct vector *vector);

// Adds an uninitialised item, which may move the others. Returns NULL when out of memory.
static inline void *vector_push(struct vector *vector, size_t item_size) {
    if ((vector->count + 1) * item_size > vector->mapped && !vector_grow(vector))
        return NULL;
    return (char *)vector->items + vector->count++ * item_size;
}
