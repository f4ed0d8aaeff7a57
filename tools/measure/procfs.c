// Files and process trees from /proc.
#include "tools/measure/procfs.h"

#include "tools/array.h"
#include "tools/cli.h"
#include "tools/text.h"

#include <dirent.h>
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

long procfs_status(pid_t id, const char *key) {
    char *status = procfs_read("/proc/%d/status", id);
    long value = procfs_field(status, key);
    free(status);
    return value;
}

static int compare_ids(const void *a, const void *b) {
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static pid_t *list_ids(const char *directory) {
    pid_t *ids = NULL;
    size_t count = 0;
    DIR *entries = opendir(directory);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            *APPEND(ids, count) = id;
    }
    if (entries)
        closedir(entries);
    *APPEND(ids, count) = 0;
    qsort(ids, count - 1, sizeof *ids, compare_ids);
    return ids;
}

pid_t *procfs_processes(void) {
    return list_ids("/proc");
}

pid_t *procfs_threads(pid_t pid) {
    char *directory = text_format("/proc/%d/task", pid);
    pid_t *threads = list_ids(directory);
    free(directory);
    return threads;
}

// Every process is asked for its parent, because the kernel lists children per thread, and a server may
// have 100,000 of those.
pid_t *procfs_family(pid_t root) {
    pid_t *all = procfs_processes();
    size_t count = 0;
    while (all[count])
        count++;
    long *parents = cli_allocated(calloc(count + 1, sizeof *parents));
    for (size_t i = 0; i < count; i++)
        parents[i] = procfs_status(all[i], "PPid:");

    pid_t *family = cli_allocated(calloc(count + 2, sizeof *family));
    size_t size = 0;
    family[size++] = root;
    for (size_t parent = 0; parent < size; parent++) {
        for (size_t i = 0; i < count; i++) {
            if (parents[i] == family[parent]) {
                family[size++] = all[i];
                parents[i] = -1;
            }
        }
    }
    free(parents);
    free(all);
    return family;
}

pid_t procfs_living_thread(pid_t pid) {
    if (procfs_status(pid, "VmSize:") >= 0)
        return pid;
    pid_t *threads = procfs_threads(pid);
    const pid_t *thread = threads;
    while (*thread && procfs_status(*thread, "VmSize:") < 0)
        thread++;
    pid_t living = *thread;
    free(threads);
    return living;
}
