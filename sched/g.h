// The table of Gs. Records are reused but never freed, so a stale pointer to one is safe to wake.
#pragma once

#include "sched/sched.h"

// Ids lie above every real pid (at most 2^22) and below 2^28, which CPU clock ids have room for.
enum { G_INDEX_BITS = 22, G_FIRST_ID = 1 << G_INDEX_BITS };

// Starts an empty table beside `main`, at activation and after fork.
void g_table_init(struct g *main);

// A dead G with a new id, or NULL. A reused record keeps the rest of its contents.
struct g *g_alloc(struct m *m);
void g_free(struct m *m, struct g *g);
void g_flush_cache(struct m *m);

// The living G with this id, or NULL.
struct g *g_find(long id);

// Visits the living Gs, main first: for (size_t at = 0; (g = g_each(&at));)
struct g *g_each(size_t *at);

static inline bool g_is_alive(const struct g *g) {
    return load_acquire(&g->pub.state) != WEFT_G_DEAD;
}
