// Copies the runtime's records out of a target, trusting none of them.
#include "tools/inspect/snapshot.h"

#include "tools/array.h"
#include "tools/inspect/words.h"

#include <sys/param.h>

enum {
    MAX_GS = 1 << 28,     // thread ids are below this
    MAX_RECORD = 1 << 20, // far above the size of any private record
};

static void require(struct target *target, bool sound, const char *otherwise) {
    if (!sound)
        target_reject(target, otherwise);
}

// Brent's method: a list that loops comes back to a mark that is moved ever more rarely.
struct walk {
    uint64_t mark, steps;
};

static bool has_looped(struct walk *walk, uint64_t address) {
    if (address == walk->mark)
        return true;
    walk->steps++;
    if (powerof2(walk->steps))
        walk->mark = address;
    return false;
}

static void read_root(struct target *target, struct weft_root *root) {
    require(target, target_read(target, target->root, root, sizeof *root), "the root cannot be read");
    require(target, root->magic == WEFT_MAGIC && root->layout == WEFT_LAYOUT, "the root is overwritten");
    require(target, root->status <= WEFT_OFF, "the status is unknown");
    root->why[sizeof root->why - 1] = '\0';
    if (root->status != WEFT_ACTIVE)
        return;
    require(target, root->gomaxprocs >= 1 && root->gomaxprocs <= WEFT_MAX_PROCS, "GOMAXPROCS is impossible");
    require(target, root->g_count <= MAX_GS, "the number of Gs is impossible");
    require(target,
            root->g_size >= sizeof(struct weft_g) && root->g_size <= MAX_RECORD &&
                root->p_size >= sizeof(struct weft_p) && root->p_size <= MAX_RECORD,
            "the size of a record is impossible");
}

// Reads `count` Gs, at most a chunk, and keeps the living.
static void read_chunk(struct target *target, struct snapshot *snapshot, uint64_t first, size_t count) {
    struct weft_g gs[WEFT_CHUNK_GS];
    struct transfer transfers[WEFT_CHUNK_GS];
    for (size_t i = 0; i < count; i++)
        transfers[i] = (struct transfer){first + i * snapshot->root.g_size, &gs[i], sizeof *gs, 0};
    target_gather(target, transfers, count);
    for (size_t i = 0; i < count; i++) {
        struct weft_g *g = &gs[i];
        require(target, transfers[i].got == sizeof *g, "a G cannot be read");
        require(target, g->state < WEFT_G_STATES && g->reason < WEFT_WAIT_COUNT, "a G's state is unknown");
        snapshot->blank_count += g->id == 0 && g->tls == 0;
        if (g->state == WEFT_G_DEAD)
            continue;
        g->name[sizeof g->name - 1] = '\0';
        tally_g(&snapshot->tally, g);
        *APPEND(snapshot->gs, snapshot->g_count) = (struct g_copy){transfers[i].address, *g};
        if (target->core)
            snapshot->now = MAX(snapshot->now, g->since);
    }
}

static int compare_gs(const void *a, const void *b) {
    return COMPARE(((const struct g_copy *)a)->g.id, ((const struct g_copy *)b)->g.id);
}

static void read_gs(struct target *target, struct snapshot *snapshot) {
    const struct weft_root *root = &snapshot->root;
    read_chunk(target, snapshot, (uint64_t)root->main_g, 1);
    for (size_t done = 0; done < root->g_count; done += WEFT_CHUNK_GS) {
        uint64_t chunk = 0;
        uint64_t entry = (uint64_t)root->g_chunks + done / WEFT_CHUNK_GS * sizeof chunk;
        require(target, target_read(target, entry, &chunk, sizeof chunk), "the table of Gs cannot be read");
        read_chunk(target, snapshot, chunk, MIN(root->g_count - done, WEFT_CHUNK_GS));
    }
    if (snapshot->gs)
        qsort(snapshot->gs, snapshot->g_count, sizeof *snapshot->gs, compare_gs);
}

static int compare_ms(const void *a, const void *b) {
    return COMPARE(((const struct m_copy *)a)->address, ((const struct m_copy *)b)->address);
}

static void read_ms(struct target *target, struct snapshot *snapshot) {
    struct walk walk = {0};
    struct weft_m m;
    for (uint64_t address = (uint64_t)snapshot->root.ms; address; address = (uint64_t)m.next) {
        require(target, !has_looped(&walk, address), "the list of Ms loops");
        require(target, target_read(target, address, &m, sizeof m), "an M cannot be read");
        require(target, m.role < WEFT_M_ROLES && m.cause < WEFT_CAUSE_COUNT, "an M's role is unknown");
        tally_m(&snapshot->tally, &m);
        *APPEND(snapshot->ms, snapshot->m_count) = (struct m_copy){address, m};
    }
    if (!snapshot->ms)
        target_reject(target, "the list of Ms is empty");
    qsort(snapshot->ms, snapshot->m_count, sizeof *snapshot->ms, compare_ms);
}

static void read_ps(struct target *target, struct snapshot *snapshot, const struct weft_domain *domain) {
    require(target, domain->p_count <= WEFT_MAX_PROCS, "a domain's number of Ps is impossible");
    for (size_t i = 0; i < domain->p_count; i++) {
        struct p_copy copy = {.address = (uint64_t)domain->ps + i * snapshot->root.p_size,
                              .domain = domain->id};
        require(target, target_read(target, copy.address, &copy.p, sizeof copy.p), "a P cannot be read");
        require(target, copy.p.state <= WEFT_P_POLLING, "a P's state is unknown");
        tally_p(&snapshot->tally, &copy.p);
        *APPEND(snapshot->ps, snapshot->p_count) = copy;
    }
}

static int compare_ps(const void *a, const void *b) {
    const struct p_copy *left = a, *right = b;
    return left->domain != right->domain ? COMPARE(left->domain, right->domain)
                                         : COMPARE(left->p.id, right->p.id);
}

static void read_domains(struct target *target, struct snapshot *snapshot) {
    struct walk walk = {0};
    struct weft_domain domain;
    for (uint64_t address = (uint64_t)snapshot->root.domains; address; address = (uint64_t)domain.next) {
        require(target, !has_looped(&walk, address), "the list of domains loops");
        require(target, target_read(target, address, &domain, sizeof domain), "a domain cannot be read");
        require(target, domain.cause < WEFT_CAUSE_COUNT, "a domain's cause is unknown");
        if (domain.g_count == 0)
            continue;
        tally_domain(&snapshot->tally, &domain);
        read_ps(target, snapshot, &domain);
    }
    if (snapshot->ps)
        qsort(snapshot->ps, snapshot->p_count, sizeof *snapshot->ps, compare_ps);
}

struct snapshot *snapshot_new(void) {
    return cli_allocated(calloc(1, sizeof(struct snapshot)));
}

void snapshot_fill(struct snapshot *snapshot, struct target *target, enum snapshot_depth depth) {
    read_root(target, &snapshot->root);
    if (snapshot->root.status == WEFT_ACTIVE) {
        read_domains(target, snapshot);
        if (depth == SNAPSHOT_WHOLE)
            read_gs(target, snapshot);
        read_ms(target, snapshot);
    }
    if (!target->core)
        snapshot->now = target_now(target);
}

struct snapshot *snapshot_take(struct target *target, enum snapshot_depth depth) {
    struct snapshot *snapshot = snapshot_new();
    snapshot_fill(snapshot, target, depth);
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot) {
    free(snapshot->gs);
    free(snapshot->ms);
    free(snapshot->ps);
    free(snapshot);
}

void snapshot_require_active(struct target *target) {
    struct weft_root root;
    read_root(target, &root);
    if (root.status != WEFT_ACTIVE)
        target_fail(target, "runs natively, so ordinary tools show its threads (%s)", words_status(&root));
}

const struct g_copy *snapshot_find_g(const struct snapshot *snapshot, int32_t id) {
    struct g_copy key = {.g.id = id};
    return snapshot->gs ? bsearch(&key, snapshot->gs, snapshot->g_count, sizeof key, compare_gs) : NULL;
}

const struct m_copy *snapshot_find_m(const struct snapshot *snapshot, const struct m *address) {
    struct m_copy key = {.address = (uint64_t)address};
    return snapshot->ms ? bsearch(&key, snapshot->ms, snapshot->m_count, sizeof key, compare_ms) : NULL;
}
