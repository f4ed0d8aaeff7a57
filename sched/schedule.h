// The steps of a switch, shared by the files of the scheduler.
#pragma once

#include "sched/sched.h"

// A busy P reads the clock for its timers only this often. The monitor covers Gs that run long.
enum { SWITCHES_PER_TIMER_CHECK = 32 };

// Saves the G and takes it off the M. Without memory for its registers it stays, and the result is false.
bool sched_unmount(struct m *m, struct g *g, enum weft_event_kind why);

// Sends the G to its domain's global queue, for whichever M has a P.
struct g *sched_requeue(struct m *m, struct g *g);
