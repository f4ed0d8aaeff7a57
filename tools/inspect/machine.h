// What inspection needs to know of the processor.
#pragma once

#include "tools/inspect/snapshot.h"

// The program's registers for a G that is on an M, whose kernel thread is stopped with `thread`.
struct weft_registers machine_registers(struct target *target, const struct g_copy *g, const struct weft_m *m,
                                        const struct user_regs_struct *thread);

// The M that a kernel thread is.
uint64_t machine_m_address(const struct user_regs_struct *thread);

uint64_t machine_stack_pointer(const struct weft_registers *regs);

// The register with libunwind's `number`, or NULL.
const uint64_t *machine_register(const struct weft_registers *regs, int number);

// If the pc is in one of the runtime's stubs, moves it to the system call that the stub stands for.
void machine_leave_stub(struct target *target, struct weft_registers *regs);

// The name of a feature that Weft needs and this processor or kernel lacks, or NULL.
const char *machine_missing_feature(void);
