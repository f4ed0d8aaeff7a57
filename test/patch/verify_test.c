// Verifies the stubs of real libraries.
#include "test/patch/harness.h"
#include "test/patch/verify.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <unistd.h>

static const struct {
    const char *name;
    uint64_t least_sites;
} libraries[] = {
    {LIBC_SO, 300}, {LD_SO, 20},      {"libstdc++.so.6", 0}, {"libgomp.so.1", 10},
    {LIBM_SO, 0},   {LIBGCC_S_SO, 0}, {SITES_PATH, 10},      {JOINED_PATH, 10},
};

PATCH_TEST(stubs_match_their_originals, .rows = COUNT(libraries)) {
    void *handle = dlopen(libraries[row].name, RTLD_LAZY);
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
    ck_assert_uint_ge(verdict.sites, libraries[row].least_sites);
}

enum { FIRST_STUB_LENGTH = 20 };
static int byte_to_spoil;

static void spoil_first_stub(struct mapping mapping) {
    const uint8_t *site = mapping.code;
    while (site[0] != 0xe9 || site[5] != 0x0f || site[6] != 0x05)
        site++;
    uint8_t *byte = (uint8_t *)harness_follow_jump(site) + byte_to_spoil;
    void *page = (void *)patch_page_down((uintptr_t)byte);
    ck_assert_int_eq(mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE), 0);
    *byte ^= 4; // no byte of this stub ignores that bit
}

PATCH_TEST(the_verifier_notices_a_wrong_byte, .rows = FIRST_STUB_LENGTH) {
    byte_to_spoil = row;
    close(STDERR_FILENO); // complaints are expected
    struct verdict verdict = {0};
    ck_assert(verify_file(&verdict, SITES_PATH, spoil_first_stub));
    ck_assert_uint_gt(verdict.errors, 0);
}
