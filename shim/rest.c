// What is left of a call's buffers after part of a transfer.
#include "shim/rest.h"

#include "sched/os/user_x86_64.h"

bool rest_of_vector(struct rest *rest, uintptr_t parts, size_t length, size_t done) {
    if (length > IOV_MAX)
        return false;
    size_t room = LONGEST_TRANSFER - done;
    rest->message = (struct msghdr){.msg_iov = rest->parts, .msg_iovlen = length};
    rest->size = 0;
    for (size_t i = 0; i < length; i++) {
        struct iovec part = {0};
        if (!user_read(&part, parts + i * sizeof part, sizeof part) || (ssize_t)part.iov_len < 0)
            return false;
        size_t skipped = done < part.iov_len ? done : part.iov_len, left = part.iov_len - skipped;
        done -= skipped;
        rest->parts[i] = (struct iovec){(char *)part.iov_base + skipped,
                                        left < room - rest->size ? left : room - rest->size};
        rest->size += rest->parts[i].iov_len;
    }
    return true;
}

bool rest_of_message(struct rest *rest, uintptr_t message, size_t done) {
    struct msghdr given = {0};
    return user_read(&given, message, sizeof given) &&
           rest_of_vector(rest, (uintptr_t)given.msg_iov, given.msg_iovlen, done);
}

bool rest_fill(const struct rest *rest, const void *data, size_t size) {
    size_t done = 0;
    for (size_t i = 0; i < rest->message.msg_iovlen && done < size; i++) {
        size_t length = rest->parts[i].iov_len < size - done ? rest->parts[i].iov_len : size - done;
        if (!user_write((uintptr_t)rest->parts[i].iov_base, (const char *)data + done, length))
            return false;
        done += length;
    }
    return true;
}
