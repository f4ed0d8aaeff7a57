// Redirects the program's system call instructions to the runtime's entry.
//
// On each path to a `syscall`, the last instruction long enough to hold a jump is replaced by one. It leads
// to a stub: a copy of the code from there on, in which `syscall` has become
//
//     lea rcx, [rip + the address after the original syscall]
//     jmp qword ptr gs:[0]
//
// A stub adds no effect on the stack, the flags or any other register. No instruction boundary moves and
// the original `syscall` stays, so a path that was missed is still right: it traps.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

// Patches every loaded object but the vDSO, Zydis, the one that contains `self` and those patched before.
// Returns 0, or a negative errno with nothing changed if code may not be made writable or executable.
// The process must have one thread, with signals blocked. Calls libc, but not once any code has changed.
int patch_loaded_objects(const void *self);

// Patches what mmap(PROT_EXEC, MAP_PRIVATE, fd) has just mapped, if it is a code segment of an x86-64 ELF
// object. Uses vector registers, and Zydis reads the stack protector's word through FS.
void patch_mapping(uintptr_t start, size_t length, int prot, int fd, off_t offset);

// Frees the stubs of objects that lay wholly within a range now unmapped or replaced. A miss takes no lock.
void patch_forget(uintptr_t start, size_t length);

// For a pc in a stub, the original instruction at which execution can equally resume; otherwise `pc`.
// Lock-free and async-signal-safe.
uintptr_t patch_original_pc(uintptr_t pc);

// Sites patched so far, and sites left to traps. Code that has no unwind table entry or does not decode
// counts as neither, since nothing tells its instructions from data.
void patch_counts(uint64_t *patched, uint64_t *skipped);

// For the child of a fork, in which a thread that was patching no longer exists.
void patch_after_fork(void);
