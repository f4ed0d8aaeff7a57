// Maps a file's code as a loader would, and hands it to the patcher.
#pragma once

#include "shim/patch/image.h"
#include "shim/patch/patch.h"
#include "shim/patch/stubs.h"

#include <sys/mman.h>

struct mapping {
    uint8_t *start; // NULL if the segment could not be mapped
    size_t length;
    uint8_t *code; // the segment's first byte
};

static inline struct mapping load_segment(int fd, const Elf64_Phdr *segment, int prot) {
    off_t offset = (off_t)patch_page_down(segment->p_offset);
    size_t lead = segment->p_offset % PAGE_BYTES;
    size_t length = lead + segment->p_filesz;
    uint8_t *start = mmap(NULL, length, prot, MAP_PRIVATE, fd, offset);
    if (start == MAP_FAILED)
        return (struct mapping){0};
    patch_mapping((uintptr_t)start, length, prot, fd, offset);
    return (struct mapping){start, length, start + lead};
}

static inline void unload_segment(struct mapping mapping) {
    patch_forget((uintptr_t)mapping.start, mapping.length);
    munmap(mapping.start, mapping.length);
}

static inline bool is_code(const Elf64_Phdr *segment) {
    return segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
}
