// Which addresses are in memory that other processes can share. Futexes and locks there are the kernel's.
#pragma once

#include "sched/sched.h"

extern struct lock mappings_lock; // held across fork

// At activation. `complete` is false if the existing mappings could not be listed.
void mappings_adopt(uintptr_t start, uintptr_t end);
void mappings_adopted(bool complete);

bool mapping_is_shared(uintptr_t address);
// The same without asking the kernel when the set is incomplete.
bool mapping_is_known_shared(uintptr_t address);

// Notes what the range now is.
void mappings_record(uintptr_t start, size_t size, bool is_shared);
// Forgets the System V segment that starts here.
void mappings_detach(uintptr_t start);
