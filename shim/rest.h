// What is left of a call's buffers after part of a transfer.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

enum { LONGEST_TRANSFER = 0x7ffff000 }; // the kernel's

struct rest {
    struct iovec parts[IOV_MAX];
    struct msghdr message; // of those parts alone
    size_t size;
};

// From an array of struct iovec or a struct msghdr in the program's memory. These fail if it is unfit.
bool rest_of_vector(struct rest *rest, uintptr_t parts, size_t length, size_t done);
bool rest_of_message(struct rest *rest, uintptr_t message, size_t done);

// Writes to the start of the buffers, which must have room. Fails at a bad pointer.
bool rest_fill(const struct rest *rest, const void *data, size_t size);
