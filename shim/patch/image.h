// Bounds-checked access to an ELF object by its link-time addresses. Nothing in the object is trusted.
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

struct image {
    const Elf64_Phdr *headers;
    size_t header_count;
    struct bytes file; // if empty, the object is read where it is loaded,
    uintptr_t bias;    // this far from its link-time addresses
};

// Returns false unless `file`, which must be 8-byte aligned, is an executable or library for this machine.
bool image_parse(struct image *image, struct bytes file);

// The same for an open file, which stays mapped until image_unmap.
bool image_map(struct image *image, int fd);
void image_unmap(struct image *image);

// The first program header of a type, or NULL.
const Elf64_Phdr *image_header(const struct image *image, uint32_t type);

// From `address` to the end of its segment's contents. Empty if there is nothing to read there.
struct bytes image_at(const struct image *image, uint64_t address);

// Whether a segment holds code that neither the loader nor the program is meant to write to.
bool image_is_fixed_code(const struct image *image, const Elf64_Phdr *segment);
