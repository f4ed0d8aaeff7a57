// Readers of a fast TCP stream.
//
// While a socket is in epoll, each segment wakes an idle M, even if its reader is running or already being
// woken. The sender pays for that too. So a reader that has been getting large pieces takes its socket out of
// epoll and borrows its P to wait on, for as long as that can be spared and the pieces keep coming.
#pragma once

#include "shim/io.h"

enum {
    STREAM_PIECE = 16 << 10,
    STREAM_PIECES = 64, // so many make a stream, and pay for leaving and rejoining epoll
};

static inline void stream_note_read(struct file *file, long size) {
    uint8_t pieces = load_relaxed(&file->notes.pieces);
    if (unlikely(size >= STREAM_PIECE) && pieces < STREAM_PIECES)
        store_relaxed(&file->notes.pieces, pieces + 1);
}

bool stream_await_slowly(struct io *io);

// For a blocking read that has found nothing. Returns whether it has waited, and must read again.
static inline bool stream_await(struct io *io) {
    return unlikely(load_relaxed(&io->file->notes.pieces) == STREAM_PIECES) && stream_await_slowly(io);
}
