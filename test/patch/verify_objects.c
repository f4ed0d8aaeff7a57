// `verify-objects PATH...`: verifies the stubs of every ELF object among these files and directories.
#include "test/patch/verify.h"

#include <err.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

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

int main(int argc, char **argv) {
    enum { OPEN_DIRECTORIES = 32 };
    if (argc < 2)
        errx(EXIT_FAILURE, "usage: verify-objects PATH...");
    for (char **paths = argv + 1; *paths; paths++) {
        char *path = realpath(*paths, NULL);
        if (!path || nftw(path, visit, OPEN_DIRECTORIES, FTW_PHYS | FTW_MOUNT) != 0)
            err(EXIT_FAILURE, "%s", *paths);
        free(path);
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
