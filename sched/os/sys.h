// Raw system calls: no libc, no errno, no TLS. A failure is a negative errno.
#pragma once

#include "sched/os/cpu_x86_64.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#define SYS_PADDED(nr, a, b, c, d, e, f, ...)                                                                \
    sys_call(nr, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
// sys(SYS_name, arguments...): takes up to six integers or pointers.
#define sys(...) SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline bool sys_failed(long result) {
    return (unsigned long)result > -4096UL;
}

// Makes the call unless `*interrupted` is set. A signal handler that sets the flag and finds its thread
// between `sys_window_start` and `sys_window_end` sends it to `sys_window_abort`, so no interruption is lost.
static inline long sys_interruptible(const _Atomic unsigned *interrupted, long nr, const long args[6]) {
    return sys_call_unless((const void *)interrupted, nr, args);
}
extern const char sys_window_start[], sys_window_end[], sys_window_abort[];

// The kernel's own restart codes, with its meanings. The program never sees them.
enum {
    ERESTARTSYS = 512,    // EINTR, unless the handler has SA_RESTART
    ERESTARTNOINTR = 513, // the call had not begun
    ERESTARTNOHAND = 514, // EINTR if any handler runs
};

// clone(2) that runs `start(argument)` on `stack` in the child.
long sys_clone(unsigned long flags, void *stack, void *parent_tid, void *child_tid, void (*start)(void *),
               void *argument);
// The same through clone3(2), whose arguments name the stack.
long sys_clone3(void *arguments, size_t size, void (*start)(void *), void *argument);

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
// A FLAT function has all that it calls inlined, down to the functions that are kept APART.
#define FLAT __attribute__((flatten))
#define APART __attribute__((noinline))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define COUNT_OF(array) (sizeof(array) / sizeof(__typeof__(*(array))))
#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define load_acquire(object) atomic_load_explicit(object, memory_order_acquire)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define store_release(object, value) atomic_store_explicit(object, value, memory_order_release)

enum { PAGE_BYTES = 4096, CACHE_LINE = 64 };

static inline uintptr_t page_round_up(uintptr_t size) {
    return (size + PAGE_BYTES - 1) & -(uintptr_t)PAGE_BYTES;
}
