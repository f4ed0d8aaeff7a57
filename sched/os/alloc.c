// Free lists by power of two, carved from mappings; large blocks are mappings of their own.
#include "sched/os/alloc.h"

#include "sched/os/sys.h"

#include <string.h>
#include <sys/mman.h>

enum { SMALLEST_SHIFT = 6, LARGEST_SHIFT = 16, ARENA_BYTES = 1 << 18 };

struct lock alloc_lock;
static void *free_lists[LARGEST_SHIFT + 1];
static char *arena;
static size_t arena_left;

static unsigned shift_for(size_t size) {
    return size <= 1 << SMALLEST_SHIFT ? SMALLEST_SHIFT : 64 - (unsigned)__builtin_clzl(size - 1);
}

void *alloc_pages(size_t size) {
    // MAP_STACK keeps huge pages away.
    long start = sys(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    return sys_failed(start) ? NULL : (void *)start;
}

static void *carve_locked(size_t size) {
    if (arena_left < size) {
        char *fresh = alloc_pages(ARENA_BYTES);
        if (!fresh)
            return NULL;
        arena = fresh;
        arena_left = ARENA_BYTES;
    }
    arena_left -= size;
    return arena + arena_left;
}

APART void *alloc(size_t size) {
    unsigned shift = shift_for(size);
    if (shift > LARGEST_SHIFT)
        return alloc_pages(size);
    lock_acquire(&alloc_lock);
    void *used = free_lists[shift];
    void *block = used ? used : carve_locked(1UL << shift);
    if (used)
        free_lists[shift] = *(void **)used;
    lock_release(&alloc_lock);
    return used ? memset(used, 0, size) : block;
}

void alloc_free(void *block, size_t size) {
    unsigned shift = shift_for(size);
    if (!block)
        return;
    if (shift > LARGEST_SHIFT) {
        sys(SYS_munmap, block, size);
        return;
    }
    lock_acquire(&alloc_lock);
    *(void **)block = free_lists[shift];
    free_lists[shift] = block;
    lock_release(&alloc_lock);
}
