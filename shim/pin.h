// Keeping a thread on one M.
#pragma once

#include <stdbool.h>

// For the program's own thread, outside the runtime. Calls nest.
void thread_lock_to_m(bool lock);
// How many such locks main took before activation.
extern unsigned thread_early_locks;

// The rest is for the runtime. `cause` is an enum weft_cause.
struct thread;
void thread_bond(struct thread *t, unsigned cause);
void thread_unbond(struct thread *t);

// Ties `target` to its M for life, because kernel state is about to name that M. Returns the M's id, an
// error, or a verdict to pass on.
long thread_tie(struct thread *t, struct thread *target);
