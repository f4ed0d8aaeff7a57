// Tests which objects are patched, where their stubs go, and when the stubs are freed.
#include "test/patch/harness.h"
#include "test/patch/loader.h"
#include "test/patch/sites.h"
#include "test/support/support.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BREAKPOINT = 0xcc, READ_EXECUTE = PROT_READ | PROT_EXEC };

static uint64_t patched_count(void) {
    uint64_t patched;
    uint64_t skipped;
    patch_counts(&patched, &skipped);
    return patched;
}

static unsigned traps_in(site_function *function) {
    harness_count_traps();
    long result = function(7);
    unsigned traps = harness_traps();
    ck_assert_int_eq(result, 7);
    return traps;
}

// How many of the process's mappings have these permissions.
static unsigned mappings_with(const char *permissions) {
    FILE *maps = fopen("/proc/self/maps", "re");
    ck_assert_ptr_nonnull(maps);
    unsigned count = 0;
    for (char found[5]; fscanf(maps, "%*s %4s%*[^\n]", found) == 1;)
        count += strcmp(found, permissions) == 0;
    ck_assert_int_eq(fclose(maps), 0);
    return count;
}

static struct mapping load_file(const char *path, int prot) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct image image;
    if (!image_map(&image, fd))
        ck_abort_msg("cannot read %s", path);
    const Elf64_Phdr *segment = image.headers;
    while (!is_code(segment))
        segment++;
    struct mapping mapping = load_segment(fd, segment, prot);
    ck_assert_ptr_nonnull(mapping.start);
    image_unmap(&image);
    close(fd);
    return mapping;
}

// site_plain in another mapping of the library that this program is linked with.
static const uint8_t *plain_site_in(struct mapping mapping) {
    return mapping.start + (uintptr_t)site_plain % PAGE_BYTES;
}

static uint8_t write_code(uint8_t *code, uint8_t byte) {
    void *page = (void *)patch_page_down((uintptr_t)code);
    uint8_t old = *code;
    ck_assert_int_eq(mprotect(page, PAGE_BYTES, READ_EXECUTE | PROT_WRITE), 0);
    *code = byte;
    ck_assert_int_eq(mprotect(page, PAGE_BYTES, READ_EXECUTE), 0);
    return old;
}

// Run with the objects' files at hand, and without.
PATCH_TEST(a_site_with_a_breakpoint_is_left_alone, .rows = 2) {
    uint8_t *site = (uint8_t *)site_plain;
    uint8_t hidden = write_code(site, BREAKPOINT);
    struct rlimit files;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &files), 0);
    if (row)
        ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, files.rlim_max}), 0);
    ck_assert_int_eq(harness_patch(), 0);

    ck_assert_uint_eq(write_code(site, hidden), BREAKPOINT);
    ck_assert_uint_eq(traps_in(site_plain), 1);
    ck_assert_uint_eq(traps_in(site_cut_short), 0);
}

PATCH_TEST(patching_again_changes_nothing) {
    ck_assert_int_eq(harness_patch(), 0);
    uint64_t patched = patched_count();
    unsigned executable = mappings_with("r-xp");
    ck_assert_int_eq(harness_patch(), 0);
    ck_assert_uint_eq(patched_count(), patched);
    ck_assert_uint_eq(mappings_with("r-xp"), executable);
    ck_assert_uint_eq(mappings_with("rwxp"), 0);
    ck_assert_uint_eq(traps_in(site_plain), 0);
}

PATCH_TEST(the_runtime_itself_is_exempt) {
    ck_assert_int_eq(harness_patch(), 0);
    harness_count_traps();
    patch_mapping(0, 0, READ_EXECUTE, -1, 0); // one fstat
    ck_assert_uint_eq(harness_traps(), 1);
}

// Makes mprotect fail when the low half of one of its arguments has this value.
static void refuse_mprotect(int argument, uint32_t value) {
    deny_call_if(SYS_mprotect, argument, UINT32_MAX, value, EPERM);
}

enum { ADDRESS_ARGUMENT = 0, PROTECTION_ARGUMENT = 2 };
enum { REFUSE_STUBS, REFUSE_FIRST_OBJECT, REFUSE_LAST_OBJECT, REFUSALS };

PATCH_TEST(a_refusal_leaves_nothing_half_done, .rows = REFUSALS) {
    void *library = dlopen(JOINED_PATH, RTLD_NOW);
    ck_assert_ptr_nonnull(library);
    void *last = dlsym(library, "site_plain");
    Dl_info object;
    ck_assert(dladdr(last, &object));
    unsigned executable = mappings_with("r-xp");
    if (row != REFUSE_LAST_OBJECT)
        refuse_mprotect(PROTECTION_ARGUMENT, READ_EXECUTE | (row == REFUSE_FIRST_OBJECT ? PROT_WRITE : 0));
    else
        refuse_mprotect(ADDRESS_ARGUMENT, (uint32_t)(uintptr_t)object.dli_fbase);

    ck_assert_int_eq(harness_patch(), -EPERM);
    ck_assert_uint_eq(patched_count(), 0);
    ck_assert_uint_eq(mappings_with("r-xp"), executable);
    ck_assert_uint_eq(mappings_with("rwxp"), 0);
    ck_assert_uint_eq(traps_in(site_plain), 1);
    ck_assert_uint_eq(harness_entries, 1);
}

PATCH_TEST(stubs_find_room_when_all_below_is_taken) {
    // The kernel fills the highest hole first, so this leaves none near or below the libraries.
    for (size_t size = 1UL << 32; size >= PAGE_BYTES; size /= 2) {
        for (;;) {
            char *filler = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
            ck_assert_ptr_ne(filler, MAP_FAILED);
            if (labs((long)filler - (long)site_plain) > 1L << 32)
                break;
        }
    }
    ck_assert_int_eq(harness_patch(), 0);
    ck_assert_uint_eq(traps_in(site_plain), 0);
}

PATCH_TEST(a_segment_is_patched_from_its_file_alone, .rows = 2) {
    load_file(row ? JOINED_PATH : SITES_PATH, READ_EXECUTE);
    uint64_t patched;
    uint64_t skipped;
    patch_counts(&patched, &skipped);
    ck_assert_uint_eq(patched, SITES_PATCHED);
    ck_assert_uint_eq(skipped, SITES_SKIPPED);
    ck_assert_uint_eq(mappings_with("rwxp"), 0);
}

PATCH_TEST(code_that_will_be_written_to_is_left_alone) {
    load_file(TEXTREL_PATH, READ_EXECUTE);
    load_file(SITES_PATH, READ_EXECUTE | PROT_WRITE);
    ck_assert_uint_eq(patched_count(), 0);
}

PATCH_TEST(a_file_mapped_as_data_is_left_alone) {
    int fd = open(SITES_PATH, O_RDONLY | O_CLOEXEC);
    Elf64_Phdr whole = {.p_filesz = (uint64_t)lseek(fd, 0, SEEK_END)};
    ck_assert_ptr_nonnull(load_segment(fd, &whole, READ_EXECUTE).start);

    static const char code[] = "\xb8\x27\x00\x00\x00\x0f\x05\xc3";
    fd = memfd_create("not ELF", MFD_CLOEXEC);
    ck_assert_int_eq(write(fd, code, sizeof code), sizeof code);
    whole.p_filesz = sizeof code;
    ck_assert_mem_eq(load_segment(fd, &whole, READ_EXECUTE).start, code, sizeof code);
    ck_assert_uint_eq(patched_count(), 0);
}

PATCH_TEST(stubs_are_freed_only_with_all_of_their_code) {
    unsigned executable = mappings_with("r-xp");
    struct mapping mapping = load_file(SITES_PATH, READ_EXECUTE);
    uintptr_t site = (uintptr_t)plain_site_in(mapping);
    uintptr_t stub = (uintptr_t)harness_follow_jump(plain_site_in(mapping));

    patch_forget((uintptr_t)mapping.start - PAGE_BYTES, PAGE_BYTES);
    patch_forget((uintptr_t)mapping.start + PAGE_BYTES, PAGE_BYTES);
    ck_assert_uint_eq(patch_original_pc(stub), site);

    unload_segment(mapping);
    ck_assert_uint_eq(patch_original_pc(stub), stub);
    ck_assert_uint_eq(mappings_with("r-xp"), executable);
}

PATCH_TEST(code_moved_to_other_pages_keeps_its_stubs) {
    ck_assert_int_eq(harness_patch(), 0);
    patch_forget(patch_page_down((uintptr_t)site_plain), PAGE_BYTES);
    ck_assert_uint_eq(traps_in(site_plain), 0);
}

// More rounds between them than the registry has slots.
enum { LOADERS = 3, ROUNDS = 500 };

static void *load_and_unload(void *mistakes) {
    for (int round = 0; round < ROUNDS; round++) {
        struct mapping mapping = load_file(SITES_PATH, READ_EXECUTE);
        const uint8_t *site = plain_site_in(mapping);
        *(atomic_uint *)mistakes +=
            patch_original_pc((uintptr_t)harness_follow_jump(site)) != (uintptr_t)site;
        unload_segment(mapping);
    }
    return NULL;
}

PATCH_TEST(threads_load_translate_and_unload_at_once) {
    atomic_uint mistakes = 0;
    pthread_t threads[LOADERS];
    for (int i = 0; i < LOADERS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, load_and_unload, &mistakes), 0);
    for (int i = 0; i < LOADERS; i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    ck_assert_uint_eq(mistakes, 0);
    ck_assert_uint_eq(patched_count(), (uint64_t)LOADERS * ROUNDS * SITES_PATCHED);
}
