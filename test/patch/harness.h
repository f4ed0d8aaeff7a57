// What the patcher's tests share: a stand-in for the runtime's entry, and a count of traps.
#pragma once

#include <check.h>
#include <stdbool.h>
#include <stdint.h>

// Calls that reached the entry, by a stub or a trap. Exact only while there is one thread.
extern volatile uint64_t harness_entries;

// Points GS at the entry. Returns patch_loaded_objects' result, with the test program itself exempt.
int harness_patch(void);

// Between these two, a system call that was not patched traps, in this thread and in new ones. The second
// returns how many did. A trap while signals are blocked ends the process.
void harness_count_traps(void);
unsigned harness_traps(void);

// Names the last site that trapped.
const char *harness_last_trap(void);

// Runs each test in a process of its own, and returns main's exit status.
int harness_run(const char *name, TCase *tests);

// Where the near or short jump at `code` leads. Fails the test if there is none.
const uint8_t *harness_follow_jump(const uint8_t *code);
