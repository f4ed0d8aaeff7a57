// The memory of the process under inspection, whether it is alive or in a core file.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

enum { TARGET_PAGE = 4096 };

// A mapped file, or the vDSO. Anonymous memory is not listed.
struct mapping {
    uint64_t start, end, offset;
    char *path;         // as the process sees it
    bool may_hold_data; // it could be the writable segment of a loaded object
};

// One read of a batch. `got` is how many bytes, from the start, could be had.
struct transfer {
    uint64_t address;
    void *buffer;
    size_t size, got;
};

struct target {
    char *name; // "process 123" or "the process in FILE", for messages
    pid_t pid;
    pid_t tid; // a thread that is alive, which the leader need not be
    int error; // why the last transfer failed
    struct core *core;

    struct mapping *mappings; // in order of address
    size_t mapping_count;
    uint64_t root; // the address of weft_root

    // The registers of its kernel threads: from the core, or as of the last pause.
    struct user_regs_struct *threads;
    size_t thread_count;

    int64_t clock_offset; // of its time namespace from ours

    // Runs before target_fail's message, to restore the terminal or save work.
    void (*on_failure)(void *context);
    void *context;
    char *failure; // that message, which target_close frees if on_failure jumps away
};

// These exit with a message unless the target has Weft loaded, with the layout that this command knows.
struct target *target_open_process(pid_t pid);
struct target *target_open_core(const char *path);

// The same for a process, but it returns NULL and a message for the caller to free. `*loaded` tells whether
// the process is known to have the library.
struct target *target_try_process(pid_t pid, char **problem, bool *loaded);

void target_close(struct target *target);

// For process.c and core.c: lists a mapping, under a copy of the path that the kernel gave.
void target_add_mapping(struct target *target, struct mapping mapping, const char *path);

// Reads the list of mappings again.
void target_refresh(struct target *target);

void target_gather(struct target *target, struct transfer *transfers, size_t count);
bool target_read(struct target *target, uint64_t address, void *buffer, size_t size);

// The index of the mapping that holds `address`, or -1.
ssize_t target_find_mapping(const struct target *target, uint64_t address);

// The index of the first mapping of the object that mapping `index` is part of.
size_t target_first_mapping(const struct target *target, size_t index);

// Opens the file behind a mapping that starts at offset 0. Gives -1 unless it is still the file in memory.
int target_open_file(struct target *target, const struct mapping *mapping);

// CLOCK_MONOTONIC as a live target sees it, in nanoseconds.
int64_t target_now(const struct target *target);

// Exits with "NAME MESSAGE".
_Noreturn void target_fail(struct target *target, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

// Exits because what was read cannot be right. Blames corruption only if the process has not gone meanwhile.
_Noreturn void target_reject(struct target *target, const char *what);
