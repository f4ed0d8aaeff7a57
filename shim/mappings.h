// Which addresses are in memory that other processes can share. Futexes and locks there are the kernel's.
#pragma once

#include "sched/sched.h"

extern struct lock mappings_lock; // held across fork

// At activation. `complete` is false if the existing mappings could not be listed.
void mappings_adopt(uintptr_t start, uintptr_t end);
void mappings_adopted(bool complete);

bool mapping_is_shared(uintptr_t address);

// From now on no memory is kept mapped that the program has not asked for.
void memory_stop_caching(void);
