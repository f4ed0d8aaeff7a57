// Patches a private mapping of a file, and checks the result against the file.
#pragma once

#include "test/patch/loader.h"

struct verdict {
    uint64_t jumps;        // instructions that were replaced
    uint64_t instructions; // copies compared with their originals
    uint64_t sites;        // system calls that the stubs reach
    uint64_t errors;       // each is described on stderr
};

// Returns false if the file is not an object for this machine. `tamper` may spoil the patches first.
bool verify_file(struct verdict *verdict, const char *path, void (*tamper)(struct mapping));

// Checks one segment of `image`, patched at `code`.
void verify_segment(struct verdict *verdict, const struct image *image, const Elf64_Phdr *segment,
                    const uint8_t *code);
