// A table of patched segments that signal handlers can read while other threads load and unload objects.
//
// Few objects make their own system calls, so the table is searched from end to end. A reader decides from
// a single word whether its pc is in a slot's stubs, and only then looks at them. They cannot be freed
// under it, unless the program unloads code that it is running.
#include "shim/patch/registry.h"

#include <stdatomic.h>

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
    return (const struct stubs *)((word >> STUB_PAGES_BITS) * PATCH_PAGE_SIZE);
}

static struct slot *slots_end(void) {
    return slots + atomic_load_explicit(&slots_used, memory_order_acquire);
}

// The acquire pairs with registry_add's release.
static uint64_t load_stubs(struct slot *slot) {
    return atomic_load_explicit(&slot->stubs, memory_order_acquire);
}

static bool is_within(struct slot *slot, struct extent range) {
    return load_stubs(slot) && range.start <= atomic_load_explicit(&slot->start, memory_order_relaxed) &&
           atomic_load_explicit(&slot->end, memory_order_relaxed) <= range.end;
}

size_t registry_room(void) {
    return MAX_SLOTS - slots_filled;
}

void registry_add(const struct stubs *stubs, const struct plan *plan, struct extent object) {
    struct slot *slot = slots;
    while (load_stubs(slot))
        slot++;
    slots_filled++;
    atomic_store_explicit(&slot->start, object.start, memory_order_relaxed);
    atomic_store_explicit(&slot->end, object.end, memory_order_relaxed);

    const struct copy *copy = plan->copies.items;
    for (unsigned hop = 0; hop < plan->hops; copy++) {
        if (!copy->hop.distance)
            continue;
        uint64_t jump = (uintptr_t)plan->code + copy->offset + (uintptr_t)copy->hop.distance;
        atomic_store_explicit(&slot->hops[hop++], jump << HOP_DISTANCE_BITS | (uint8_t)copy->hop.distance,
                              memory_order_relaxed);
    }

    uint64_t word = (uintptr_t)stubs / PATCH_PAGE_SIZE << STUB_PAGES_BITS | stubs->size / PATCH_PAGE_SIZE;
    atomic_store_explicit(&slot->stubs, word, memory_order_release);
    if (slot == slots_end())
        atomic_fetch_add_explicit(&slots_used, 1, memory_order_release);
}

void registry_remove(struct extent range) {
    for (struct slot *slot = slots, *end = slots_end(); slot < end; slot++) {
        if (!is_within(slot, range))
            continue;
        for (unsigned hop = 0; hop < MAX_HOPS; hop++)
            atomic_store_explicit(&slot->hops[hop], 0, memory_order_relaxed);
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
        if (pc - (uintptr_t)stubs < low_bits(word, STUB_PAGES_BITS) * PATCH_PAGE_SIZE)
            return stubs_original_pc(stubs, pc);
        for (unsigned hop = 0; hop < MAX_HOPS; hop++) {
            word = atomic_load_explicit(&slot->hops[hop], memory_order_relaxed);
            if (word >> HOP_DISTANCE_BITS == pc)
                return pc - (uintptr_t)(int8_t)low_bits(word, HOP_DISTANCE_BITS);
        }
    }
    return pc;
}
