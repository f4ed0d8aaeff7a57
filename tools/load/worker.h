// A load generator's worker: one process, one epoll loop, and a share of the connections.
#pragma once

#include "tools/load/histogram.h"
#include "tools/load/load.h"

#include <stdatomic.h>

enum phase { PHASE_CONNECT, PHASE_WARM_UP, PHASE_MEASURE, PHASE_RECHECK, PHASES };

// In memory shared with the coordinator, which reads `answers` at any time and the rest between phases.
struct worker_tally {
    atomic_long answers[PHASES];
    long held, reopened, unsent, errors[LOAD_ERRORS];
    bool stalled;
    double seconds, busy; // of the measuring phase
    struct histogram latency;
};

// Runs the next phase for each byte that arrives on `channel`, and answers with a byte when it is over.
_Noreturn void worker_main(const struct load_plan *plan, long index, long workers, struct worker_tally *tally,
                           int channel);
