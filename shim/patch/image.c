// Reads ELF program headers and the segments that they describe.
#include "shim/patch/image.h"

#include "sched/os/sys.h"
#include "shim/patch/machine.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

// Real objects have about a dozen. Each read searches them, so a corrupt count must not set the pace.
enum { MAX_HEADERS = 256 };

static bool fits(uint64_t offset, uint64_t size, uint64_t limit) {
    return offset <= limit && size <= limit - offset;
}

bool image_parse(struct image *image, struct bytes file) {
    const Elf64_Ehdr *elf = (const Elf64_Ehdr *)file.data;
    if (file.size < sizeof *elf || memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    if (elf->e_ident[EI_CLASS] != ELFCLASS64 || elf->e_ident[EI_DATA] != ELFDATA2LSB ||
        elf->e_machine != machine_elf_type || (elf->e_type != ET_DYN && elf->e_type != ET_EXEC))
        return false;
    if (elf->e_phentsize != sizeof(Elf64_Phdr) || elf->e_phnum > MAX_HEADERS ||
        elf->e_phoff % _Alignof(Elf64_Phdr) != 0 ||
        !fits(elf->e_phoff, elf->e_phnum * sizeof(Elf64_Phdr), file.size))
        return false;
    *image = (struct image){
        .headers = (const Elf64_Phdr *)(file.data + elf->e_phoff),
        .header_count = elf->e_phnum,
        .file = file,
    };
    return true;
}

bool image_map(struct image *image, int fd) {
    struct stat status = {0};
    if (sys(SYS_fstat, fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    long data = sys(SYS_mmap, 0, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (sys_failed(data))
        return false;
    if (image_parse(image, (struct bytes){(const uint8_t *)data, (size_t)status.st_size}))
        return true;
    sys(SYS_munmap, data, status.st_size);
    return false;
}

void image_unmap(struct image *image) {
    if (image->file.size)
        sys(SYS_munmap, image->file.data, image->file.size);
    *image = (struct image){0};
}

const Elf64_Phdr *image_header(const struct image *image, uint32_t type) {
    for (size_t i = 0; i < image->header_count; i++)
        if (image->headers[i].p_type == type)
            return &image->headers[i];
    return NULL;
}

struct bytes image_at(const struct image *image, uint64_t address) {
    for (size_t i = 0; i < image->header_count; i++) {
        const Elf64_Phdr *segment = &image->headers[i];
        uint64_t offset = address - segment->p_vaddr;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_R) || offset >= segment->p_filesz)
            continue;
        size_t size = segment->p_filesz - offset;
        if (!image->file.size)
            return (struct bytes){(const uint8_t *)(image->bias + address), size};
        if (fits(segment->p_offset, segment->p_filesz, image->file.size))
            return (struct bytes){image->file.data + segment->p_offset + offset, size};
    }
    return (struct bytes){0};
}

// The loader applies these after mapping the code: it would write over a jump and miss the stub's copy.
static bool has_text_relocations(const struct image *image) {
    const Elf64_Phdr *dynamic = image_header(image, PT_DYNAMIC);
    if (!dynamic)
        return false;
    struct bytes entries = image_at(image, dynamic->p_vaddr);
    for (size_t at = 0; fits(at, sizeof(Elf64_Dyn), entries.size); at += sizeof(Elf64_Dyn)) {
        Elf64_Dyn entry;
        memcpy(&entry, entries.data + at, sizeof entry);
        if (entry.d_tag == DT_NULL)
            break;
        if (entry.d_tag == DT_TEXTREL || (entry.d_tag == DT_FLAGS && (entry.d_un.d_val & DF_TEXTREL)))
            return true;
    }
    return false;
}

bool image_is_fixed_code(const struct image *image, const Elf64_Phdr *segment) {
    return segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W | PF_X)) == (PF_R | PF_X) &&
           segment->p_filesz > 0 && image_at(image, segment->p_vaddr).size == segment->p_filesz &&
           !has_text_relocations(image);
}
