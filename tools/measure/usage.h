// What a tree of processes is using.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct tree {
    pid_t root;      // 0 for no tree
    bool only_below; // the root is a keeper, which counts only for the children it has reaped
};

struct usage {
    double cpu_seconds; // so far, ended threads and children included
    long processes, kernel_threads;
    long resident_bytes, page_table_bytes, kernel_stack_bytes;
    bool threaded;     // some process has several kernel threads
    bool weft_missing; // so it has, and no such process has libweft.so
};

struct usage usage_sample(struct tree tree);
long usage_memory(const struct usage *usage);
