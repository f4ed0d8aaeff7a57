// The few x86-64 instructions that C cannot express.
#pragma once

#include <stdint.h>

static inline long sys_call(long nr, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(nr)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return nr;
}

static inline void cpu_relax(void) {
    __builtin_ia32_pause();
}

static inline uint64_t cpu_ticks(void) {
    return __builtin_ia32_rdtsc();
}
