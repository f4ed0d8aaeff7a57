// Reads a core file: memory from its segments, and registers and mapped files from its notes.
#include "tools/inspect/core.h"

#include "tools/array.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/param.h>
#include <sys/procfs.h>
#include <sys/stat.h>
#include <unistd.h>

struct core {
    int fd;
    bool truncated;
    GElf_Phdr *segments; // in order of address
    size_t segment_count;
    struct backing {
        bool tried;
        int fd;
    } * files; // one for each of the target's mappings
    size_t file_count;
};

// A head, then an entry for each mapping, then their paths.
static void read_file_note(struct target *target, const char *note, size_t size) {
    struct {
        uint64_t count, page_size;
    } head;
    struct {
        uint64_t start, end, first_page;
    } entry;
    if (size <= sizeof head || note[size - 1] != '\0')
        return;
    memcpy(&head, note, sizeof head);
    if (head.count > (size - sizeof head) / sizeof entry)
        return;
    const char *path = note + sizeof head + head.count * sizeof entry;
    for (size_t i = 0; i < head.count && path < note + size; i++, path += strlen(path) + 1) {
        memcpy(&entry, note + sizeof head + i * sizeof entry, sizeof entry);
        struct mapping mapping = {
            .start = entry.start, .end = entry.end, .offset = entry.first_page * head.page_size};
        mapping.may_hold_data = mapping.offset != 0;
        target_add_mapping(target, mapping, path);
    }
}

static void read_note(struct target *target, const GElf_Nhdr *header, const char *note) {
    if (header->n_type == NT_FILE) {
        read_file_note(target, note, header->n_descsz);
    } else if (header->n_type == NT_PRSTATUS && header->n_descsz == sizeof(prstatus_t)) {
        memcpy(APPEND(target->threads, target->thread_count), note + offsetof(prstatus_t, pr_reg),
               sizeof *target->threads);
    } else if (header->n_type == NT_PRPSINFO && header->n_descsz == sizeof(prpsinfo_t)) {
        memcpy(&target->pid, note + offsetof(prpsinfo_t, pr_pid), sizeof target->pid);
    } else if (header->n_type == NT_AUXV) {
        Elf64_auxv_t entry;
        for (size_t at = 0; at + sizeof entry <= header->n_descsz; at += sizeof entry) {
            memcpy(&entry, note + at, sizeof entry);
            if (entry.a_type == AT_SYSINFO_EHDR)
                target_add_mapping(target, (struct mapping){.start = entry.a_un.a_val}, "[vdso]");
        }
    }
}

static void read_notes(struct target *target, Elf *elf, const GElf_Phdr *segment) {
    Elf_Data *data = elf_getdata_rawchunk(elf, (int64_t)segment->p_offset, segment->p_filesz, ELF_T_NHDR);
    GElf_Nhdr header;
    size_t name = 0, note = 0;
    for (size_t at = 0; data && (at = gelf_getnote(data, at, &header, &name, &note)) > 0;) {
        const char *bytes = data->d_buf;
        if (header.n_namesz == sizeof "CORE" && memcmp(bytes + name, "CORE", sizeof "CORE") == 0)
            read_note(target, &header, bytes + note);
    }
}

static int compare_segments(const void *a, const void *b) {
    return COMPARE(((const GElf_Phdr *)a)->p_vaddr, ((const GElf_Phdr *)b)->p_vaddr);
}

static int compare_mappings(const void *a, const void *b) {
    return COMPARE(((const struct mapping *)a)->start, ((const struct mapping *)b)->start);
}

static int compare_to_segment(const void *key, const void *element) {
    uint64_t address = *(const uint64_t *)key;
    const GElf_Phdr *segment = element;
    return address < segment->p_vaddr ? -1 : address - segment->p_vaddr >= segment->p_filesz;
}

static const GElf_Phdr *find_segment(const struct core *core, uint64_t address) {
    return bsearch(&address, core->segments, core->segment_count, sizeof *core->segments, compare_to_segment);
}

static void read_segments(struct target *target, Elf *elf, uint64_t file_size) {
    struct core *core = target->core;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        core->truncated |= segment.p_filesz > 0 && segment.p_offset + segment.p_filesz > file_size;
        if (segment.p_type == PT_NOTE)
            read_notes(target, elf, &segment);
        else if (segment.p_type == PT_LOAD)
            *APPEND(core->segments, core->segment_count) = segment;
    }
}

void core_open(struct target *target, const char *path) {
    struct core *core = target->core = cli_allocated(calloc(1, sizeof *core));
    struct stat status;
    core->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (core->fd < 0 || fstat(core->fd, &status) != 0)
        cli_fail(EXIT_FAILURE, "cannot read %s: %m", path);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(core->fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (!elf || !gelf_getehdr(elf, &header) || header.e_type != ET_CORE || header.e_machine != EM_X86_64)
        cli_fail(EXIT_FAILURE, "%s is not an x86-64 core file (a compressed one must be unpacked first)",
                 path);
    read_segments(target, elf, status.st_size);
    elf_end(elf);
    if (!core->segments || !target->mappings)
        cli_fail(EXIT_FAILURE, "%s is cut short or damaged: it lists no mapped files", path);

    qsort(core->segments, core->segment_count, sizeof *core->segments, compare_segments);
    qsort(target->mappings, target->mapping_count, sizeof *target->mappings, compare_mappings);
    for (size_t i = 0; i < target->mapping_count; i++) {
        struct mapping *mapping = &target->mappings[i];
        if (mapping->end == 0) { // the notes give only the start of the vDSO
            const GElf_Phdr *segment = find_segment(core, mapping->start);
            mapping->end = mapping->start + (segment ? segment->p_filesz : 0);
        }
    }
    core->file_count = target->mapping_count;
    core->files = cli_allocated(calloc(core->file_count + 1, sizeof *core->files));
}

void core_close(struct core *core) {
    for (size_t i = 0; i < core->file_count; i++) {
        if (core->files[i].tried && core->files[i].fd >= 0)
            close(core->files[i].fd);
    }
    close(core->fd);
    free(core->files);
    free(core->segments);
    free(core);
}

bool core_is_truncated(const struct core *core) {
    return core->truncated;
}

static size_t read_at(int fd, void *buffer, size_t size, uint64_t offset) {
    ssize_t got = pread(fd, buffer, size, (off_t)offset);
    return MAX(got, 0);
}

size_t core_read_dumped(const struct core *core, uint64_t address, void *buffer, size_t size) {
    const GElf_Phdr *segment = find_segment(core, address);
    if (!segment)
        return 0;
    uint64_t skip = address - segment->p_vaddr;
    return read_at(core->fd, buffer, MIN(size, segment->p_filesz - skip), segment->p_offset + skip);
}

static size_t read_backing(struct target *target, uint64_t address, void *buffer, size_t size) {
    ssize_t index = target_find_mapping(target, address);
    if (index < 0)
        return 0;
    const struct mapping *mapping = &target->mappings[index];
    index = (ssize_t)target_first_mapping(target, index);
    struct backing *file = &target->core->files[index];
    if (!file->tried)
        *file = (struct backing){.tried = true, .fd = target_open_file(target, &target->mappings[index])};
    return read_at(file->fd, buffer, MIN(size, mapping->end - address),
                   mapping->offset + address - mapping->start);
}

void core_gather(struct target *target, struct transfer *transfers, size_t count) {
    for (struct transfer *transfer = transfers; transfer < transfers + count; transfer++) {
        transfer->got = 0;
        for (size_t got = 1; got > 0 && transfer->got < transfer->size; transfer->got += got) {
            uint64_t address = transfer->address + transfer->got;
            char *buffer = (char *)transfer->buffer + transfer->got;
            size_t left = transfer->size - transfer->got;
            got = find_segment(target->core, address) ? core_read_dumped(target->core, address, buffer, left)
                                                      : read_backing(target, address, buffer, left);
        }
    }
}
