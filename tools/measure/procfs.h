// Reads the small text files of /proc and /sys.
#pragma once

#include <stddef.h>
#include <sys/types.h>

// The whole file, for the caller to free; NULL if it is empty or cannot be read.
char *procfs_read(const char *path_format, ...) __attribute__((format(printf, 1, 2)));

// The number after `key` at the start of a line of `text`, or -1. An empty key gives the first number.
long procfs_field(const char *text, const char *key);

// The same for the file at `path`.
long procfs_number(const char *path, const char *key);

// `root` and then its descendants, ended by 0, for the caller to free.
pid_t *procfs_family(pid_t root);
