// Which thread created each child process. A thread other than main keeps its M for as long as it has some.
#pragma once

#include "shim/thread.h"

// The thread has taken a bond for this child, which ends when the child is found gone.
void children_add(struct thread *t, int pid);
void children_forget_if_gone(int pid);

// The thread that created this child, unless that is main or has ended.
struct g *children_parent_of(int pid);

// In a child of fork.
void children_reset(void);
