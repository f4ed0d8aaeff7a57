// A G's processor state. Its general registers are in its record whenever it is in the runtime. Its vector
// registers and FS base stay in the processor for as long as it is on an M: the runtime uses neither.
#pragma once

#include "sched/inspect.h"

#include <stdbool.h>
#include <stddef.h>

// How much of a G's floating-point state a switch keeps.
enum vector_extent {
    VECTOR_CONTROLS, // at a function call, which clobbers the rest
    VECTOR_SSE,      // at a system call in libc, whose callers expect nothing and which itself uses only xmm
    VECTOR_ALL,
};

struct vector_controls {
    uint32_t mxcsr;
    uint16_t x87_control, x87_status;
};

struct vector_state {
    struct vector_controls controls;
    void *all; // an XSAVE image, allocated on first need
    _Alignas(16) uint64_t sse[32];
};

void context_init(uintptr_t libc_start, uintptr_t libc_end);

// Call when the program gains processor state: protection keys, or AMX tiles.
void context_use_keys(void);
void context_measure(void);
bool context_uses_keys(void);

// Makes sure that saving the G cannot fail.
bool context_reserve(struct g *g);
// Saves what the M's current G needs into `into`, which is that G or its new child. Fails without memory.
bool context_save(struct m *m, const struct g *current, struct g *into);
// Call when the current G leaves the M, saved or not: makes the processor fit for another.
void context_vacate(struct m *m, const struct g *g);
void context_restore(struct m *m, struct g *g);
void context_load_tls(struct m *m, const struct g *g); // the first step of that, which may be taken early
void context_discard(struct g *g);

// The floating-point part of a signal frame, in the kernel's format. These fail on bad memory or contents.
size_t context_frame_size(void);
bool context_frame_save(uintptr_t frame);
bool context_frame_restore(uintptr_t frame);
void context_reset(void); // to the state that a signal handler starts with

// In switch_x86_64.S.
extern const char context_entry[], context_entry_native[], context_leave_start[], context_leave_end[];
_Noreturn void context_reenter(void);
// From the program: calls a function of the runtime that leaves the G where it is. A real signal meanwhile
// only sets the M's `interrupted`, which the caller must then answer.
long context_visit(uintptr_t first, long second, long (*function)(uintptr_t, long));
_Noreturn void context_jump(const struct weft_registers *registers);
_Noreturn void context_sigreturn(void *ucontext);
void context_restorer(void);
