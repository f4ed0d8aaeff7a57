// What activation needs to know of the process and the machine.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// How many seccomp filters the process is under. Without /proc, only whether any.
long survey_seccomp_filters(void);

// Why Weft cannot run this process, or NULL. `inherited_filters` is the count when it was loaded.
const char *survey_obstacle(long inherited_filters);

// The default GOMAXPROCS.
long survey_procs(void);

// Whether a slab's reserve would count against a limit.
bool survey_memory_is_rationed(void);

// Calls `found` for each shared mapping. Returns false if they cannot be listed.
bool survey_shared_mappings(void (*found)(uintptr_t start, uintptr_t end));

// The code of the object that holds `address`, and whether it was built for no more than SSE.
struct code {
    uintptr_t start, end;
    bool sse_only;
};
struct code survey_code(const void *address);
