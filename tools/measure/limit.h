// The machine's limits on threads, files, mappings and memory.
#pragma once

#include "tools/measure/usage.h"

// How many more kernel threads the tightest limit allows.
long limit_spare_threads(void);

// The bytes that the machine has available.
long limit_spare_memory(void);

// The lowest memory.max of this process's control group and those above it, or LONG_MAX.
long limit_cgroup_memory(void);

// The limit that a process of `tree` stands at, such as "vm.max_map_count (65530)", for the caller to
// free. NULL if none is near.
char *limit_reached(struct tree tree);
