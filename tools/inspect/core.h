// A core file as a target.
#pragma once

#include "tools/inspect/target.h"

// Fills in the target's core, pid, mappings and threads, or exits with a message.
void core_open(struct target *target, const char *path);
void core_close(struct core *core);
bool core_is_truncated(const struct core *core);

// Cores leave out most pages of mapped files, so these come from the files, if they are still the same.
void core_gather(struct target *target, struct transfer *transfers, size_t count);

// Reads from the core alone, and returns how many bytes it had.
size_t core_read_dumped(const struct core *core, uint64_t address, void *buffer, size_t size);
