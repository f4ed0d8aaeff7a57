// poll, select and epoll_wait.
#pragma once

#include "shim/call.h"

// For an exiting thread.
void poll_release_memory(struct thread *t);
