// Access to the program's memory. A bad pointer makes these return false, as it gives EFAULT in the kernel:
// the fault handler finds the instruction in the `weft_fixups` section and resumes at its label.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct fixup {
    int32_t instruction, landing; // each relative to its own address
};

#define FIXUP ".pushsection weft_fixups, \"a\"\n.balign 4\n.long 1b - ., %l[fault] - .\n.popsection"

static inline bool user_get32(uint32_t *value, uintptr_t address) {
    uint32_t word = 0;
    __asm__ volatile goto("1: movl (%1), %0\n" FIXUP : "=r"(word) : "r"(address) : "memory" : fault);
    *value = word;
    return true;
fault:
    return false;
}

static inline bool user_get64(uint64_t *value, uintptr_t address) {
    uint64_t word = 0;
    __asm__ volatile goto("1: movq (%1), %0\n" FIXUP : "=r"(word) : "r"(address) : "memory" : fault);
    *value = word;
    return true;
fault:
    return false;
}

static inline bool user_put32(uintptr_t address, uint32_t value) {
    __asm__ goto("1: movl %0, (%1)\n" FIXUP : : "r"(value), "r"(address) : "memory" : fault);
    return true;
fault:
    return false;
}

static inline bool user_put64(uintptr_t address, uint64_t value) {
    __asm__ goto("1: movq %0, (%1)\n" FIXUP : : "r"(value), "r"(address) : "memory" : fault);
    return true;
fault:
    return false;
}

// Stores `desired` if the word is `expected`. Either way `*seen` is what it held.
static inline bool user_cas32(uintptr_t address, uint32_t expected, uint32_t desired, uint32_t *seen) {
    __asm__ volatile goto("1: lock cmpxchgl %1, (%2)\n" FIXUP
                          : "+a"(expected)
                          : "r"(desired), "r"(address)
                          : "memory", "cc"
                          : fault);
    *seen = expected;
    return true;
fault:
    return false;
}

static inline bool user_copy(uintptr_t to, uintptr_t from, size_t size) {
    // Records of a few words are the common case, and `rep movsb` is slow to start.
    if (__builtin_constant_p(size) && size % 8 == 0 && size <= 64) {
#pragma GCC unroll 8
        for (size_t i = 0; i < size; i += 8) {
            uint64_t word = 0;
            if (!user_get64(&word, from + i) || !user_put64(to + i, word))
                return false;
        }
        return true;
    }
    __asm__ volatile goto("1: rep movsb\n" FIXUP : "+D"(to), "+S"(from), "+c"(size) : : "memory" : fault);
    return true;
fault:
    return false;
}

static inline bool user_read(void *to, uintptr_t from, size_t size) {
    return user_copy((uintptr_t)to, from, size);
}

static inline bool user_write(uintptr_t to, const void *from, size_t size) {
    return user_copy(to, (uintptr_t)from, size);
}

// Reads up to `size` - 1 bytes of a string, and ends it.
static inline bool user_read_string(char *to, uintptr_t from, size_t size) {
    size_t length = 0;
    for (; length + 1 < size; length++) {
        char byte = 0;
        __asm__ volatile goto("1: movb (%1), %0\n" FIXUP
                              : "=q"(byte)
                              : "r"(from + length)
                              : "memory"
                              : fault);
        if (!byte)
            break;
        to[length] = byte;
    }
    to[length] = '\0';
    return true;
fault:
    return false;
}
