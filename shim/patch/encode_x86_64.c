// Writes the x86-64 instructions that stubs and patches are made of.
#include "shim/patch/machine.h"

#include <string.h>

enum {
    JMP_NEAR = 0xe9,
    JMP_SHORT = 0xeb,
    ESCAPE = 0x0f,
    JCC_NEAR = 0x80,
    CONDITION_MASK = 0x0f,
    INT3 = 0xcc
};
enum { BRANCH_LENGTH = 6, LEA_OPERAND = 3, LEA_LENGTH = 7 };

static const uint8_t enter_runtime[] = {
    0x48, 0x8d, 0x0d, 0,    0, 0, 0,    // lea rcx, [rip + ...]
    0x65, 0xff, 0x24, 0x25, 0, 0, 0, 0, // jmp qword ptr gs:[0]
};

// Fills in the 32-bit displacement of the instruction at `at`, which counts from the instruction's end.
static void aim(uint8_t *at, size_t operand, size_t length, uintptr_t target) {
    int32_t displacement = (int32_t)(target - (uintptr_t)(at + length));
    __builtin_memcpy(at + operand, &displacement, sizeof displacement);
}

// Nothing runs the rest of a replaced instruction. One-byte filler keeps a disassembler in step.
static void fill(uint8_t *at, size_t used, size_t length) {
    memset(at + used, INT3, length - used);
}

void machine_write_jump(uint8_t *at, size_t length, uintptr_t target) {
    at[0] = JMP_NEAR;
    aim(at, 1, JUMP_LENGTH, target);
    fill(at, JUMP_LENGTH, length);
}

void machine_write_hop(uint8_t *at, size_t length, uintptr_t target) {
    at[0] = JMP_SHORT;
    at[1] = (uint8_t)(target - (uintptr_t)(at + HOP_LENGTH));
    fill(at, HOP_LENGTH, length);
}

size_t machine_copy_length(struct instruction instruction) {
    switch (instruction.kind) {
    case INSTRUCTION_SYSCALL:
        return sizeof enter_runtime;
    case INSTRUCTION_BRANCH:
        return BRANCH_LENGTH;
    case INSTRUCTION_JUMP:
        return JUMP_LENGTH;
    default:
        return instruction.length;
    }
}

void machine_write_copy(uint8_t *at, const uint8_t *code, struct instruction instruction, uintptr_t target) {
    switch (instruction.kind) {
    case INSTRUCTION_SYSCALL:
        __builtin_memcpy(at, enter_runtime, sizeof enter_runtime);
        aim(at, LEA_OPERAND, LEA_LENGTH, target);
        break;
    case INSTRUCTION_BRANCH: // the short and near opcodes both end in the condition
        at[0] = ESCAPE;
        at[1] = JCC_NEAR | (code[instruction.operand - 1] & CONDITION_MASK);
        aim(at, 2, BRANCH_LENGTH, target);
        break;
    case INSTRUCTION_JUMP:
        machine_write_jump(at, JUMP_LENGTH, target);
        break;
    default:
        memcpy(at, code, instruction.length);
        if (instruction.kind == INSTRUCTION_RELATIVE)
            aim(at, instruction.operand, instruction.length, target);
    }
}
