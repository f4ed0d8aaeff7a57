// Slabs of stacks. A slot is in use, warm (freed, with its pages) or cold (without them).
#include "sched/stack.h"

#include "sched/os/alloc.h"
#include "sched/os/ranges.h"

#include <string.h>
#include <sys/mman.h>

enum {
    GUARD_INSTALL = 102,
    GUARD_REMOVE = 103,
    POPULATE_WRITE = 23,
    FEWEST_SLOTS = 4, // a class's slabs double from here
    MOST_SLOTS = 256,
    LARGEST_STACK = 1 << 28,
    MAP_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK,
    // In CPU ticks, about 10 and 200 ms.
    SWEEP_EVERY = 30000000,
    WARM_FOR = 600000000,
};
#define TRIM_BUDGET MILLISECOND

enum slot_state { COLD, WARM, IN_USE };

struct stack_slot {
    struct link link;
    struct slab *slab;
    uint64_t stamp; // when it was last swept
    uint32_t guard; // bytes
    uint32_t top;   // the bytes above its first stack pointer, which glibc expects to find zeroed
    uint8_t state;  // enum slot_state
    bool disturbed; // the program has changed its mapping
};

struct class {
    struct class *next;
    size_t size;
    uint32_t slots;
    struct link *free[2]; // by state, oldest first
};

struct slab {
    struct class *class;
    uintptr_t base;
    uint32_t length, in_use;
    struct stack_slot slots[];
};

struct lock stack_lock;
static struct ranges slabs;
static struct class *classes;
static bool retired;
static _Atomic uint64_t releases; // counts the times that a slot has stopped being in use

static uintptr_t start_of(const struct stack_slot *slot) {
    return slot->slab->base + (size_t)(slot - slot->slab->slots) * slot->slab->class->size;
}

static size_t record_size(uint32_t length) {
    return sizeof(struct slab) + length * sizeof(struct stack_slot);
}

static void add(_Atomic uint64_t *total, int64_t change) {
    store_relaxed(total, load_relaxed(total) + (uint64_t)change);
}

static void set_state_locked(struct stack_slot *slot, enum slot_state state) {
    struct slab *slab = slot->slab;
    int more_used = (state == IN_USE) - (slot->state == IN_USE);
    if (link_is_listed(&slot->link))
        ring_remove(&slab->class->free[slot->state], &slot->link);
    if (state != IN_USE)
        ring_append(&slab->class->free[state], &slot->link);
    slab->in_use += (uint32_t)more_used;
    add(&weft_root.stacks_in_use, more_used);
    add(&weft_root.stacks_cached, (state == WARM) - (slot->state == WARM));
    slot->state = state;
}

static struct stack_slot *slot_at_locked(uintptr_t address) {
    const struct range *range = ranges_find(&slabs, address, address + 1);
    struct slab *slab = range ? range->owner : NULL;
    return slab ? &slab->slots[(address - slab->base) / slab->class->size] : NULL;
}

// Inaccessible at first: a kernel without guard regions refuses one, and so does a locked mapping.
static uintptr_t map_slab_locked(size_t size) {
    long base = sys(SYS_mmap, 0, size, PROT_NONE, MAP_FLAGS, -1, 0);
    if (sys_failed(base))
        return 0;
    retired = sys(SYS_madvise, base, PAGE_BYTES, GUARD_INSTALL) < 0;
    if (!retired && sys(SYS_madvise, base, PAGE_BYTES, GUARD_REMOVE) == 0 &&
        sys(SYS_mprotect, base, size, PROT_READ | PROT_WRITE) == 0)
        return (uintptr_t)base;
    sys(SYS_munmap, base, size);
    return 0;
}

static void grow_locked(struct class *class) {
    uint32_t length = class->slots < FEWEST_SLOTS ? FEWEST_SLOTS
                      : class->slots < MOST_SLOTS ? class->slots
                                                  : MOST_SLOTS;
    struct slab *slab = ranges_reserve(&slabs) ? alloc(record_size(length)) : NULL;
    uintptr_t base = slab ? map_slab_locked(length * class->size) : 0;
    if (!base) {
        alloc_free(slab, record_size(length));
        return;
    }
    *slab = (struct slab){.class = class, .base = base, .length = length};
    for (uint32_t i = 0; i < length; i++) {
        slab->slots[i].slab = slab;
        set_state_locked(&slab->slots[i], COLD);
    }
    class->slots += length;
    add(&weft_root.stack_bytes_reserved, (int64_t)(length * class->size));
    ranges_add(&slabs, (struct range){base, base + length * class->size, slab});
}

static struct class *class_for_locked(size_t size) {
    struct class *class = classes;
    while (class && class->size != size)
        class = class->next;
    if (!class && (class = alloc(sizeof *class))) {
        *class = (struct class){.next = classes, .size = size};
        classes = class;
    }
    return class;
}

uintptr_t stack_alloc(size_t size) {
    size = page_round_up(size);
    lock_acquire(&stack_lock);
    struct class *class = retired || !size || size > LARGEST_STACK ? NULL : class_for_locked(size);
    if (class && !class->free[WARM] && !class->free[COLD])
        grow_locked(class);
    struct link *ring = !class ? NULL : class->free[WARM] ? class->free[WARM] : class->free[COLD];
    struct stack_slot *slot = ring ? container_of(ring->previous, struct stack_slot, link) : NULL;
    bool warm = slot && slot->state == WARM;
    if (slot)
        set_state_locked(slot, IN_USE);
    lock_release(&stack_lock);
    if (!slot)
        return 0;
    uintptr_t end = start_of(slot) + size;
    if (warm)
        memset((void *)(end - slot->top), 0, slot->top);
    else // the descriptor and the first frames: one call is cheaper than two faults
        sys(SYS_madvise, end - 2UL * PAGE_BYTES, 2 * PAGE_BYTES, POPULATE_WRITE);
    slot->top = 0;
    return end - size;
}

static struct stack_slot *used_slot_at(uintptr_t address) {
    lock_acquire(&stack_lock);
    struct stack_slot *slot = slot_at_locked(address);
    slot = slot && slot->state == IN_USE ? slot : NULL;
    lock_release(&stack_lock);
    return slot;
}

bool stack_open(uintptr_t start, size_t size) {
    struct stack_slot *slot = used_slot_at(start);
    if (!slot || slot->top || slot->disturbed ||
        start + page_round_up(size) != start_of(slot) + slot->slab->class->size)
        return false;
    uint32_t guard = (uint32_t)(start - start_of(slot));
    if (guard < slot->guard)
        sys(SYS_madvise, start, slot->guard - guard, GUARD_REMOVE);
    if (guard > slot->guard && sys(SYS_madvise, start_of(slot), guard, GUARD_INSTALL) < 0) {
        sys(SYS_mprotect, start_of(slot), guard, PROT_NONE);
        slot->disturbed = true;
    }
    slot->guard = guard;
    return true;
}

void stack_claim(struct stack_claim *claim, uintptr_t sp) {
    uint64_t now = load_acquire(&releases);
    if (likely(claim->slot && claim->sp == sp && claim->releases == now))
        return;
    struct stack_slot *slot = used_slot_at(sp - 1);
    uint32_t top = slot ? (uint32_t)(start_of(slot) + slot->slab->class->size - sp) : 0;
    if (slot && top > slot->top)
        slot->top = top;
    *claim = (struct stack_claim){slot, sp, now};
}

// A stack that is reused quickly would fault the same pages in again. One that is not has had a sweep for
// every few milliseconds of use, and a complete one follows when it goes cold.
bool stack_can_skip_sweep(struct stack_slot *slot, uintptr_t start) {
    uint64_t now = cpu_ticks();
    if (start != start_of(slot) || slot->disturbed)
        return false;
    if (now - slot->stamp < SWEEP_EVERY)
        return true;
    slot->stamp = now;
    return false;
}

bool stack_free(uintptr_t start, size_t size) {
    lock_acquire(&stack_lock);
    struct stack_slot *slot = slot_at_locked(start);
    bool whole = slot && slot->state == IN_USE && start == start_of(slot) &&
                 page_round_up(size) == slot->slab->class->size;
    if (whole && (slot->disturbed || !slot->top)) {
        bool fresh =
            !sys_failed(sys(SYS_mmap, start, size, PROT_READ | PROT_WRITE, MAP_FLAGS | MAP_FIXED, -1, 0));
        slot->disturbed = !fresh;
        slot->guard = slot->top = 0;
    }
    if (whole && !slot->disturbed)
        set_state_locked(slot, WARM);
    if (whole)
        add(&releases, 1);
    lock_release(&stack_lock);
    return whole;
}

void stack_disturb(uintptr_t start, size_t size, bool opens) {
    lock_acquire(&stack_lock);
    uintptr_t end = start + size;
    for (const struct range *range; start < end && (range = ranges_find(&slabs, start, end));) {
        struct stack_slot *slot = slot_at_locked((end < range->end ? end : range->end) - 1);
        uintptr_t guard_start = start_of(slot) > start ? start_of(slot) : start;
        uintptr_t guard_end = start_of(slot) + slot->guard < end ? start_of(slot) + slot->guard : end;
        slot->disturbed = true;
        if (opens && guard_start < guard_end)
            sys(SYS_madvise, guard_start, guard_end - guard_start, GUARD_REMOVE);
        end = start_of(slot);
    }
    lock_release(&stack_lock);
}

bool stack_owns(uintptr_t address) {
    return used_slot_at(address);
}

static void forget_slab_locked(struct slab *slab) {
    size_t size = slab->length * slab->class->size;
    for (uint32_t i = 0; i < slab->length; i++)
        set_state_locked(&slab->slots[i], IN_USE);
    slab->class->slots -= slab->length;
    add(&weft_root.stacks_in_use, -(int64_t)slab->length);
    add(&weft_root.stack_bytes_reserved, -(int64_t)size);
    ranges_remove(&slabs, slab->base, slab->base + size);
}

// Releases the lock while the kernel works.
static void cool_locked(struct stack_slot *slot) {
    struct slab *slab = slot->slab;
    bool empty = slab->in_use == 0;
    if (empty)
        forget_slab_locked(slab);
    else
        sys(SYS_madvise, start_of(slot), slab->class->size, MADV_DONTNEED);
    if (!empty)
        set_state_locked(slot, COLD);
    lock_release(&stack_lock);
    if (empty) {
        sys(SYS_munmap, slab->base, slab->length * slab->class->size);
        alloc_free(slab, record_size(slab->length));
    }
    lock_acquire(&stack_lock);
}

bool stack_trim(void) {
    if (!load_relaxed(&weft_root.stacks_cached))
        return false;
    int64_t limit = clock_now() + TRIM_BUDGET;
    lock_acquire(&stack_lock);
    for (struct class *class = classes; class; class = class->next) {
        while (class->free[WARM] && clock_now() < limit) {
            struct stack_slot *oldest = container_of(class->free[WARM], struct stack_slot, link);
            if (cpu_ticks() - oldest->stamp < WARM_FOR)
                break;
            cool_locked(oldest);
        }
    }
    lock_release(&stack_lock);
    return load_relaxed(&weft_root.stacks_cached);
}

void stack_retire_slabs(void) {
    lock_acquire(&stack_lock);
    retired = true;
    while (slabs.length) {
        struct slab *slab =
            slabs.items[slabs.length - 1].owner; // its record stays, for the threads that name it
        for (struct stack_slot *slot = slab->slots; slot < slab->slots + slab->length; slot++) {
            if (slot->state != IN_USE)
                sys(SYS_munmap, start_of(slot), slab->class->size);
            else if (slot->guard && sys(SYS_mprotect, start_of(slot), slot->guard, PROT_NONE) == 0)
                sys(SYS_madvise, start_of(slot), slot->guard, GUARD_REMOVE);
            slot->disturbed = true;
        }
        forget_slab_locked(slab);
    }
    lock_release(&stack_lock);
}
