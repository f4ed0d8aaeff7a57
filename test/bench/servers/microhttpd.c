// `microhttpd PORT threads|epoll`: GNU libmicrohttpd, answering every request from memory until SIGTERM.
#include <err.h>
#include <microhttpd.h>
#include <signal.h>
#include <string.h>

#include "test/bench/harness.h"
#include "test/bench/loopback.h"

enum { MAX_CONNECTIONS = 200000 };

static enum MHD_Result answer(void *unused, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *data, size_t *size,
                              void **seen) {
    (void)unused, (void)url, (void)method, (void)version, (void)data, (void)size;
    if (!*seen) { // answering the first call would end keep-alive
        *seen = connection;
        return MHD_YES;
    }
    static char body[] = "Hello, world\n";
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_PERSISTENT);
    enum MHD_Result result = MHD_queue_response(connection, MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

int main(int argc, char **argv) {
    bool threads = argc == 3 && strcmp(argv[2], "threads") == 0;
    if (!threads && (argc != 3 || strcmp(argv[2], "epoll") != 0))
        errx(EXIT_USAGE, "usage: microhttpd PORT threads|epoll");
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    unsigned mode = threads ? MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD
                            : MHD_USE_EPOLL_INTERNAL_THREAD;
    struct MHD_Daemon *server = MHD_start_daemon(
        mode, 0, NULL, NULL, answer, NULL, MHD_OPTION_LISTEN_SOCKET, loopback_listen(parse_port(argv[1])),
        MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_END);
    require(server, "MHD_start_daemon");
    sigwait(&stop, &(int){0});
    MHD_stop_daemon(server);
    return 0;
}
