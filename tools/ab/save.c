// Checks and writes output files.
#include "tools/ab/save.h"

#include "tools/cli.h"
#include "tools/text.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool save_replaces(const char *path) {
    struct stat status;
    return lstat(path, &status) != 0 || S_ISREG(status.st_mode);
}

void save_check(const char *path) {
    if (!path)
        return;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode))
        cli_fail(EXIT_FAILURE, "cannot write %s: it is a directory", path);
    if ((exists || !*path) && access(path, W_OK) != 0)
        cli_fail(EXIT_FAILURE, "cannot write %s: %m", path);
    char *copy = text_format("%s", path);
    const char *directory = dirname(copy);
    if ((!exists || save_replaces(path)) && access(directory, W_OK) != 0)
        cli_fail(EXIT_FAILURE, "cannot write %s: the directory %s: %m", path, directory);
    free(copy);
}

// Some file systems have no permissions to keep, and refuse.
static void keep_permissions(const char *path, FILE *draft) {
    struct stat status;
    if (stat(path, &status) == 0)
        fchmod(fileno(draft), status.st_mode & ACCESSPERMS);
}

bool save_file(const char *path, void (*write_to)(const struct result *, FILE *),
               const struct result *result) {
    if (!path)
        return true;
    bool replace = save_replaces(path);
    char *draft = replace ? text_format("%s.%d.tmp", path, getpid()) : text_format("%s", path);
    FILE *out = fopen(draft, replace ? "wxe" : "we");
    bool opened = out != NULL;
    bool good = opened;
    if (opened) {
        if (replace)
            keep_permissions(path, out);
        write_to(result, out);
        good = !ferror(out);
        good = fclose(out) == 0 && good && (!replace || rename(draft, path) == 0);
    }
    if (!good)
        cli_warn("cannot write %s: %m", path);
    if (!good && opened && replace)
        unlink(draft);
    free(draft);
    return good;
}
