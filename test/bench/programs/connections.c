// A thread-per-connection server's CPU time per connection at each stage: start-up, steady state, timeouts
// and mass disconnect. The client is a child process, which does one stage for each order on a socket pair.
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/bench/loopback.h"
#include "test/bench/programs/workloads.h"

// A small backlog of connections keeps the listener's queue from overflowing into SYN retries.
enum { SWEEPS = 5, BATCH = 100, TIMEOUT_US = 50000 };
enum stage { CONNECT = 'c', ECHO = 'e', TIME_OUT = 't', DISCONNECT = 'd' };

static int listener;

static void put(int fd, char byte) {
    require(write(fd, &byte, 1) == 1, "write");
}

static char get(int fd) {
    char byte = 0;
    require(read(fd, &byte, 1) == 1, "read");
    return byte;
}

static void sweep(const int *fds, long count, char request) {
    for (long i = 0; i < count; i++)
        put(fds[i], request);
    for (long i = 0; i < count; i++)
        require(get(fds[i]) == request, "the reply");
}

static void run_client(int control, long size) {
    int *fds = calloc(size, sizeof *fds), port = loopback_port(listener);
    require(fds, "calloc");
    get(control);
    for (long first = 0; first < size; first += BATCH) {
        long count = size - first < BATCH ? size - first : BATCH;
        for (long i = first; i < first + count; i++)
            fds[i] = loopback_connect(port);
        sweep(fds + first, count, ECHO);
    }
    put(control, CONNECT);
    for (char stage; (stage = get(control)) != DISCONNECT; put(control, stage))
        sweep(fds, size, stage);
    // A reset leaves no TIME_WAIT sockets to slow the next run.
    for (long i = 0; i < size; i++) {
        setsockopt(fds[i], SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
        close(fds[i]);
    }
    _exit(0);
}

static void set_timeout(int fd, long microseconds) {
    struct timeval timeout = {.tv_usec = microseconds};
    require(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0, "SO_RCVTIMEO");
}

struct session {
    pthread_t thread;
    int fd;
};

static void *serve(void *argument) {
    int fd = ((struct session *)argument)->fd;
    for (char request; read(fd, &request, 1) == 1; put(fd, request)) {
        if (request != TIME_OUT)
            continue;
        char unsent;
        set_timeout(fd, TIMEOUT_US);
        require(read(fd, &unsent, 1) < 0 && errno == EAGAIN, "the timeout");
        set_timeout(fd, 0);
    }
    close(fd);
    return NULL;
}

static double cpu_per_sweep(int control, enum stage stage, int sweeps) {
    double cpu = cpu_ns();
    for (int i = 0; i < sweeps; i++) {
        put(control, (char)stage);
        get(control);
    }
    return (cpu_ns() - cpu) / sweeps;
}

static double connection_life(long size) {
    int control[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, control) == 0, "socketpair");
    listener = loopback_listen(0);
    pid_t client = fork();
    require(client >= 0, "fork");
    close(control[client == 0 ? 0 : 1]);
    if (client == 0)
        run_client(control[1], size);

    struct session *sessions = calloc(size, sizeof *sessions);
    require(sessions, "calloc");
    double count = (double)size, memory = memory_kb(), cpu = cpu_ns();
    put(control[0], CONNECT);
    for (long i = 0; i < size; i++) {
        sessions[i].fd = accept(listener, NULL, NULL);
        require(sessions[i].fd >= 0, "accept");
        sessions[i].thread = start_thread(serve, &sessions[i]);
    }
    get(control[0]);
    double start_up = (cpu_ns() - cpu) / count;
    report_figure("memory", (memory_kb() - memory) / count);
    report_figure("steady", cpu_per_sweep(control[0], ECHO, SWEEPS) / count);
    report_figure("timeout", cpu_per_sweep(control[0], TIME_OUT, 1) / count);

    cpu = cpu_ns();
    put(control[0], DISCONNECT);
    for (long i = 0; i < size; i++)
        join_thread(sessions[i].thread);
    report_figure("end", (cpu_ns() - cpu) / count);
    free(sessions);
    waitpid(client, NULL, 0);
    return start_up;
}

const struct workload connection_workloads[] = {
    {"connection-life", "CPU ns per connection to accept N; also to serve, time out and end",
     .measure = connection_life, 1900},
    {0},
};
