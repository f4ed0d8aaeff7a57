// Decides which segments to patch, and patches a batch of them all together or not at all.
#include "shim/patch/patch.h"

#include "sched/os/lock.h"
#include "sched/os/sys.h"
#include "shim/patch/registry.h"

#include <Zydis/Zydis.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

// Guards the decoder and changes to the registry.
static struct lock patch_lock;
static _Atomic uint64_t patched_sites, skipped_sites;

// A segment that has sites. A batch is a vector of these.
struct job {
    struct plan plan;
    const struct stubs *stubs; // NULL if there are none to install
    struct extent object;
    int prot;
};

static void add_job(struct vector *batch, const struct image *image, const Elf64_Phdr *segment,
                    uintptr_t code, struct extent object, int prot) {
    struct plan plan;
    plan_segment(&plan, image, segment, (uint8_t *)code);
    struct job *job = plan.patched || plan.skipped ? vector_push(batch, sizeof *job) : NULL;
    if (job)
        *job = (struct job){.plan = plan, .object = object, .prot = prot};
    else
        vector_free(&plan.copies);
}

// Covers the whole segment, which therefore stays one mapping.
static int protect(const struct job *job, int prot) {
    uintptr_t start = patch_page_down((uintptr_t)job->plan.code);
    return (int)sys(SYS_mprotect, start, (uintptr_t)job->plan.code + job->plan.size - start, prot);
}

// Does all that can fail. The code stays executable while it is writable: a policy that forbids the pair
// would also refuse to give execution back.
static int prepare(struct job *job) {
    const struct stubs *stubs = NULL;
    int error = stubs_build(&job->plan, &stubs);
    if (error)
        return error == -ENOMEM ? 0 : error;
    error = protect(job, job->prot | PROT_WRITE);
    if (error)
        stubs_free(stubs);
    else
        job->stubs = stubs;
    return error;
}

static void commit(const struct job *job) {
    unsigned patched = job->stubs ? job->plan.patched : 0;
    atomic_fetch_add_explicit(&patched_sites, patched, memory_order_relaxed);
    atomic_fetch_add_explicit(&skipped_sites, job->plan.patched + job->plan.skipped - patched,
                              memory_order_relaxed);
    if (job->stubs) {
        registry_add(job->stubs, &job->plan, job->object);
        stubs_divert(job->stubs, &job->plan);
    }
}

// Consumes the batch.
static int install(struct vector *batch) {
    struct job *jobs = batch->items;
    size_t room = registry_room();
    int error = 0;
    for (size_t i = 0; i < batch->count && i < room && !error; i++)
        if (jobs[i].plan.patched)
            error = prepare(&jobs[i]);

    for (size_t i = 0; i < batch->count; i++) {
        struct job *job = &jobs[i];
        if (!error)
            commit(job);
        if (job->stubs) {
            protect(job, job->prot);
            if (error)
                stubs_free(job->stubs);
        }
        vector_free(&job->plan.copies);
    }
    vector_free(batch);
    return error;
}

// All of an object's segments. Its stubs outlive the replacement of the code alone, which programs that move
// their code to huge pages do with the jumps copied along.
static struct extent extent_of(const struct dl_phdr_info *object) {
    struct extent extent = {UINTPTR_MAX, 0};
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD)
            continue;
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        extent.start = start < extent.start ? start : extent.start;
        extent.end = start + segment->p_memsz > extent.end ? start + segment->p_memsz : extent.end;
    }
    return extent;
}

// The object's file shows its code without breakpoints. After a chroot or an upgrade there is only memory.
static struct image image_of(const struct dl_phdr_info *object) {
    const char *path = object->dlpi_name[0] ? object->dlpi_name : "/proc/self/exe";
    long fd = sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct image image = {0};
    if (fd >= 0) {
        bool mapped = image_map(&image, (int)fd);
        sys(SYS_close, fd);
        if (mapped && image.header_count == object->dlpi_phnum &&
            memcmp(image.headers, object->dlpi_phdr, image.header_count * sizeof(Elf64_Phdr)) == 0)
            return image;
        image_unmap(&image);
    }
    return (struct image){
        .headers = object->dlpi_phdr, .header_count = object->dlpi_phnum, .bias = object->dlpi_addr};
}

struct survey {
    uintptr_t exempt[3]; // an address in each object to leave alone
    struct vector batch;
};

static int survey_object(struct dl_phdr_info *object, size_t size, void *argument) {
    (void)size;
    struct survey *survey = argument;
    struct extent extent = extent_of(object);
    for (size_t i = 0; i < COUNT_OF(survey->exempt); i++)
        if (extent.start <= survey->exempt[i] && survey->exempt[i] < extent.end)
            return 0;
    if (registry_has_object_within(extent))
        return 0;

    struct image image = image_of(object);
    for (size_t i = 0; i < image.header_count; i++) {
        const Elf64_Phdr *segment = &image.headers[i];
        if (image_is_fixed_code(&image, segment))
            add_job(&survey->batch, &image, segment, object->dlpi_addr + segment->p_vaddr, extent,
                    PROT_READ | PROT_EXEC);
    }
    image_unmap(&image);
    return 0;
}

int patch_loaded_objects(const void *self) {
    // The mnemonic's name lies in Zydis itself, where a function's address might be in the program's PLT.
    // getauxval sets errno if there is no vDSO.
    int saved_errno = errno;
    struct survey survey = {.exempt = {(uintptr_t)self, getauxval(AT_SYSINFO_EHDR),
                                       (uintptr_t)ZydisMnemonicGetString(ZYDIS_MNEMONIC_SYSCALL)}};
    errno = saved_errno;
    lock_acquire(&patch_lock);
    dl_iterate_phdr(survey_object, &survey);
    int error = install(&survey.batch);
    lock_release(&patch_lock);
    return error;
}

// A loader maps a segment from the start of its first page. Any other view of the file is data.
static const Elf64_Phdr *segment_mapped(const struct image *image, uint64_t offset, size_t length) {
    for (size_t i = 0; i < image->header_count; i++) {
        const Elf64_Phdr *segment = &image->headers[i];
        if (patch_page_down(segment->p_offset) == offset && image_is_fixed_code(image, segment) &&
            segment->p_offset - offset + segment->p_filesz <= page_round_up(length))
            return segment;
    }
    return NULL;
}

// Whether the file has the bytes that the segment's header promises. Touching others would raise SIGBUS.
static bool is_in_file(const struct image *image, const Elf64_Phdr *segment) {
    return segment->p_offset < image->file.size &&
           image_at(image, segment->p_vaddr).data == image->file.data + segment->p_offset;
}

void patch_mapping(uintptr_t start, size_t length, int prot, int fd, off_t offset) {
    struct image image;
    if ((prot & (PROT_READ | PROT_WRITE | PROT_EXEC)) != (PROT_READ | PROT_EXEC) || !image_map(&image, fd))
        return;
    const Elf64_Phdr *segment = segment_mapped(&image, (uint64_t)offset, length);
    if (segment && is_in_file(&image, segment)) {
        uintptr_t code = start + (segment->p_offset - (uint64_t)offset);
        struct vector batch = {0};
        lock_acquire(&patch_lock);
        add_job(&batch, &image, segment, code, (struct extent){code, code + segment->p_filesz}, prot);
        install(&batch);
        lock_release(&patch_lock);
    }
    image_unmap(&image);
}

void patch_forget(uintptr_t start, size_t length) {
    struct extent range = {start, start + page_round_up(length)};
    if (!registry_has_object_within(range))
        return;
    lock_acquire(&patch_lock);
    registry_remove(range);
    lock_release(&patch_lock);
}

uintptr_t patch_original_pc(uintptr_t pc) {
    return registry_original_pc(pc);
}

void patch_counts(uint64_t *patched, uint64_t *skipped) {
    *patched = load_relaxed(&patched_sites);
    *skipped = load_relaxed(&skipped_sites);
}

void patch_after_fork(void) {
    lock_release(&patch_lock);
}
