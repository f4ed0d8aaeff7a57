// The few x86-64 instructions that C cannot express.
#pragma once

#include "sched/layout_x86_64.h"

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

// See sys_interruptible.
static inline long sys_call_unless(const void *flag, long nr, const long args[6]) {
    register long r10 __asm__("r10") = args[3];
    register long r8 __asm__("r8") = args[4];
    register long r9 __asm__("r9") = args[5];
    register const void *r11 __asm__("r11") = flag;
    __asm__ volatile("lea 1f(%%rip), %%r12; jmp sys_window; 1:"
                     : "+a"(nr), "+r"(r11)
                     : "D"(args[0]), "S"(args[1]), "d"(args[2]), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r12", "memory", "cc");
    return nr;
}

// Returns the G to the program, from anywhere on the M's stack.
static inline _Noreturn void cpu_resume(void *g) {
    __asm__ volatile("jmp context_leave_start" : : "a"(g) : "memory");
    __builtin_unreachable();
}

// Makes a full fence of the atomic read-modify-write just before or after it. Here each is one already.
static inline void cpu_fence_beside_atomic(void) {
    __asm__ volatile("" : : : "memory");
}

static inline void cpu_relax(void) {
    __builtin_ia32_pause();
}

static inline uint64_t cpu_ticks(void) {
    return __builtin_ia32_rdtsc();
}

// GS points to the M.
static inline void *cpu_self(void) {
    void *self = 0;
    __asm__ volatile("mov %%gs:%c1, %0" : "=r"(self) : "i"(M_SELF));
    return self;
}

// The current G, in one instruction, so that code which can be preempted may ask.
static inline void *cpu_current_g(void) {
    void *g = 0;
    __asm__ volatile("mov %%gs:%c1, %0" : "=r"(g) : "i"(M_G));
    return g;
}

static inline unsigned cpu_is_interrupted(void) {
    unsigned interrupted = 0;
    __asm__ volatile("mov %%gs:%c1, %0" : "=r"(interrupted) : "i"(M_INTERRUPTED));
    return interrupted;
}

static inline void cpu_set_self(void *self) {
    __asm__ volatile("wrgsbase %0" : : "r"(self) : "memory");
}

static inline uintptr_t cpu_self_base(void) {
    uintptr_t base = 0;
    __asm__ volatile("rdgsbase %0" : "=r"(base));
    return base;
}

static inline void cpu_set_tls(uintptr_t base) {
    __asm__ volatile("wrfsbase %0" : : "r"(base) : "memory");
}
