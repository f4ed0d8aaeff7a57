// Damages a small library in thousands of repeatable ways, and patches each result.
#include "test/patch/fuzz_target.h"
#include "test/patch/harness.h"
#include "test/patch/loader.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum { SEEDS = 4, MUTANTS = 1500, MOST_CHANGES = 8 };

static size_t below(unsigned short state[3], size_t limit) {
    return (size_t)nrand48(state) % limit;
}

PATCH_TEST(a_damaged_file_does_no_harm, .rows = SEEDS) {
    struct image image;
    if (!image_map(&image, open(JOINED_PATH, O_RDONLY | O_CLOEXEC)))
        ck_abort_msg("cannot read " JOINED_PATH);
    size_t parsed = image_at(&image, 0).size; // headers, code and unwind tables

    // Each mutant ends at a guard page.
    size_t room = page_round_up(image.file.size);
    uint8_t *area = mmap(NULL, room + PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_int_eq(mprotect(area, room, PROT_READ | PROT_WRITE), 0);

    static const uint8_t extremes[] = {0x00, 0x01, 0x7f, 0x80, 0xff};
    unsigned short state[3] = {(unsigned short)row};
    for (int i = 0; i < MUTANTS; i++) {
        size_t size = (below(state, 8) ? image.file.size : below(state, 2 * parsed)) & -sizeof(uint64_t);
        uint8_t *mutant = memcpy(area + room - size, image.file.data, size);
        for (size_t changes = 1 + below(state, MOST_CHANGES); changes > 0; changes--) {
            size_t at = below(state, parsed);
            if (at < size)
                mutant[at] = below(state, 2) ? extremes[below(state, sizeof extremes)] : below(state, 256);
        }
        LLVMFuzzerTestOneInput(mutant, size);
    }

    // Most mutants must get past the headers, or the rest is not being tested.
    uint64_t patched;
    uint64_t skipped;
    patch_counts(&patched, &skipped);
    ck_assert_uint_gt(patched, MUTANTS);
}
