// Copies stacks in two passes. The first, while the process runs, takes those of Gs that have been waiting
// for some time. The second, in the pause, takes the rest and those whose G has since moved.
#include "tools/inspect/capture.h"

#include "tools/array.h"
#include "tools/inspect/machine.h"
#include "tools/inspect/pause.h"
#include "tools/inspect/words.h"

#include <sys/param.h>

enum {
    SETTLED_NS = 50000000, // well above the error in a G's `since`, so a later wait has a different one
    MAX_STACK = 1 << 30,
    // What each pass may copy, in all and for one G. Outer frames beyond that are read as they are needed.
    BUDGET = 128 << 20,
    MIN_COPY = 1 << 10,
    MAX_COPY = 256 << 10,
};

struct job {
    struct target *target;
    struct capture early, final;
};

static struct weft_registers find_registers(struct target *target, const struct snapshot *snapshot,
                                            const struct g_copy *g) {
    const struct m_copy *m = g->g.m ? snapshot_find_m(snapshot, g->g.m) : NULL;
    for (size_t i = 0; m && (uint64_t)m->m.g == g->address && i < target->thread_count; i++) {
        if (machine_m_address(&target->threads[i]) == m->address)
            return machine_registers(target, g, &m->m, &target->threads[i]);
    }
    return g->g.regs;
}

// glibc keeps a thread's descriptor at the top of its stack. Nothing marks the top of any other stack.
static struct stack describe_stack(struct weft_registers regs, uint64_t tls) {
    uint64_t pointer = machine_stack_pointer(&regs);
    bool is_own = tls > pointer && tls - pointer < MAX_STACK;
    return (struct stack){.regs = regs, .top = is_own ? tls : pointer + MAX_COPY, .copy.address = pointer};
}

static bool is_settled(const struct snapshot *snapshot, const struct weft_g *g) {
    return words_waited(snapshot, g) > SETTLED_NS;
}

// Copies the stacks whose `copy` has an address but no buffer yet.
static char *copy_stacks(struct target *target, const struct capture *capture) {
    struct stack **wanted = NULL;
    size_t count = 0, total = 0;
    for (struct stack *stack = capture->stacks; stack < capture->stacks + capture->snapshot->g_count;
         stack++) {
        if (stack->copy.address && !stack->copy.buffer)
            *APPEND(wanted, count) = stack;
    }
    if (count == 0)
        return NULL;
    size_t limit = MIN(MAX(BUDGET / count, MIN_COPY), MAX_COPY);
    struct transfer *transfers = cli_allocated(calloc(count, sizeof *transfers));
    for (size_t i = 0; i < count; i++) {
        transfers[i] = wanted[i]->copy;
        transfers[i].size = MIN(wanted[i]->top - transfers[i].address, limit);
        total += transfers[i].size;
    }
    char *block = cli_allocated(malloc(total)), *next = block;
    for (size_t i = 0; i < count; next += transfers[i++].size)
        transfers[i].buffer = next;
    target_gather(target, transfers, count);
    for (size_t i = 0; i < count; i++)
        wanted[i]->copy = transfers[i];
    free(transfers);
    free(wanted);
    return block;
}

static struct capture start_capture(struct target *target) {
    struct snapshot *snapshot = snapshot_take(target, SNAPSHOT_WHOLE);
    return (struct capture){.snapshot = snapshot,
                            .stacks = cli_allocated(calloc(snapshot->g_count + 1, sizeof(struct stack)))};
}

static void capture_settled(struct job *job) {
    job->early = start_capture(job->target);
    const struct snapshot *snapshot = job->early.snapshot;
    for (size_t i = 0; i < snapshot->g_count; i++) {
        const struct weft_g *g = &snapshot->gs[i].g;
        if (is_settled(snapshot, g))
            job->early.stacks[i] = describe_stack(g->regs, g->tls);
    }
    job->early.block = copy_stacks(job->target, &job->early);
}

static const struct stack *find_unmoved(const struct capture *early, const struct weft_g *g) {
    const struct g_copy *before = early->snapshot ? snapshot_find_g(early->snapshot, g->id) : NULL;
    bool unmoved = before && is_settled(early->snapshot, &before->g) && before->g.state == g->state &&
                   before->g.since == g->since && memcmp(&before->g.regs, &g->regs, sizeof g->regs) == 0;
    return unmoved ? &early->stacks[before - early->snapshot->gs] : NULL;
}

static void capture_rest(struct pause *pause, void *context) {
    struct job *job = context;
    job->final = start_capture(job->target);
    const struct snapshot *snapshot = job->final.snapshot;
    if (pause)
        pause_extend(pause, snapshot);
    for (size_t i = 0; i < snapshot->g_count; i++) {
        const struct weft_g *g = &snapshot->gs[i].g;
        const struct stack *unmoved = find_unmoved(&job->early, g);
        job->final.stacks[i] =
            unmoved ? *unmoved
                    : describe_stack(find_registers(job->target, snapshot, &snapshot->gs[i]), g->tls);
    }
    job->final.block = copy_stacks(job->target, &job->final);
}

struct capture capture_take(struct target *target) {
    struct job job = {.target = target};
    if (target->core) {
        capture_rest(NULL, &job);
        return job.final;
    }
    capture_settled(&job);
    int64_t pause_ns = pause_run(target, job.early.snapshot, capture_rest, &job);
    job.final.pause_ns = pause_ns;
    job.final.early_block = job.early.block;
    job.early.block = NULL;
    capture_free(&job.early);
    return job.final;
}

void capture_free(struct capture *capture) {
    snapshot_free(capture->snapshot);
    free(capture->stacks);
    free(capture->block);
    free(capture->early_block);
}
