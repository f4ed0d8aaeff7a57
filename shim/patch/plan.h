// Chooses which instructions of a code segment are copied to stubs, and which give way to jumps.
#pragma once

#include "shim/patch/image.h"
#include "shim/patch/machine.h"
#include "shim/patch/vector.h"

// Hops are for a few tiny functions in libc, and a signal has to be checked against each.
enum { MAX_HOPS = 5 };

// An instruction too short for a jump to its stub can hop to one that replaces some padding nearby.
struct hop {
    int8_t distance; // from the instruction to the padding; 0 for no hop
    uint8_t padding_length;
};

// An instruction that has a copy in the stubs.
struct copy {
    uint32_t offset;      // of the original, in the segment
    uint32_t stub_offset; // of the copy, in the stubs' code
    struct instruction instruction;
    bool diverts : 1; // the original is replaced by a jump to the copy
    bool rejoins : 1; // the copy is followed by a jump to the next original instruction
    struct hop hop;
};

struct plan {
    uint8_t *code;        // the segment where it is loaded
    size_t size;          // of the segment
    struct vector copies; // in the order of the originals
    size_t stub_size;     // of the stubs' code
    int64_t low, high;    // the offsets from `code` that stubs must be able to reach
    unsigned rejoins, hops;
    unsigned patched, skipped; // sites
};

// Plans for one of the image's segments, which is loaded at `code`. Changes nothing there. Whatever cannot
// be patched, for want of memory too, is left out. The caller frees `plan->copies`.
void plan_segment(struct plan *plan, const struct image *image, const Elf64_Phdr *segment, uint8_t *code);
