// Places a segment's stubs near it, writes them, and maps their addresses back to the original code.
#include "shim/patch/stubs.h"

#include "sched/os/sys.h"

#include <errno.h>
#include <sys/mman.h>

// Maps `size` bytes, at `hint` if that is free, unless they would be out of reach of [low, high].
static struct stubs *map_within_reach(int64_t hint, int64_t size, int64_t low, int64_t high) {
    if (hint <= 0)
        return NULL;
    long start = sys(SYS_mmap, hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (sys_failed(start))
        return NULL;
    if (high - start < JUMP_REACH && start + size - low < JUMP_REACH)
        return (struct stubs *)start;
    sys(SYS_munmap, start, size);
    return NULL;
}

// The kernel's own choice, when a hint is taken, is nearly always close to a library. Otherwise the search
// widens. Below comes first, because the heap grows above an executable and the stack above the libraries.
static struct stubs *map_near(const struct plan *plan, int64_t size) {
    int64_t low = (int64_t)plan->code + plan->low;
    int64_t high = (int64_t)plan->code + plan->high;
    struct stubs *stubs = NULL;
    for (int64_t distance = size; !stubs && distance < JUMP_REACH; distance *= 2)
        stubs = map_within_reach((int64_t)patch_page_down((uintptr_t)(low - distance)), size, low, high);
    for (int64_t distance = size; !stubs && distance < JUMP_REACH; distance *= 2)
        stubs = map_within_reach((int64_t)patch_page_down((uintptr_t)(high + distance)), size, low, high);
    return stubs;
}

static size_t code_offset(const struct plan *plan) {
    return sizeof(struct stubs) + (plan->copies.count + plan->rejoins) * sizeof(struct origin);
}

static uintptr_t address_of(const struct stubs *stubs, const struct plan *plan, const struct copy *copy) {
    return (uintptr_t)stubs + code_offset(plan) + copy->stub_offset;
}

static const struct copy *find_copy(const struct plan *plan, int64_t offset) {
    const struct copy *copy = plan->copies.items;
    for (size_t count = plan->copies.count; count > 1; count -= count / 2)
        copy += copy[count / 2].offset <= offset ? count / 2 : 0;
    return copy->offset == offset ? copy : NULL;
}

// A jump stays within the stubs if it can, since its original target leads to the original system call.
static uintptr_t target_for(const struct stubs *stubs, const struct plan *plan, const struct copy *copy) {
    int64_t offset = copy->offset;
    if (instruction_has_target(copy->instruction))
        offset += machine_target(plan->code + copy->offset, copy->instruction);
    else
        offset += copy->instruction.length;
    const struct copy *target = instruction_jumps(copy->instruction) ? find_copy(plan, offset) : NULL;
    return target ? address_of(stubs, plan, target) : (uintptr_t)plan->code + (uintptr_t)offset;
}

static void add_origin(struct stubs *stubs, const uint8_t *stub, const uint8_t *original) {
    stubs->origins[stubs->origin_count++] = (struct origin){
        .stub = (uint32_t)((uintptr_t)stub - (uintptr_t)stubs),
        .original = (int32_t)((uintptr_t)original - (uintptr_t)stubs),
    };
}

static void write_copy(struct stubs *stubs, const struct plan *plan, const struct copy *copy) {
    uint8_t *at = (uint8_t *)address_of(stubs, plan, copy);
    const uint8_t *original = plan->code + copy->offset;
    add_origin(stubs, at, original);
    machine_write_copy(at, original, copy->instruction, target_for(stubs, plan, copy));
    if (copy->rejoins) {
        at += machine_copy_length(copy->instruction);
        original += copy->instruction.length;
        add_origin(stubs, at, original);
        machine_write_jump(at, JUMP_LENGTH, (uintptr_t)original);
    }
}

int stubs_build(const struct plan *plan, const struct stubs **built) {
    size_t size = page_round_up(code_offset(plan) + plan->stub_size);
    struct stubs *stubs = map_near(plan, (int64_t)size);
    if (!stubs)
        return -ENOMEM;
    stubs->size = (uint32_t)size;
    const struct copy *copies = plan->copies.items;
    for (size_t i = 0; i < plan->copies.count; i++)
        write_copy(stubs, plan, &copies[i]);

    int error = (int)sys(SYS_mprotect, stubs, size, PROT_READ | PROT_EXEC);
    if (error)
        stubs_free(stubs);
    else
        *built = stubs;
    return error;
}

void stubs_free(const struct stubs *stubs) {
    sys(SYS_munmap, stubs, stubs->size);
}

void stubs_divert(const struct stubs *stubs, const struct plan *plan) {
    const struct copy *copies = plan->copies.items;
    for (const struct copy *copy = copies; copy < copies + plan->copies.count; copy++) {
        uint8_t *original = plan->code + copy->offset;
        if (copy->hop.distance) {
            uint8_t *padding = original + copy->hop.distance;
            machine_write_jump(padding, copy->hop.padding_length, address_of(stubs, plan, copy));
            machine_write_hop(original, copy->instruction.length, (uintptr_t)padding);
        } else if (copy->diverts) {
            machine_write_jump(original, copy->instruction.length, address_of(stubs, plan, copy));
        }
    }
}

uintptr_t stubs_original_pc(const struct stubs *stubs, uintptr_t pc) {
    uintptr_t offset = pc - (uintptr_t)stubs;
    const struct origin *origin = stubs->origins;
    for (size_t count = stubs->origin_count; count > 1; count -= count / 2)
        origin += origin[count / 2].stub <= offset ? count / 2 : 0;
    return origin->stub <= offset ? (uintptr_t)stubs + (uintptr_t)origin->original : pc;
}
