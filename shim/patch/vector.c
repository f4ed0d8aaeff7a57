// Maps, grows and unmaps a vector's memory.
#include "shim/patch/vector.h"

#include "sched/os/sys.h"

#include <sys/mman.h>

// Enough for glibc without growing. Pages that are not touched cost nothing.
enum { FIRST_SIZE = 64 * 1024 };

bool vector_grow(struct vector *vector) {
    size_t size = vector->mapped ? 2 * vector->mapped : FIRST_SIZE;
    long items = vector->mapped
                     ? sys(SYS_mremap, vector->items, vector->mapped, size, MREMAP_MAYMOVE)
                     : sys(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (sys_failed(items))
        return false;
    vector->items = (void *)items;
    vector->mapped = size;
    return true;
}

void vector_free(struct vector *vector) {
    if (vector->mapped)
        sys(SYS_munmap, vector->items, vector->mapped);
    *vector = (struct vector){0};
}
