// A thread-per-connection server in each common style, with a thread per client and every byte checked.
#include "test/support/support.h"

#include <poll.h>

enum { CLIENTS = 200, ROUNDS = 20, LINE = 64 };

static long echo_once(int fd) {
    char line[LINE];
    long size = MUST(read(fd, line, sizeof line));
    EXPECT_EQ(write(fd, line, size), size);
    return size;
}

static long serve_with_read(long fd) {
    while (echo_once(fd) > 0)
        continue;
    return close(fd);
}

static long serve_with_poll(long fd) {
    set_nonblocking(fd, true);
    do
        EXPECT_EQ(poll(&(struct pollfd){fd, POLLIN, 0}, 1, FOREVER_MS), 1);
    while (echo_once(fd) > 0);
    return close(fd);
}

static long serve_with_fgets(long fd) {
    FILE *input = fdopen(fd, "r");
    for (char line[LINE]; fgets(line, sizeof line, input);)
        put(fd, line);
    return fclose(input);
}

static long talk(long listener) {
    for (int connection = 0; connection < 2; connection++) {
        int fd = dial(listener);
        for (int round = 0; round < ROUNDS; round++) {
            char sent[LINE], received[LINE] = "";
            int size = snprintf(sent, sizeof sent, "thread %d, round %d\n", gettid(), round);
            put(fd, sent);
            EXPECT_EQ(recv(fd, received, size, MSG_WAITALL), size);
            EXPECT_TEXT(received, sent);
        }
        OK(close(fd));
    }
    return 0;
}

TEST(every_client_hears_its_own_words, .rows = 3, .seconds = 60) {
    static job *const styles[] = {serve_with_read, serve_with_poll, serve_with_fgets};
    struct task *servers[2 * CLIENTS];
    int listener = tcp_listener();
    struct task *clients = start_all(CLIENTS, talk, listener);
    for (size_t i = 0; i < COUNT(servers); i++)
        servers[i] = start_all(1, styles[row], MUST(accept(listener, NULL, NULL)));
    OK(finish_all(clients, CLIENTS));
    for (size_t i = 0; i < COUNT(servers); i++)
        OK(finish_all(servers[i], 1));
}
