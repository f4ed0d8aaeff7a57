// The runtime's own memory. It cannot use malloc, inside whose locks it may be running.
#pragma once

#include "sched/os/lock.h"

#include <stddef.h>

extern struct lock alloc_lock; // held across fork

// Zeroed and aligned to a cache line, or NULL. The caller remembers the size.
void *alloc(size_t size);
void alloc_free(void *block, size_t size);

// Fresh pages that cost nothing until touched, or NULL.
void *alloc_pages(size_t size);
