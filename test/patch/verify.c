// Patches each code segment of a file, and has it verified.
#include "test/patch/verify.h"

#include <fcntl.h>
#include <unistd.h>

bool verify_file(struct verdict *verdict, const char *path, void (*tamper)(struct mapping)) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct image image = {0};
    bool is_object = image_map(&image, fd);
    for (size_t i = 0; i < image.header_count; i++) {
        const Elf64_Phdr *segment = &image.headers[i];
        if (!is_code(segment) || image_at(&image, segment->p_vaddr).size != segment->p_filesz)
            continue;
        struct mapping mapping = load_segment(fd, segment, PROT_READ | PROT_EXEC);
        if (!mapping.start)
            continue;
        if (tamper)
            tamper(mapping);
        verify_segment(verdict, &image, segment, mapping.code);
        unload_segment(mapping);
    }
    image_unmap(&image);
    close(fd);
    return is_object;
}
