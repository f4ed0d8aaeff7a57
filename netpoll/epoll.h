// The epoll instance behind each shared domain. It fills sched/poller.h.
#pragma once

#include "netpoll/file.h"
#include "sched/poller.h"

// A file is registered with one poller, whose Ms wake its waiters whatever their domain.
bool epoll_register_locked(struct file *file, struct poller *poller, uint32_t interest);
void epoll_unregister_locked(struct file *file);

// Unregisters the files that `chosen` accepts, and has their waiters try again.
void epoll_evict(bool (*chosen)(const struct file *file, const void *argument), const void *argument);

// Descriptors of the layer above that every poller watches.
enum watch { WATCH_SIGNALS, WATCH_CLOCK, WATCH_COUNT };
struct file *program_watched_file(enum watch watch); // opens it on first use; NULL on failure
void program_watch_fired(enum watch watch);
