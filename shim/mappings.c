// The set of shared mappings.
#include "shim/mappings.h"

#include "sched/os/ranges.h"
#include "sched/stack.h"
#include "shim/thread.h"

#include <sys/mman.h>

struct lock mappings_lock;
static struct ranges shared;
static _Atomic bool any_shared, incomplete;
static _Atomic uint64_t changes;

// Without memory to note it in, the kernel is asked from then on.
void mappings_record(uintptr_t start, size_t size, bool is_shared) {
    if (!is_shared && !any_shared)
        return;
    lock_acquire(&mappings_lock);
    if (is_shared || ranges_find(&shared, start, start + page_round_up(size)))
        changes++;
    if (ranges_reserve(&shared)) {
        ranges_remove(&shared, start, start + page_round_up(size));
        if (is_shared)
            ranges_add(&shared, (struct range){start, start + page_round_up(size), &shared});
    } else {
        incomplete = true;
    }
    any_shared = shared.length;
    lock_release(&mappings_lock);
}

void mappings_adopt(uintptr_t start, uintptr_t end) {
    mappings_record(start, end - start, true);
}

void mappings_adopted(bool complete) {
    incomplete |= !complete;
}

// Only a shared mapping can be duplicated.
static bool kernel_says_shared(uintptr_t address) {
    long copy = sys(SYS_mremap, address & -(uintptr_t)PAGE_BYTES, 0, PAGE_BYTES, MREMAP_MAYMOVE);
    return !sys_failed(copy) && sys(SYS_munmap, copy, PAGE_BYTES) == 0;
}

bool mapping_is_shared(uintptr_t address) {
    if (unlikely(load_relaxed(&incomplete)))
        return !stack_owns(address) && kernel_says_shared(address);
    if (!load_relaxed(&any_shared))
        return false;
    struct machine *machine = machine_self();
    if (machine->mapping_changes != changes || address < machine->mapping.start ||
        address >= machine->mapping.end) {
        lock_acquire(&mappings_lock);
        machine->mapping = ranges_around(&shared, address);
        machine->mapping_changes = changes;
        lock_release(&mappings_lock);
    }
    return machine->mapping.owner;
}

bool mapping_is_known_shared(uintptr_t address) {
    return !incomplete && mapping_is_shared(address);
}

void mappings_detach(uintptr_t start) {
    lock_acquire(&mappings_lock);
    const struct range *range = ranges_find(&shared, start, start + 1);
    if (range && range->start == start)
        ranges_remove(&shared, start, range->end);
    changes++;
    lock_release(&mappings_lock);
}
