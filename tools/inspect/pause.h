// Stops a live target's kernel threads for a moment. However this command ends, they run again.
#pragma once

#include "tools/inspect/snapshot.h"

struct pause;

// Stops the threads, puts their registers in the target, calls `work`, and lets them go. Those that `recent`
// shows blocked in a call are left alone, since a stop makes some calls fail with EINTR. Returns how many
// nanoseconds it all took.
int64_t pause_run(struct target *target, const struct snapshot *recent, void (*work)(struct pause *, void *),
                  void *context);

// Also stops the kernel threads that `snapshot` shows to be in the program's code, if they are not stopped.
void pause_extend(struct pause *pause, const struct snapshot *snapshot);
