// LD_PRELOAD, the settings and the open-file limit.
#include "tools/preload.h"

#include "tools/cli.h"
#include "tools/locate.h"
#include "tools/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

// The loader splits LD_PRELOAD at these, and has no way to escape them.
static const char separators[] = " :";

static void complain(const char *name, const char *accepted) {
    cli_warn("%s must be %s, not '%s'", name, accepted, getenv(name));
}

struct settings preload_check_settings(void) {
    struct settings settings;
    if (!settings_load(&settings, complain))
        exit(EXIT_USAGE);
    return settings;
}

char *preload_library(void) {
    char *library = locate_library();
    if (strpbrk(library, separators))
        cli_fail(EXIT_NO_WEFT,
                 "LD_PRELOAD cannot hold a path with a space or a colon; move Weft to a directory without "
                 "them: %s",
                 library);
    return library;
}

void preload_set(const char *library) {
    const char *before = getenv("LD_PRELOAD");
    char *entries = text_format("%s", before ? before : "");
    char *after = NULL;
    char *rest = NULL;
    for (char *entry = strtok_r(entries, separators, &rest); entry;
         entry = strtok_r(NULL, separators, &rest)) {
        if (strcmp(basename(entry), "libweft.so") != 0)
            text_append(&after, ":%s", entry);
    }
    // Last, because a sanitizer's runtime insists on being first.
    if (library)
        text_append(&after, ":%s", library);
    if (after)
        setenv("LD_PRELOAD", after + 1, 1);
    else
        unsetenv("LD_PRELOAD");
    free(after);
    free(entries);
}

void preload_set_file_limit(long files) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if ((rlim_t)files > limit.rlim_max)
        cli_fail(EXIT_USAGE,
                 "--nofile %ld is above the hard limit of %lu open files; raise that first (`ulimit -Hn` as "
                 "root, or LimitNOFILE in a systemd unit)",
                 files, limit.rlim_max);
    limit.rlim_cur = (rlim_t)files;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        cli_fail(EXIT_FAILURE, "cannot allow %ld open files: %m", files);
}
