// Thread stacks, served from slabs so that they cost no mappings. Guards are guard regions (Linux 6.13).
#pragma once

#include "sched/sched.h"

struct stack_slot;

extern struct lock stack_lock; // held across fork

// A readable, writable stack with no guard yet; 0 if the caller should map its own.
uintptr_t stack_alloc(size_t size);

// These take over the program's calls on a range. Each returns false if the kernel is to do the work.
bool stack_free(uintptr_t start, size_t size);
bool stack_open(uintptr_t start, size_t size); // mprotect of a new stack: what is below `start` is its guard

// The program is about to change the range itself. With `opens`, guards in it must give way.
void stack_disturb(uintptr_t start, size_t size, bool opens);

// A thread's slot, or NULL. A new thread often gets both the G and the stack of the last one to end, so the
// G keeps this to spare it the lock.
struct stack_claim {
    struct stack_slot *slot;
    uintptr_t sp;
    uint64_t releases;
};

// A thread starts with this stack pointer.
void stack_claim(struct stack_claim *claim, uintptr_t sp);

// An exiting thread asks to discard the unused part of its stack. Returns whether that can be left out.
bool stack_can_skip_sweep(struct stack_slot *slot, uintptr_t start);

bool stack_owns(uintptr_t address);

// Gives back stacks that have lain unused. Returns whether any are left.
bool stack_trim(void);

// Turns every stack into an ordinary mapping and makes no more slabs: for mlockall and memory limits.
void stack_retire_slabs(void);
