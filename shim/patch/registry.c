// A table of patched segments that signal handlers can read while other threads load and unload objects.
//
// Few objects make their own system calls, so the table is searched from end to end. A reader decides from
// a single word whether its pc is in a slot's stubs, and only then looks at them. They cannot be freed
// under it, unless the program unloads code that it is running.
#include "shim/patch/registry.h"

#include "sched/os/sys.h"

// Segments beyond this are left to traps.
enum { MAX_SLOTS = 1024 };

// The low bits of a packed word hold the stubs' length in pages, or a hop's signed distance in bytes.
enum { STUB_PAGES_BITS = 20, HOP_DISTANCE_BITS = 8 };

struct slot {
    _Atomic uint64_t stubs; // first page and page count; 0 in a free slot
    _Atomic uintptr_t start, end;
    _Atomic uint64_t hops[MAX_HOPS]; // a jump in padding and its distance from the function, or 0
};

static struct slot slots[MAX_SLOTS];
static atomic_size_t slots_used; // no slot past these has ever been filled
static size_t slots_filled;

static uint64_t low_bits(uint64_t word, unsigned count) {
    return word & ((1ULL << count) - 1);
}

static const struct stubs *unpack_stubs(uint64_t word) {
    return (const struct stubs *)((word >> STUB_PAGES_BITS) * PAGE_BYTES);
}

static struct slot *slots_end(void) {
    return slots + load_acquire(&slots_used);
}

// The acquire pairs with registry_add's release.
static uint64_t load_stubs(struct slot *slot) {
    return load_acquire(&slot->stubs);
}

static bool is_within(struct slot *slot, struct extent range) {
    return load_stubs(slot) && range.start <= load_relaxed(&slot->start) &&
           load_relaxed(&slot->end) <= range.end;
}

size_t registry_room(void) {
    return MAX_SLOTS - slots_filled;
}

void registry_add(const struct stubs *stubs, const struct plan *plan, struct extent object) {
    struct slot *slot = slots;
    while (load_stubs(slot))
        slot++;
    slots_filled++;
    store_relaxed(&slot->start, object.start);
    store_relaxed(&slot->end, object.end);

    const struct copy *copy = plan->copies.items;
    for (unsigned hop = 0; hop < plan->hops; copy++) {
        if (!copy->hop.distance)
            continue;
        uint64_t jump = (uintptr_t)plan->code + copy->offset + (uintptr_t)copy->hop.distance;
        store_relaxed(&slot->hops[hop++], jump << HOP_DISTANCE_BITS | (uint8_t)copy->hop.distance);
    }

    uint64_t word = (uintptr_t)stubs / PAGE_BYTES << STUB_PAGES_BITS | stubs->size / PAGE_BYTES;
    store_release(&slot->stubs, word);
    if (slot == slots_end())
        atomic_fetch_add_explicit(&slots_used, 1, memory_order_release);
}

void registry_remove(struct extent range) {
    for (struct slot *slot = slots, *end = slots_end(); slot < end; slot++) {
        if (!is_within(slot, range))
            continue;
        for (unsigned hop = 0; hop < MAX_HOPS; hop++)
            store_relaxed(&slot->hops[hop], 0);
        stubs_free(unpack_stubs(atomic_exchange_explicit(&slot->stubs, 0, memory_order_acq_rel)));
        slots_filled--;
    }
}

bool registry_has_object_within(struct extent range) {
    for (struct slot *slot = slots, *end = slots_end(); slot < end; slot++)
        if (is_within(slot, range))
            return true;
    return false;
}

uintptr_t registry_original_pc(uintptr_t pc) {
    for (struct slot *slot = slots, *end = slots_end(); slot < end; slot++) {
        uint64_t word = load_stubs(slot);
        const struct stubs *stubs = unpack_stubs(word);
        if (pc - (uintptr_t)stubs < low_bits(word, STUB_PAGES_BITS) * PAGE_BYTES)
            return stubs_original_pc(stubs, pc);
        for (unsigned hop = 0; hop < MAX_HOPS; hop++) {
            word = load_relaxed(&slot->hops[hop]);
            if (word >> HOP_DISTANCE_BITS == pc)
                return pc - (uintptr_t)(int8_t)low_bits(word, HOP_DISTANCE_BITS);
        }
    }
    return pc;
}
