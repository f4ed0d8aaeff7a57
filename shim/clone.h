// clone(2) and clone3(2), in one form.
#pragma once

#include "shim/call.h"

struct clone {
    uint64_t flags;
    uintptr_t sp; // 0 for the caller's
    uintptr_t tls, parent_tid, child_tid;
};

long thread_create(struct thread *t, const struct clone *clone);
long process_create(struct thread *t, const struct clone *clone, void *arguments, size_t size);

// The kernel's id for a thread of another process. We know only that of the thread that forked us.
int process_real_id(int pid, int id);

// Makes the calling thread, whose signals are blocked, the main and only G of a fresh runtime.
// `parent` is its domain before a fork, or NULL at activation.
bool runtime_start(struct thread *t, struct m *m, const struct domain *parent);

// What program_start_m gives Syscall User Dispatch: the code that may make real calls.
extern uintptr_t runtime_code_start, runtime_code_size;
