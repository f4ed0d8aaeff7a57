// The one retry loop for calls that wait on a descriptor.
#pragma once

#include "shim/descriptor.h"

// One pass of such a call.
struct io {
    struct thread *t;
    struct file *file;
    int fd;                 // the file's number now, which is not the program's if it has been closed
    uint64_t version;       // of the record, from before the attempt
    size_t done;            // in earlier passes
    bool more;              // set by a method whose positive result is only part of the job
    bool never_waits;       // set by a method whose -EAGAIN is the answer
    bool may_follow_signal; // it reads what a process of this machine writes; see signal_catch_up
};

enum {
    IO_IN_KERNEL = -4010, // only the kernel can wait for this
    IO_GATED = -4011,     // try again with the file held
};

struct io_method {
    enum direction direction;
    enum weft_wait_reason reason;
    // Does what it can without blocking. Gives a result, -EAGAIN, or one of the above.
    long (*attempt)(struct io *io);
    // Makes the rest of the call in the kernel.
    long (*block)(struct io *io);
};

long io_run(struct thread *t, const struct io_method *method);

// For an attempt that may do only part of the job: the rest must go to the same file, whoever closes it. If
// this fails, the attempt gives IO_GATED.
bool io_hold(struct io *io, enum direction direction);

// For the result of a call in the kernel: only the thread's own signals may leave it short of `wanted`.
long io_resume_if_cut_short(struct io *io, long result, size_t wanted);

// For an attempt that can block although the file is ready. Returns 0 if it may go ahead, else its result.
long io_pass_gate(struct io *io, enum direction direction, bool only_if_ready);

// The program's call, on the file's present number.
long io_call_unchanged(struct io *io, bool blocks);
long io_block_unchanged(struct io *io);
