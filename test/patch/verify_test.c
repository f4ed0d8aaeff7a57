// Verifies the stubs of real libraries. Given files or directories, verifies every ELF object among them.
#include "test/patch/harness.h"
#include "test/patch/verify.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <gnu/lib-names.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Returns false if the file is not an object for this machine. `tamper` may spoil the patches first.
static bool verify_file(struct verdict *verdict, const char *path, void (*tamper)(struct mapping)) {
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

static const struct {
    const char *name;
    uint64_t least_sites;
} libraries[] = {
    {LIBC_SO, 300}, {LD_SO, 20},      {"libstdc++.so.6", 0}, {"libgomp.so.1", 10},
    {LIBM_SO, 0},   {LIBGCC_S_SO, 0}, {SITES_PATH, 10},      {JOINED_PATH, 10},
};

START_TEST(stubs_match_their_originals) {
    void *handle = dlopen(libraries[_i].name, RTLD_LAZY);
    ck_assert_msg(handle, "%s", dlerror());
    struct link_map *object;
    ck_assert_int_eq(dlinfo(handle, RTLD_DI_LINKMAP, &object), 0);

    struct verdict verdict = {0};
    ck_assert(verify_file(&verdict, object->l_name, NULL));
    uint64_t patched;
    uint64_t skipped;
    patch_counts(&patched, &skipped);
    ck_assert_uint_eq(verdict.errors, 0);
    ck_assert_uint_eq(verdict.sites, patched);
    ck_assert_uint_ge(verdict.sites, libraries[_i].least_sites);
}
END_TEST

static int byte_to_spoil;

static void spoil_first_stub(struct mapping mapping) {
    const uint8_t *site = mapping.code;
    while (site[0] != 0xe9 || site[5] != 0x0f || site[6] != 0x05)
        site++;
    uint8_t *byte = (uint8_t *)harness_follow_jump(site) + byte_to_spoil;
    void *page = (void *)patch_page_down((uintptr_t)byte);
    ck_assert_int_eq(mprotect(page, PATCH_PAGE_SIZE, PROT_READ | PROT_WRITE), 0);
    *byte ^= 4; // no byte of this stub ignores that bit
}

START_TEST(the_verifier_notices_a_wrong_byte) {
    byte_to_spoil = _i;
    close(STDERR_FILENO); // complaints are expected
    struct verdict verdict = {0};
    ck_assert(verify_file(&verdict, SITES_PATH, spoil_first_stub));
    ck_assert_uint_gt(verdict.errors, 0);
}
END_TEST

static struct verdict total;
static uint64_t objects;

static int visit(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)position;
    struct verdict before = total;
    if (type == FTW_F && S_ISREG(status->st_mode))
        objects += verify_file(&total, path, NULL);
    if (total.jumps != before.jumps || total.errors != before.errors)
        printf("%6" PRIu64 " sites, %" PRIu64 " errors: %s\n", total.sites - before.sites,
               total.errors - before.errors, path);
    return 0;
}

static int verify_paths(char **paths) {
    enum { OPEN_DIRECTORIES = 32 };
    for (; *paths; paths++) {
        char *path = realpath(*paths, NULL);
        int result = path ? nftw(path, visit, OPEN_DIRECTORIES, FTW_PHYS | FTW_MOUNT) : -1;
        if (result != 0)
            perror(*paths);
        free(path);
        if (result != 0)
            return EXIT_FAILURE;
    }
    uint64_t patched;
    uint64_t skipped;
    patch_counts(&patched, &skipped);
    printf("%" PRIu64 " objects: %" PRIu64 " sites patched, %" PRIu64 " left to traps\n", objects, patched,
           skipped);
    printf("verified %" PRIu64 " sites, %" PRIu64 " jumps and %" PRIu64 " copies: %" PRIu64 " errors\n",
           total.sites, total.jumps, total.instructions, total.errors);
    return total.errors == 0 && total.sites == patched ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    if (argc > 1)
        return verify_paths(argv + 1);
    enum { FIRST_STUB_LENGTH = 20 };
    TCase *tests = tcase_create("verify");
    tcase_add_loop_test(tests, stubs_match_their_originals, 0, sizeof libraries / sizeof libraries[0]);
    tcase_add_loop_test(tests, the_verifier_notices_a_wrong_byte, 0, FIRST_STUB_LENGTH);
    return harness_run("patch verifier", tests);
}
