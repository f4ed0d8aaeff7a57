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

// The same for /proc/ID/status.
long procfs_status(pid_t id, const char *key);

// A thread through which the process's memory can be seen, or 0. Once main has called pthread_exit, that is
// not the leader.
pid_t procfs_living_thread(pid_t pid);

// The lists below are ended by 0, and the caller frees them.

// Every process, and the kernel threads of one, in order of id.
pid_t *procfs_processes(void);
pid_t *procfs_threads(pid_t pid);

// `root` and then its descendants.
pid_t *procfs_family(pid_t root);
