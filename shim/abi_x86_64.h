// Where the x86-64 system call convention keeps things.
#pragma once

#include "sched/os/user_x86_64.h"
#include "shim/thread.h"

enum { SYSCALL_INSTRUCTION_BYTES = 2 };

static inline long call_number(const struct thread *t) {
    return (int)t->g.pub.regs.rax;
}

static inline long call_arg(const struct thread *t, int index) {
    const struct weft_registers *r = &t->g.pub.regs;
    return (long)(index == 0   ? r->rdi
                  : index == 1 ? r->rsi
                  : index == 2 ? r->rdx
                  : index == 3 ? r->r10
                  : index == 4 ? r->r8
                               : r->r9);
}

// Where the function that makes the call returns to, if it has no frame and was reached by a direct `call`:
// not by the tail call of a callback. Otherwise 0.
static inline uintptr_t call_leaf_caller(const struct thread *t) {
    enum { LONGEST_LEAF = 128 };
    uint64_t address = 0;
    uint32_t offset = 0;
    if (!user_get64(&address, t->g.pub.regs.rsp) || !user_get32(&offset, address - sizeof offset))
        return 0;
    return t->g.pub.regs.rip - (address + (uint64_t)(int32_t)offset) < LONGEST_LEAF ? address : 0;
}

static inline void call_args(const struct thread *t, long args[6]) {
#pragma GCC unroll 6
    for (int i = 0; i < 6; i++)
        args[i] = call_arg(t, i);
}

static inline void call_set_args(struct thread *t, long number, const long args[6]) {
    struct weft_registers *r = &t->g.pub.regs;
    uint64_t *places[] = {&r->rdi, &r->rsi, &r->rdx, &r->r10, &r->r8, &r->r9};
    for (int i = 0; i < 6; i++)
        *places[i] = (uint64_t)args[i];
    r->rax = (uint64_t)number;
}

static inline long sys_args(long number, const long args[6]) {
    return sys_call(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

static inline void call_set_result(struct thread *t, long result) {
    t->g.pub.regs.rax = (uint64_t)result;
}

// Enters the runtime from Weft's own functions, which run as part of the program. The `syscall` is there
// for context_entry_native.
static inline long runtime_call(long number, long a, long b, long c) {
    __asm__ volatile("lea 1f(%%rip), %%rcx; jmp *%%gs:0; syscall; 1:"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c)
                     : "rcx", "r11", "memory", "cc");
    return number;
}
