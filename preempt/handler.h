// The real signal handler. It turns whatever interrupts the program into an entry to the runtime.
#pragma once

#include "sched/sched.h"

#include <signal.h>

void handler_main(int number, siginfo_t *info, void *ucontext);

// ---- What the layer above provides. These run in the handler, and so may take no lock. ----

// A signal that is not Weft's own has arrived. `fault` says that the G's own instruction raised it.
void program_take_signal(struct m *m, const siginfo_t *info, ucontext_t *context, bool fault);
// The same in a child that shares our handlers but is not an M.
void program_take_foreign_signal(int number, siginfo_t *info, void *ucontext);
