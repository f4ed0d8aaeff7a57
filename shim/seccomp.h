// Seccomp filters installed after activation. The kernel never sees the calls that Weft answers, so Weft
// runs the filters over every call itself.
#pragma once

#include "shim/call.h"

// `program` is the address of a struct sock_fprog, or 0 for strict mode.
long seccomp_install(struct thread *t, uintptr_t program, unsigned flags);

// Whether the thread's filters refuse its call. If so, `*result` is its result or a verdict.
bool seccomp_refuses(struct thread *t, long *result);
