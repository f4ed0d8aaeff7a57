// What the patcher's tests share: a stand-in for the runtime's entry, and a count of traps.
#pragma once

#include "test/support/test.h"

#include <stdint.h>

// As at activation, the process has never had a second thread.
#define PATCH_TEST(name, ...) TEST(name, .threadless = true, .seconds = 300, __VA_ARGS__)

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

// Where the near or short jump at `code` leads. Fails the test if there is none.
const uint8_t *harness_follow_jump(const uint8_t *code);
