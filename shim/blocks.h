// The small mappings that glibc makes for itself, kept for reuse when it unmaps them.
//
// A program that lowers M_MMAP_THRESHOLD has malloc map and unmap each buffer. Every such unmap interrupts
// all the other running Ms to flush their TLBs. The program has never seen these as mappings, so it cannot
// miss them.
#pragma once

#include "sched/sched.h"

// Whether a private, anonymous, writable mapping of this size, asked for by code at `caller`, is such a
// block.
bool block_is_wanted(uintptr_t caller, size_t size);
// A zeroed block, or 0 if the caller should map one and note it.
uintptr_t block_alloc(size_t size);
void block_note(uintptr_t start, size_t size);
// Returns false if the kernel is to do the work.
bool block_free(uintptr_t start, size_t size);

// The program is about to change the range itself, so no block in it can be reused.
void blocks_disturb(uintptr_t start, size_t size);

// Gives back the sizes that have lain unused since the last call. Returns whether any are left.
bool blocks_trim(void);

void blocks_start(uintptr_t libc_start, uintptr_t libc_end);
// Keeps none from now on: for mlockall, memory limits, and pages that the kernel may go on using.
void blocks_retire(void);
