// Intrusive FIFO lists with O(1) removal. A list is a pointer to its first link, NULL when empty.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct link {
    struct link *next, *previous; // NULL when in no list
};

static inline bool link_is_listed(const struct link *link) {
    return link->next;
}

static inline void ring_append(struct link **ring, struct link *link) {
    struct link *first = *ring;
    if (!first) {
        *ring = link->next = link->previous = link;
        return;
    }
    link->next = first;
    link->previous = first->previous;
    first->previous->next = link;
    first->previous = link;
}

static inline void ring_remove(struct link **ring, struct link *link) {
    if (*ring == link)
        *ring = link->next == link ? NULL : link->next;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->next = NULL;
}

// The link after `link`, or NULL at the end.
static inline struct link *ring_after(struct link *const *ring, const struct link *link) {
    return link->next == *ring ? NULL : link->next;
}
