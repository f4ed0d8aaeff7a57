// The table of Gs, their ids, and the reuse of dead ones.
#include "sched/g.h"

#include "sched/os/alloc.h"

enum {
    MAX_GS = 1 << G_INDEX_BITS,
    GENERATIONS = 63, // of ids for one record, so that a stale id rarely names a living G
    CACHED_GS = 64,   // per M; half move at a time
};

static struct g *chunks[MAX_GS / WEFT_CHUNK_GS];
static struct lock table_lock;
static struct g *free_gs;

void g_table_init(struct g *main) {
    weft_root.g_count = 0;
    weft_root.g_chunks = chunks;
    weft_root.g_size = (uint32_t)program_g_size;
    weft_root.main_g = main;
    table_lock = (struct lock){0};
    free_gs = NULL;
}

static struct g *g_at(size_t index) {
    return (struct g *)((char *)chunks[index / WEFT_CHUNK_GS] + index % WEFT_CHUNK_GS * program_g_size);
}

static struct g *grow_locked(void) {
    uint32_t index = load_relaxed(&weft_root.g_count);
    if (index == MAX_GS)
        return NULL;
    if (index % WEFT_CHUNK_GS == 0) {
        chunks[index / WEFT_CHUNK_GS] = alloc_pages(WEFT_CHUNK_GS * program_g_size);
        if (!chunks[index / WEFT_CHUNK_GS])
            return NULL;
    }
    struct g *g = g_at(index);
    store_relaxed(&g->pub.id, (int32_t)index);
    store_release(&weft_root.g_count, index + 1);
    return g;
}

static void move_first(struct g **from, struct g **to) {
    struct g *g = *from;
    *from = g->next;
    g->next = *to;
    *to = g;
}

static void refill(struct m *m) {
    lock_acquire(&table_lock);
    for (; free_gs && m->free_g_count < CACHED_GS / 2; m->free_g_count++)
        move_first(&free_gs, &m->free_gs);
    if (!m->free_gs) {
        m->free_gs = grow_locked();
        m->free_g_count = m->free_gs != NULL;
    }
    lock_release(&table_lock);
}

static void spill(struct m *m, unsigned keep) {
    lock_acquire(&table_lock);
    for (; m->free_g_count > keep; m->free_g_count--)
        move_first(&m->free_gs, &free_gs);
    lock_release(&table_lock);
}

struct g *g_alloc(struct m *m) {
    if (unlikely(!m->free_gs))
        refill(m);
    struct g *g = m->free_gs;
    if (!g)
        return NULL;
    m->free_gs = g->next;
    m->free_g_count--;
    int32_t id = load_relaxed(&g->pub.id);
    store_relaxed(&g->pub.id, id >> G_INDEX_BITS == GENERATIONS ? id % MAX_GS + MAX_GS : id + MAX_GS);
    return g;
}

void g_free(struct m *m, struct g *g) {
    if (unlikely(g->vector.all))
        context_discard(g);
    if (g_is_main(g))
        return;
    g->next = m->free_gs;
    m->free_gs = g;
    if (++m->free_g_count > CACHED_GS)
        spill(m, CACHED_GS / 2);
}

void g_flush_cache(struct m *m) {
    spill(m, 0);
}

struct g *g_find(long id) {
    struct g *g = weft_root.main_g;
    if (id >= G_FIRST_ID && id % MAX_GS < load_acquire(&weft_root.g_count))
        g = g_at((size_t)id % MAX_GS);
    return g_is_alive(g) && load_relaxed(&g->pub.id) == id ? g : NULL;
}

struct g *g_each(size_t *at) {
    while (*at <= load_acquire(&weft_root.g_count)) {
        struct g *g = *at == 0 ? weft_root.main_g : g_at(*at - 1);
        ++*at;
        if (g_is_alive(g))
            return g;
    }
    return NULL;
}
