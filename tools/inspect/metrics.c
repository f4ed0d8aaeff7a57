// Works out the figures of `weft stat` from a snapshot.
#include "tools/inspect/metrics.h"

#include "tools/array.h"
#include "tools/inspect/machine.h"
#include "tools/inspect/names.h"
#include "tools/inspect/objects.h"
#include "tools/inspect/process.h"
#include "tools/inspect/words.h"
#include "tools/measure/procfs.h"
#include "tools/text.h"

enum { FORMAT_VERSION = 1 };

static void add(json_t *object, const char *key, uint64_t amount) {
    uint64_t total = json_integer_value(json_object_get(object, key)) + amount;
    json_object_set_new(object, key, json_integer((json_int_t)total));
}

// Frees the key.
static void add_under(json_t *object, char *key, uint64_t amount) {
    char *safe = text_safe(key);
    add(object, safe, amount);
    free(safe);
    free(key);
}

static json_t *new_group(json_t *metrics, const char *key) {
    json_t *group = cli_allocated(json_object());
    json_object_set_new(metrics, key, group);
    return group;
}

static void add_group(json_t *metrics, const char *key, const char *const names[], const uint64_t counts[],
                      size_t size) {
    json_t *group = new_group(metrics, key);
    for (size_t i = 0; i < size; i++) {
        if (*names[i])
            add(group, names[i], counts[i]);
    }
}

static void add_blocked_calls(json_t *metrics, struct target *target, const struct snapshot *snapshot) {
    json_t *group = new_group(metrics, "blocked_by_call");
    for (size_t i = 0; i < snapshot->g_count; i++) {
        const struct weft_g *g = &snapshot->gs[i].g;
        const struct m_copy *m = g->m ? snapshot_find_m(snapshot, g->m) : NULL;
        if (m && m->m.role == WEFT_M_BLOCKED)
            add_under(group, words_call(target, &snapshot->root, g->state == WEFT_G_IN_KERNEL ? g->call : -1),
                      1);
    }
}

static void add_queues(json_t *metrics, const struct snapshot *snapshot) {
    add(metrics, "queued_global", snapshot->tally.queued_global);
    add(metrics, "queued_local", snapshot->tally.queued_local);
    json_t *group = new_group(metrics, "queued_by_p");
    for (const struct p_copy *p = snapshot->ps; p < snapshot->ps + snapshot->p_count; p++)
        add_under(group, words_p(p->domain, p->p.id), tally_queue_length(&p->p));
}

static void add_counters(json_t *metrics, struct target *target, const struct snapshot *snapshot) {
    const struct weft_root *root = &snapshot->root;
    for (int i = 0; i < WEFT_COUNTER_COUNT; i++)
        add(metrics, counter_names[i], snapshot->tally.counters[i]);
    json_t *handoffs = new_group(metrics, "handoffs_by_call");
    for (int call = 0; call < WEFT_CALLS; call++) {
        if (root->handoffs[call])
            add_under(handoffs, words_call(target, root, call), root->handoffs[call]);
    }
    json_t *traps = new_group(metrics, "traps_by_site");
    for (int i = 0; i < WEFT_TRAP_SITES; i++) {
        if (root->traps[i].count)
            add_under(traps, objects_describe(target, root->traps[i].pc), root->traps[i].count);
    }
    add(metrics, "sites_patched", root->sites_patched);
    add(metrics, "sites_skipped", root->sites_skipped);
}

static int compare_addresses(const void *a, const void *b) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void add_stacks(json_t *metrics, const struct target *target, const struct snapshot *snapshot) {
    add(metrics, "stacks_in_use", snapshot->root.stacks_in_use);
    add(metrics, "stacks_cached", snapshot->root.stacks_cached);
    add(metrics, "stack_reserved_bytes", snapshot->root.stack_bytes_reserved);
    uint64_t *pointers = cli_allocated(calloc(snapshot->g_count + 1, sizeof *pointers));
    for (size_t i = 0; i < snapshot->g_count; i++)
        pointers[i] = machine_stack_pointer(&snapshot->gs[i].g.regs);
    qsort(pointers, snapshot->g_count, sizeof *pointers, compare_addresses);
    add(metrics, "stack_resident_bytes", process_resident_bytes(target, pointers, snapshot->g_count));
    free(pointers);
}

json_t *metrics_gather(struct target *target, const struct snapshot *snapshot) {
    const struct tally *tally = &snapshot->tally;
    bool active = snapshot->root.status == WEFT_ACTIVE;
    json_t *metrics =
        cli_allocated(json_pack("{si si ss so sb}", "version", FORMAT_VERSION, "pid", target->pid, "status",
                                status_names[snapshot->root.status], "why",
                                words_json(active ? "" : snapshot->root.why), "active", active));
    if (!active) {
        long threads = procfs_status(target->pid, "Threads:");
        if (threads < 0)
            target_fail(target, "has exited");
        add(metrics, "threads", threads);
        add(metrics, "kernel_threads", threads);
        return metrics;
    }
    add(metrics, "threads", tally->threads);
    add_group(metrics, "threads_by_state", state_names, tally->states, WEFT_G_STATES);
    add_group(metrics, "parked_by_reason", reason_names, tally->reasons, WEFT_WAIT_COUNT);
    add(metrics, "kernel_threads", tally->kernel_threads);
    add_group(metrics, "kernel_threads_by_role", role_names, tally->roles, WEFT_M_ROLES);
    add_blocked_calls(metrics, target, snapshot);
    add_group(metrics, "owned_by_cause", cause_names, tally->owned, WEFT_CAUSE_COUNT);
    add(metrics, "gomaxprocs", snapshot->root.gomaxprocs);
    add(metrics, "domains", tally->domains);
    add_group(metrics, "domains_by_cause", cause_names, tally->domain_causes, WEFT_CAUSE_COUNT);
    add_queues(metrics, snapshot);
    add_counters(metrics, target, snapshot);
    add_stacks(metrics, target, snapshot);
    return metrics;
}
