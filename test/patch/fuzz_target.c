// Feeds arbitrary bytes to the ELF and unwind table parsers, the planner and the stub writer.
#include "test/patch/fuzz_target.h"

#include "test/patch/loader.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void require(bool promise) {
    if (!promise)
        abort();
}

static void check_plan(const struct plan *plan) {
    const struct copy *copies = plan->copies.items;
    size_t free_from = 0;
    for (size_t i = 0; i < plan->copies.count; i++) {
        struct hop hop = copies[i].hop;
        require(copies[i].offset >= free_from);
        require(copies[i].offset + (size_t)hop.distance <= plan->size - hop.padding_length);
        require(copies[i].stub_offset + machine_copy_length(copies[i].instruction) <= plan->stub_size);
        free_from = copies[i].offset + copies[i].instruction.length;
    }
    require(free_from <= plan->size && plan->hops <= MAX_HOPS);
}

// Works on the heap, where a sanitizer sees any access beyond the segment.
static void patch_copy(const struct image *image, const Elf64_Phdr *segment) {
    uint8_t *code = malloc(segment->p_filesz);
    require(code);
    memcpy(code, image_at(image, segment->p_vaddr).data, segment->p_filesz);
    struct plan plan;
    plan_segment(&plan, image, segment, code);
    check_plan(&plan);
    const struct stubs *stubs;
    if (plan.patched && stubs_build(&plan, &stubs) == 0) {
        stubs_divert(stubs, &plan);
        for (size_t i = 0; i < stubs->origin_count; i++)
            require(stubs_original_pc(stubs, (uintptr_t)stubs + stubs->origins[i].stub) - (uintptr_t)code <
                    plan.size);
        stubs_free(stubs);
    }
    vector_free(&plan.copies);
    free(code);
}

// Goes through patch_mapping, where a header that promises more than the file holds could raise SIGBUS.
static void patch_file(const struct image *image, const Elf64_Phdr *segment) {
    int fd = memfd_create("fuzz", MFD_CLOEXEC);
    require(write(fd, image->file.data, image->file.size) == (ssize_t)image->file.size);
    struct mapping mapping = load_segment(fd, segment, PROT_READ | PROT_EXEC);
    if (mapping.start)
        unload_segment(mapping);
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct image image;
    if (!image_parse(&image, (struct bytes){data, size}))
        return 0;
    for (size_t i = 0; i < image.header_count; i++) {
        if (image_is_fixed_code(&image, &image.headers[i]))
            patch_copy(&image, &image.headers[i]);
        if (is_code(&image.headers[i]))
            patch_file(&image, &image.headers[i]);
    }
    return 0;
}
