// Datagram sockets: bounds, errors and batches.
#include "test/support/support.h"

static struct pair pair;
static char received[16];

static long read_two_datagrams(long fd) {
    return MUST(read(fd, received, sizeof received)) + MUST(read(fd, received, sizeof received));
}

TEST(datagrams_keep_their_bounds, .rows = 2) {
    pair = row ? unix_datagram_pair() : udp_pair();
    struct task *reader = start_blocked(read_two_datagrams, pair.near);
    put(pair.far, "a");
    put(pair.far, "");
    put(pair.far, "a long one");
    put(pair.far, "abc");
    EXPECT_EQ(finish(reader), 1);
    EXPECT_EQ(recv(pair.near, received, 1, MSG_TRUNC), 10);
    EXPECT_EQ(recv(pair.near, received, sizeof received, MSG_WAITALL), 3);
}

TEST(a_read_of_nothing_leaves_the_datagram) {
    pair = unix_datagram_pair();
    OK(read(pair.near, received, 0));
    put(pair.far, "a");
    OK(read(pair.near, received, 0));
    EXPECT_EQ(get_byte(pair.near), 'a');
}

TEST(a_udp_error_wakes_the_reader) {
    pair = udp_pair();
    OK(connect_to(pair.far, pair.far)); // keeps its port, but no longer takes datagrams from `near`
    struct task *reader = start_blocked(get_byte, pair.near);
    put(pair.near, "a");
    EXPECT_ERROR(finish(reader), ECONNREFUSED);
}

static long receive_three_messages(long flags) {
    struct iovec piece = {received, 1};
    struct mmsghdr messages[3];
    for (size_t i = 0; i < COUNT(messages); i++)
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &piece, .msg_iovlen = 1}};
    return recvmmsg(pair.near, messages, COUNT(messages), (int)flags, NULL);
}

TEST(recvmmsg_waits_for_all_unless_told_otherwise) {
    pair = udp_pair();
    put(pair.far, "a");
    EXPECT_EQ(receive_three_messages(MSG_WAITFORONE), 1);
    put(pair.far, "a");
    struct task *reader = start_blocked(receive_three_messages, 0);
    put(pair.far, "b");
    put(pair.far, "c");
    EXPECT_EQ(finish(reader), 3);
}
