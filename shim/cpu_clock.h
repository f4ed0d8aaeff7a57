// Threads' CPU clocks.
#pragma once

#include "shim/call.h"

// clock_nanosleep on any clock that only the kernel can wait on.
long cpu_clock_sleep(struct thread *t);
