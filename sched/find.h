// The search for a G to run.
#pragma once

#include "sched/sched.h"

// Waits for work for the M's P. Returns NULL when the domain is ending.
struct g *find_runnable(struct m *m);
