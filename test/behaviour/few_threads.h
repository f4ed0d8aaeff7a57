// How few kernel threads a process has under Weft.
#pragma once

// The most kernel threads that Weft may use beyond GOMAXPROCS, while none is blocked in the kernel.
enum { SPARE_THREADS = 6 };
long gomaxprocs(void);
void expect_few_kernel_threads(void);
