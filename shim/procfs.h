// Threads' directories under /proc.
#pragma once

#include "shim/call.h"

// write(2) to the stand-in for a thread's `comm`.
long procfs_write_name(struct thread *t, const struct file *file);
