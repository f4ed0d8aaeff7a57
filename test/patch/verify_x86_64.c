// Checks patched code without the patcher's plan or decoder. Every byte that differs from the file must be
// in a whole instruction that became a jump. From there the stub and the original are walked side by side,
// along both arms of each branch, and must disassemble alike, with absolute addresses.
#include "test/patch/verify.h"

#include "shim/patch/unwind.h"

#include <Zydis/Zydis.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct verifier {
    struct verdict *verdict;
    const uint8_t *file; // the segment before it was patched
    uintptr_t code;      // and after
    size_t size;
    uintptr_t *copy_of; // by offset: where the instruction was found in a stub
};

typedef ZydisDisassembledInstruction disassembly;

static void complain(const struct verifier *verifier, uintptr_t original, const char *problem) {
    verifier->verdict->errors++;
    fprintf(stderr, "at segment offset %#lx: %s\n", original - verifier->code, problem);
}

static disassembly disassemble(const void *bytes, uintptr_t address) {
    disassembly result;
    if (!ZYAN_SUCCESS(ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, address, bytes,
                                            ZYDIS_MAX_INSTRUCTION_LENGTH, &result)))
        return (disassembly){.info.length = 1, .text = "(invalid)"};
    return result;
}

static disassembly original_at(const struct verifier *verifier, uintptr_t address) {
    return disassemble(verifier->file + (address - verifier->code), address);
}

static disassembly patched_at(uintptr_t address) {
    return disassemble((const void *)address, address);
}

static uintptr_t next_of(const disassembly *instruction) {
    return instruction->runtime_address + instruction->info.length;
}

// Where a direct jump or branch leads, or 0.
static uintptr_t target_of(const disassembly *instruction) {
    const ZydisDecodedOperand *operand = &instruction->operands[0];
    bool direct = operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative;
    return direct ? next_of(instruction) + operand->imm.value.u : 0;
}

static uintptr_t jump_target_of(const disassembly *instruction) {
    return instruction->info.mnemonic == ZYDIS_MNEMONIC_JMP ? target_of(instruction) : 0;
}

static void verify_tail(const struct verifier *verifier, const disassembly *call, const disassembly *lea) {
    disassembly jump = patched_at(next_of(lea));
    char expected[sizeof lea->text];
    snprintf(expected, sizeof expected, "lea rcx, [0x%016lX]", next_of(call));
    if (strcmp(lea->text, expected) != 0 || strcmp(jump.text, "jmp gs:[0x0000000000000000]") != 0)
        complain(verifier, call->runtime_address, "the stub does not end by entering the runtime");
    if (patch_original_pc(jump.runtime_address) != call->runtime_address)
        complain(verifier, call->runtime_address, "the stub's last jump is translated wrongly");
    verifier->verdict->sites++;
}

// Checks that running from `copy` is the same as running the file's code from `original`.
// NOLINTNEXTLINE(misc-no-recursion): one level for each branch in a stub
static void verify_path(const struct verifier *verifier, uintptr_t original, uintptr_t copy) {
    while (copy != original) {
        if (patch_original_pc(copy) != original) {
            complain(verifier, original, "the stub goes astray, or its pc is translated wrongly");
            return;
        }
        disassembly after = patched_at(copy);
        if (jump_target_of(&after) == original || verifier->copy_of[original - verifier->code] == copy)
            return;
        verifier->copy_of[original - verifier->code] = copy;
        verifier->verdict->instructions++;

        disassembly before = original_at(verifier, original);
        if (before.info.mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
            verify_tail(verifier, &before, &after);
            return;
        }
        if (before.info.mnemonic != after.info.mnemonic || before.info.meta.category == ZYDIS_CATEGORY_CALL ||
            (target_of(&before) ? !target_of(&after) : strcmp(before.text, after.text) != 0)) {
            complain(verifier, original, "the copy does something else");
            return;
        }
        if (target_of(&before))
            verify_path(verifier, target_of(&before), target_of(&after));
        if (jump_target_of(&before))
            return;
        original = next_of(&before);
        copy = next_of(&after);
    }
}

// Checks an instruction that has changed. It is `dead` if only padding lies between it and a return or jump.
static void verify_jump(const struct verifier *verifier, const disassembly *before, bool dead) {
    uintptr_t address = before->runtime_address;
    disassembly jump = patched_at(address);
    uintptr_t stub = jump_target_of(&jump);
    if (!stub || jump.info.length > before->info.length) {
        complain(verifier, address, "the change is not a jump that fits the instruction");
        return;
    }
    verifier->verdict->jumps++;

    // A jump in dead padding is reached only by a hop. In other padding it stands for what follows that.
    uintptr_t original = patch_original_pc(address);
    if (original != address && !(dead && before->info.mnemonic == ZYDIS_MNEMONIC_NOP)) {
        original = address;
        for (disassembly padding = *before; padding.info.mnemonic == ZYDIS_MNEMONIC_NOP;
             padding = original_at(verifier, original))
            original = next_of(&padding);
    }
    if (stub - verifier->code < verifier->size && patch_original_pc(stub) == address) { // a hop to one
        jump = patched_at(stub);
        stub = jump_target_of(&jump);
    }

    if (stub - verifier->code < verifier->size)
        complain(verifier, address, "the jump does not lead to a stub");
    else
        verify_path(verifier, original, stub);
}

void verify_segment(struct verdict *verdict, const struct image *image, const Elf64_Phdr *segment,
                    const uint8_t *code) {
    struct verifier verifier = {verdict, image->file.data + segment->p_offset, (uintptr_t)code,
                                segment->p_filesz, NULL};
    if (memcmp(code, verifier.file, verifier.size) == 0)
        return;
    struct unwind_table table;
    verifier.copy_of = calloc(verifier.size, sizeof *verifier.copy_of);
    if (!verifier.copy_of || !unwind_open(&table, image))
        abort();

    bool dead = false;
    size_t boundary = 0; // of an instruction, at or before the offset
    for (size_t offset = 0; offset < verifier.size; offset++) {
        if (code[offset] == verifier.file[offset])
            continue;
        struct function function;
        if (!unwind_find(&table, segment->p_vaddr + offset, &function))
            abort();
        if (function.start - segment->p_vaddr > boundary)
            boundary = function.start - segment->p_vaddr;
        disassembly before;
        do {
            before = original_at(&verifier, verifier.code + boundary);
            boundary += before.info.length;
            if (before.info.mnemonic != ZYDIS_MNEMONIC_NOP)
                dead =
                    before.info.mnemonic == ZYDIS_MNEMONIC_RET || before.info.mnemonic == ZYDIS_MNEMONIC_JMP;
        } while (boundary <= offset);
        verify_jump(&verifier, &before, dead);
        offset = boundary - 1;
    }
    free(verifier.copy_of);
}
