// Raw system calls: no libc, no errno, no TLS. A failure is a negative errno.
#pragma once

#include "sched/os/cpu_x86_64.h"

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
