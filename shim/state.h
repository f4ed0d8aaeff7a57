// Calls that change per-thread kernel state, and so take the thread into another domain.
#pragma once

#include "shim/call.h"

enum { UNREPEATABLE = -1 }; // the same call from the same domain may lead somewhere else

struct state_call {
    long number, args[6];
    enum weft_cause cause;
    int arity;    // how many arguments decide what it does, or UNREPEATABLE
    int data_arg; // one that points to more of them, with `data_size`
    size_t data_size;
    const struct filter *filter; // that the new domain is under
    bool unshares_files;
};

// Makes the call for the calling thread. Returns its result or a verdict.
long state_change(struct thread *t, const struct state_call *call);

// The call as the program made it.
struct state_call state_call_from(const struct thread *t, enum weft_cause cause, int arity);
