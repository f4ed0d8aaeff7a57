// A live process as a target. A function that fails leaves the reason in `target->error`.
#pragma once

#include "tools/inspect/target.h"

bool process_open(struct target *target);
bool process_list_mappings(struct target *target);
void process_gather(struct target *target, struct transfer *transfers, size_t count);
bool process_write(struct target *target, uint64_t address, const void *buffer, size_t size);

// A process's command line, for the caller to free.
char *process_command(pid_t id);

// The resident bytes of the mappings that hold any of the addresses, which are in order.
uint64_t process_resident_bytes(const struct target *target, const uint64_t *addresses, size_t count);
