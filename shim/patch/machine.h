// What the patcher needs to know about an instruction set: how to read instructions and how to copy them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The predicates below rely on this order.
enum instruction_kind {
    INSTRUCTION_PLAIN,      // does the same at any address
    INSTRUCTION_NOP,        // plain, and perhaps only padding
    INSTRUCTION_RELATIVE,   // addresses memory relative to the pc
    INSTRUCTION_BRANCH,     // direct and conditional
    INSTRUCTION_JUMP,       // direct and unconditional
    INSTRUCTION_SYSCALL,    // copied as a jump to the runtime
    INSTRUCTION_PINNED,     // must run where it is, as a call must for its return address
    INSTRUCTION_END,        // pinned, and control never goes on to the next
    INSTRUCTION_BREAKPOINT, // pinned, and may hide the first byte of another instruction
};

struct instruction {
    uint8_t kind;
    uint8_t length;
    uint8_t operand; // where the displacement or immediate starts
};

static inline bool instruction_jumps(struct instruction instruction) {
    return instruction.kind == INSTRUCTION_BRANCH || instruction.kind == INSTRUCTION_JUMP;
}

static inline bool instruction_has_target(struct instruction instruction) {
    return instruction_jumps(instruction) || instruction.kind == INSTRUCTION_RELATIVE;
}

static inline bool instruction_stops(struct instruction instruction) {
    return instruction.kind == INSTRUCTION_JUMP || instruction.kind == INSTRUCTION_END;
}

// Whether the instruction leaves the flow of control alone.
static inline bool instruction_is_ordinary(struct instruction instruction) {
    return instruction.kind <= INSTRUCTION_RELATIVE;
}

// Whether a copy of the instruction can go on to whatever follows the copy.
static inline bool instruction_runs_on(struct instruction instruction) {
    return instruction.kind <= INSTRUCTION_BRANCH;
}

enum {
    SYSCALL_LENGTH = 2,
    JUMP_LENGTH = 5,
    JUMP_REACH = INT32_MAX,
    HOP_LENGTH = 2, // a hop is the shortest jump
    HOP_REACH = 126,
};

extern const uint16_t machine_elf_type;

// The first bytes in [from, end) that would be a system call if an instruction began there, or `end`.
const uint8_t *machine_find_syscall(const uint8_t *from, const uint8_t *end);

// Gives a length of 0 for an invalid or truncated instruction. One thread at a time.
struct instruction machine_decode(const uint8_t *code, size_t available);

// How far an instruction's target is from its first byte.
int64_t machine_target(const uint8_t *code, struct instruction instruction);

// Whether this instruction, followed by a system call, is the return from a signal handler.
bool machine_selects_sigreturn(const uint8_t *code, struct instruction instruction);

size_t machine_copy_length(struct instruction instruction);

// Writes the stub's form of the instruction in `code`. `target` is where it is to jump or point, if it does;
// for a system call, the address to return to.
void machine_write_copy(uint8_t *at, const uint8_t *code, struct instruction instruction, uintptr_t target);

// Each replaces the `length` bytes at `at`.
void machine_write_jump(uint8_t *at, size_t length, uintptr_t target);
void machine_write_hop(uint8_t *at, size_t length, uintptr_t target);
