// Futexes. Those in shared memory are the kernel's; all others never leave the process.
#pragma once

#include "shim/call.h"

// As the kernel does for a thread's clear-tid word and its robust locks.
void futex_wake_one(uintptr_t address);

long futex_wake_private(uintptr_t address, long limit);

// Releases the robust and priority-inheritance locks of an exiting thread (futex_pi.c).
void futex_release_owned(struct thread *t);

// A child that shares our memory waits and wakes in the kernel. While one exists, wakes go there too. A
// vfork child is brief, and its wakes are made up for when it is done; any other moves all waits there.
void futex_sharer_starts(bool brief);
void futex_brief_sharer_ends(bool used_futex);

// ---- Between futex.c and futex_pi.c ----

// Begins a wait with the call's timeout. Returns 0 or an error.
long futex_begin(struct thread *t, bool absolute, bool realtime);
// Queues the thread's own waiter if the word holds `expected`.
long futex_enqueue_if_locked(struct futex_waiter *waiter, uintptr_t address, uint32_t expected);
// Parks, or gives 0 if woken, -ETIMEDOUT, or `on_signal`.
long futex_await(struct thread *t, long on_signal);

long futex_lock_pi(struct thread *t, uintptr_t address, bool try_only, bool realtime);
long futex_unlock_pi(struct thread *t, uintptr_t address);
long futex_requeue_pi_locked(uintptr_t from, uintptr_t to, long limit);
