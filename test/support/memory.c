// Maps anonymous memory.
#include "test/support/support.h"

static void *map(size_t size, int protection, int sharing) {
    void *memory = mmap(NULL, size, protection, sharing | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED);
    return memory;
}

void *shared_memory(size_t size) {
    return map(size, PROT_READ | PROT_WRITE, MAP_SHARED);
}

void *private_memory(size_t size, int protection) {
    return map(size, protection, MAP_PRIVATE);
}
