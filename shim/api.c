// The library's side of weft.h. This is ordinary code: it runs on the program's thread, outside the runtime.
#include "sched/inspect.h"
#include "shim/pin.h"
#include "shim/weft.h"

extern struct weft_root weft_root;

static __thread unsigned long lock_depth __attribute__((tls_model("initial-exec")));

static int active(void) {
    return atomic_load_explicit(&weft_root.status, memory_order_acquire) == WEFT_ACTIVE;
}

static const void *record_at(const void *first, size_t index, size_t size) {
    return (const char *)first + index * size;
}

// Records are never unmapped, so this needs no lock.
static void tally_records(struct tally *tally) {
    tally_g(tally, (const struct weft_g *)weft_root.main_g);
    uint32_t g_count = atomic_load_explicit(&weft_root.g_count, memory_order_acquire);
    for (uint32_t i = 0; i < g_count; i++)
        tally_g(tally, record_at(weft_root.g_chunks[i / WEFT_CHUNK_GS], i % WEFT_CHUNK_GS, weft_root.g_size));

    const struct weft_m *m = (const void *)atomic_load_explicit(&weft_root.ms, memory_order_acquire);
    for (; m; m = (const void *)m->next)
        tally_m(tally, m);

    const struct weft_domain *domain =
        (const void *)atomic_load_explicit(&weft_root.domains, memory_order_acquire);
    for (; domain; domain = (const void *)domain->next) {
        if (atomic_load_explicit(&domain->g_count, memory_order_acquire) == 0)
            continue;
        tally_domain(tally, domain);
        for (uint32_t i = 0; i < atomic_load_explicit(&domain->p_count, memory_order_acquire); i++)
            tally_p(tally, record_at(domain->ps, i, weft_root.p_size));
    }
}

static int get_stats(struct weft_stats *out, size_t size) {
    if (!active())
        return 0;
    struct tally tally = {0};
    tally_records(&tally);
    const uint64_t *reasons = tally.reasons;
    struct weft_stats stats = {
        .size = size < sizeof stats ? size : sizeof stats,
        .threads = tally.threads,
        .kernel_threads = tally.kernel_threads,
        .gomaxprocs = weft_root.gomaxprocs,
        .domains = tally.domains,
        .running = tally.states[WEFT_G_RUNNING],
        .runnable = tally.states[WEFT_G_RUNNABLE],
        .in_kernel = tally.states[WEFT_G_IN_KERNEL],
        .parked = tally.states[WEFT_G_PARKED],
        .parked_on_locks = reasons[WEFT_WAIT_FUTEX] + reasons[WEFT_WAIT_CONDVAR],
        .parked_on_io = reasons[WEFT_WAIT_READ] + reasons[WEFT_WAIT_WRITE] + reasons[WEFT_WAIT_ACCEPT] +
                        reasons[WEFT_WAIT_CONNECT] + reasons[WEFT_WAIT_POLL],
        .parked_sleeping = reasons[WEFT_WAIT_SLEEP],
        .queued_local = tally.queued_local,
        .queued_global = tally.queued_global,
        .kernel_working = tally.roles[WEFT_M_WORKING],
        .kernel_blocked = tally.roles[WEFT_M_BLOCKED],
        .kernel_owned = tally.roles[WEFT_M_OWNED],
        .kernel_spare = tally.roles[WEFT_M_SPARE],
        .created = tally.counters[WEFT_COUNT_CREATED],
        .exited = tally.counters[WEFT_COUNT_EXITED],
        .switches = tally.counters[WEFT_COUNT_SWITCHES],
        .steals = tally.counters[WEFT_COUNT_STEALS],
        .preemptions = tally.counters[WEFT_COUNT_PREEMPTIONS],
        .handoffs = tally.counters[WEFT_COUNT_HANDOFFS],
        .traps = tally.counters[WEFT_COUNT_TRAPS],
        .delay_samples = tally.counters[WEFT_COUNT_DELAY_SAMPLES],
        .delay_ns = tally.counters[WEFT_COUNT_DELAY_NS],
        .stacks_in_use = weft_root.stacks_in_use,
        .stacks_cached = weft_root.stacks_cached,
        .stack_bytes_reserved = weft_root.stack_bytes_reserved,
    };
    memcpy(out, &stats, stats.size);
    return 1;
}

static void lock_thread(void) {
    if (lock_depth++ == 0)
        thread_lock_to_m(true);
}

static void unlock_thread(void) {
    if (lock_depth > 0 && --lock_depth == 0)
        thread_lock_to_m(false);
}

__attribute__((visibility("default"))) const struct weft_api weft_api_1 = {
    .active = active,
    .get_stats = get_stats,
    .lock_thread = lock_thread,
    .unlock_thread = unlock_thread,
};
