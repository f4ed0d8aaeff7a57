// What kind of file each descriptor is, and how the program wants calls on it to wait.
//
// A socket is *sole* while no other descriptor, here or in another process, can refer to it. Only then can
// its blocking mode and timeouts be remembered rather than asked for, or its flags be changed unseen.
#pragma once

#include "shim/call.h"

#include <sys/socket.h>

// The record for a number, with its kind filled in; NULL if calls on it should go to the kernel.
struct file *descriptor_classify(int fd);

static inline struct file *descriptor_find(long fd) {
    struct file *file = file_peek(fd);
    return likely(file && load_acquire(&file->kind) != FILE_UNKNOWN) ? file : descriptor_classify((int)fd);
}

// The kernel has just given the program this number.
void descriptor_opened(const struct thread *t, long fd, enum file_kind kind, struct file_notes notes);
enum file_kind descriptor_socket_kind(int family);
bool descriptor_is_tcp(int family, int type, int protocol);
// The notes of a new, sole socket.
struct file_notes descriptor_socket_notes(bool stream, bool tcp, int flags);

extern _Atomic uint32_t descriptor_epoch;

static inline bool descriptor_is_sole(const struct file *file) {
    return load_relaxed(&file->notes.sole_since) == load_relaxed(&descriptor_epoch);
}

void descriptor_share(long fd);
void descriptor_share_all(void);

// `fd` is the file's number now, here and below.
bool descriptor_is_nonblocking(const struct file *file, int fd);
// How long a call may wait: 0 in non-blocking mode, else its timeout or NEVER.
int64_t descriptor_patience(struct file *file, int fd, enum direction direction);
void descriptor_forget_timeouts(long fd);

// Reads stop short at the urgent mark. Once the urgent byte has been taken, no event tells of that.
static inline void descriptor_note_receive_flags(struct file *file, int flags) {
    if (unlikely(flags & MSG_OOB))
        file->notes.plain_tcp = false;
}

// A TCP call that has moved some bytes leaves the connection's error for the next call. One that Weft makes
// in pieces can use the error up, and then keeps it here. `result` is that of the last piece.
void descriptor_keep_error(struct file *file, long result);

// Returns that error, once, or 0.
static inline long descriptor_take_error(struct file *file) {
    return file && unlikely(load_relaxed(&file->notes.error)) ? -(long)atomic_exchange(&file->notes.error, 0)
                                                              : 0;
}

// Whether a blocking read would wait for more than one byte (SO_RCVLOWAT).
extern _Atomic bool descriptor_low_water_used;
bool descriptor_has_low_water(int fd);

// Sets O_NONBLOCK on a sole socket for one call, and restores the program's choice.
void descriptor_override_mode(struct file *file, int fd, bool override);
