// `faulty-server PORT BEHAVIOUR [REPLY]`: an echo server that misbehaves on request.
//   dies, hangs, corrupts, pauses   at the request numbered TURNING_POINT; "pauses" for half a second
//   stubborn                        ignores SIGTERM
//   daemon                          leaves its session and its parent
//   replies, replies-once           answers with REPLY; "replies-once" then closes the connection
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TURNING_POINT = 5, PAUSE_US = 500000 };

static const char *behaviour, *reply;
static atomic_long requests;

static bool is(const char *name) {
    return strcmp(behaviour, name) == 0;
}

static void misbehave(char *request) {
    long number = ++requests;
    if (number == TURNING_POINT && is("dies"))
        raise(SIGKILL);
    if (number == TURNING_POINT && is("corrupts"))
        request[0] ^= 1;
    if (number == TURNING_POINT && is("pauses"))
        usleep(PAUSE_US);
    if (number >= TURNING_POINT && is("hangs"))
        pause();
}

static void *serve(void *argument) {
    int fd = (int)(intptr_t)argument;
    char request[4096];
    ssize_t size = 0;
    while ((size = read(fd, request, sizeof request)) > 0) {
        misbehave(request);
        if (send(fd, reply ? reply : request, reply ? strlen(reply) : (size_t)size, MSG_NOSIGNAL) < 0 ||
            is("replies-once"))
            break;
    }
    close(fd);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc < 3)
        errx(2, "usage: faulty-server PORT BEHAVIOUR [REPLY]");
    behaviour = argv[2];
    reply = argv[3];
    if (is("stubborn"))
        signal(SIGTERM, SIG_IGN);
    if (is("daemon") && daemon(1, 1) != 0)
        err(1, "daemon");
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtol(argv[1], NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, SOMAXCONN) != 0)
        err(1, "cannot listen");
    for (;;) {
        int fd = accept(listener, NULL, NULL);
        pthread_t thread;
        if (fd < 0 || pthread_create(&thread, NULL, serve, (void *)(intptr_t)fd) != 0)
            err(1, "cannot serve");
        pthread_detach(thread);
    }
}
