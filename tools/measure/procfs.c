// Files and process trees from /proc.
#include "tools/measure/procfs.h"

#include "tools/cli.h"
#include "tools/text.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

char *procfs_read(const char *path_format, ...) {
    va_list arguments;
    va_start(arguments, path_format);
    char *path = text_vformat(path_format, arguments);
    va_end(arguments);
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return NULL;
    char *text = NULL;
    ssize_t size = getdelim(&text, &(size_t){0}, '\0', file);
    fclose(file);
    if (size > 0)
        return text;
    free(text);
    return NULL;
}

long procfs_field(const char *text, const char *key) {
    size_t length = strlen(key);
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, key, length) == 0) {
            char *end = NULL;
            long value = strtol(line + length, &end, 10);
            return end == line + length ? -1 : value;
        }
    }
    return -1;
}

long procfs_number(const char *path, const char *key) {
    char *text = procfs_read("%s", path);
    long value = procfs_field(text, key);
    free(text);
    return value;
}

// Every process is asked for its parent, because the kernel lists children per thread, and a server may
// have 100,000 of those.
pid_t *procfs_family(pid_t root) {
    glob_t found = {0};
    glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &found);
    size_t count = found.gl_pathc;
    struct kin {
        long pid, parent;
    } *all = cli_allocated(calloc(count + 1, sizeof *all));
    for (size_t i = 0; i < count; i++) {
        char *status = procfs_read("%s/status", found.gl_pathv[i]);
        all[i] = (struct kin){procfs_field(status, "Pid:"), procfs_field(status, "PPid:")};
        free(status);
    }
    globfree(&found);

    pid_t *family = cli_allocated(calloc(count + 2, sizeof *family));
    size_t size = 0;
    family[size++] = root;
    for (size_t parent = 0; parent < size; parent++) {
        for (size_t i = 0; i < count; i++) {
            if (all[i].parent == family[parent]) {
                family[size++] = (pid_t)all[i].pid;
                all[i].parent = -1;
            }
        }
    }
    free(all);
    return family;
}
