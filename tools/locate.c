// Looks for files relative to the running command, whatever symbolic link it was started through.
#include "tools/locate.h"

#include "tools/cli.h"
#include "tools/text.h"

#include <libgen.h>
#include <stdlib.h>

static char *locate(const char *name, const char *installed, const char *built) {
    char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        cli_fail(EXIT_NO_WEFT, "cannot find %s without /proc/self/exe: %m", name);
    const char *home = dirname(self);
    const char *places[] = {installed, built};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        char *candidate = text_format("%s/%s/%s", home, places[i], name);
        char *path = realpath(candidate, NULL);
        free(candidate);
        if (path) {
            free(self);
            return path;
        }
    }
    cli_fail(EXIT_NO_WEFT, "cannot find %s in %s/%s; is Weft fully installed?", name, home, installed);
}

char *locate_library(void) {
    return locate("libweft.so", WEFT_LIBDIR, "..");
}

char *locate_program(const char *name) {
    return locate(name, WEFT_LIBEXECDIR, "programs");
}
