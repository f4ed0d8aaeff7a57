// Asking another thread to do something on its own M. It does so between the steps of whatever call it is in.
#pragma once

#include "shim/call.h"

// Gives the result of `serve`, -ESRCH, or a verdict. While `waiting` is set, go on with request_await.
long request_make(struct thread *t, struct thread *target,
                  long (*serve)(struct thread *target, struct thread *caller));
long request_await(struct thread *t);

void request_serve(struct thread *t);
// Main stays on the leader until it has finished a call, or a stream of requests would keep it travelling.
void request_end_visit(struct thread *t);
// Marks the thread as exiting, and fails the requests that it has not served.
void request_close(struct thread *t);
