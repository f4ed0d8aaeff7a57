#!/bin/bash
# GNU libmicrohttpd in thread-per-connection mode, serving files.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
need libmicrohttpd-dev gcc
choose_port
peer www
cat >server.c <<'C'
#include <arpa/inet.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static enum MHD_Result answer(void *cls, struct MHD_Connection *conn, const char *url, const char *method,
                              const char *version, const char *data, size_t *size, void **seen) {
    if (!*seen) { *seen = conn; return MHD_YES; } /* answering the first call would end keep-alive */
    char path[32];
    struct stat st;
    snprintf(path, sizeof path, "www/%d", atoi(url + 1));
    int fd = open(path, O_RDONLY);
    if (fd < 0 || fstat(fd, &st)) return MHD_NO;
    struct MHD_Response *response = MHD_create_response_from_fd(st.st_size, fd);
    enum MHD_Result result = MHD_queue_response(conn, MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

int main(int argc, char **argv) {
    struct sockaddr_in addr = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    sigset_t term;
    int sig;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    struct MHD_Daemon *daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ERROR_LOG, 0, NULL, NULL, answer,
        NULL, MHD_OPTION_SOCK_ADDR, &addr, MHD_OPTION_CONNECTION_LIMIT, 200000u, MHD_OPTION_END);
    if (!daemon) return 1;
    sigwait(&term, &sig);
    MHD_stop_daemon(daemon);
}
C
gcc -O1 server.c -o server -lmicrohttpd 2>gcc.log || fail "cannot build the driver"

serve ./server "$PORT"
client <<<'import peer; peer.exercise_http()'
idle_connection
stop 0
pass
