// Fast streams: sockets and pipes that carry one large piece after another.
//
// While a file is in epoll, each packet wakes an idle M, even if its G is running or already being woken. The
// peer pays for that too. So the G takes such a file out of epoll and borrows its P to wait on, for as long
// as that can be spared and the pieces keep coming.
#pragma once

#include "netpoll/wait.h"

// A file's `flow` rises with each large piece and falls with each loan. A loan that fails resets it.
enum {
    STREAM_PIECE = 16 << 10,
    FLOW_PER_PIECE = 4,                   // a piece may come in several packets
    FLOW_OF_STREAM = 56 * FLOW_PER_PIECE, // so many pieces pay for leaving and rejoining epoll
};

// Returns `result`, that of a read or write.
static inline long stream_note(struct file *file, long result) {
    uint8_t flow = load_relaxed(&file->notes.flow);
    if (unlikely(result >= STREAM_PIECE) && flow <= UINT8_MAX - FLOW_PER_PIECE)
        store_relaxed(&file->notes.flow, flow + FLOW_PER_PIECE);
    return result;
}

static inline bool stream_is_fast(const struct file *file) {
    return unlikely(load_relaxed(&file->notes.flow) >= FLOW_OF_STREAM);
}

// Comes before file_await, and may hold the file as that does. Returns true if the call should try again
// instead.
bool stream_await(struct file_wait *wait, struct file *file, uint64_t version, int64_t timeout);
