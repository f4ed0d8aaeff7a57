// An ordinary echo server: one default pthread per connection, on loopback, until SIGTERM or SIGINT.
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

enum {
    BUFFER_SIZE = 512,
    BACKLOG = 65535, // the kernel lowers it to net.core.somaxconn
    POLL_TIMEOUT_MS = 30000,
    RETRY_DELAY_US = 10000,
    OWN_THREADS = 2, // main and the acceptor
};

struct connection {
    int fd;
    FILE *lines; // owns fd when it is not NULL
    LIST_ENTRY(connection) link;
};

static void (*echo)(struct connection *);
static int listener;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // guards the rest
static pthread_cond_t all_closed = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, connection) connections;
static long open_count, served, most_at_once;

static bool send_all(int fd, const char *data, size_t size) {
    while (size > 0) {
        ssize_t sent = write(fd, data, size);
        if (sent < 0)
            return false;
        data += sent;
        size -= (size_t)sent;
    }
    return true;
}

static bool echo_once(int fd) {
    char buffer[BUFFER_SIZE];
    ssize_t size = read(fd, buffer, sizeof buffer);
    return size > 0 && send_all(fd, buffer, (size_t)size);
}

static void echo_with_read(struct connection *connection) {
    while (echo_once(connection->fd))
        continue;
}

static void echo_with_poll(struct connection *connection) {
    for (;;) {
        int ready = poll(&(struct pollfd){.fd = connection->fd, .events = POLLIN}, 1, POLL_TIMEOUT_MS);
        if (ready < 0 || (ready > 0 && !echo_once(connection->fd)))
            return;
    }
}

static void echo_with_fgets(struct connection *connection) {
    char line[BUFFER_SIZE];
    connection->lines = fdopen(connection->fd, "r");
    while (connection->lines && fgets(line, sizeof line, connection->lines) &&
           send_all(connection->fd, line, strlen(line)))
        continue;
}

static void remember(struct connection *connection) {
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&connections, connection, link);
    open_count++;
    pthread_mutex_unlock(&lock);
}

// The descriptor leaves the list before it is closed, so that shutdown never meets a reused number.
static void forget(struct connection *connection) {
    pthread_mutex_lock(&lock);
    LIST_REMOVE(connection, link);
    if (--open_count == 0)
        pthread_cond_signal(&all_closed);
    pthread_mutex_unlock(&lock);
    if (connection->lines)
        fclose(connection->lines);
    else
        close(connection->fd);
    free(connection);
}

static void *serve(void *connection) {
    pthread_detach(pthread_self());
    echo(connection);
    forget(connection);
    return NULL;
}

// At a limit every attempt fails alike, so a message is not repeated.
static void complain(const char *call, int error) {
    static int last_error;
    if (error != last_error)
        fprintf(stderr, "echo-server: %s: %s\n", call, strerror(error));
    last_error = error;
}

static void start_thread(int fd) {
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        complain("calloc", errno);
        close(fd);
        return;
    }
    connection->fd = fd;
    remember(connection);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, serve, connection);
    if (error) {
        complain("pthread_create", error);
        forget(connection);
        return;
    }
    pthread_mutex_lock(&lock);
    served++;
    if (open_count > most_at_once)
        most_at_once = open_count;
    pthread_mutex_unlock(&lock);
}

static bool is_listening(void) {
    int listening = 0;
    getsockopt(listener, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening});
    return listening;
}

static void *accept_connections(void *unused) {
    for (;;) {
        int fd = accept(listener, NULL, NULL);
        int error = errno;
        if (fd >= 0) {
            start_thread(fd);
        } else if (is_listening()) {
            complain("accept", error);
            usleep(RETRY_DELAY_US);
        } else {
            return unused;
        }
    }
}

static bool listen_on(long port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int on = 1;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    return listener >= 0 && setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
           setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
           bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, BACKLOG) == 0;
}

static void close_connections(void) {
    pthread_mutex_lock(&lock);
    for (struct connection *each = LIST_FIRST(&connections); each; each = LIST_NEXT(each, link))
        shutdown(each->fd, SHUT_RDWR);
    while (open_count > 0)
        pthread_cond_wait(&all_closed, &lock);
    pthread_mutex_unlock(&lock);
}

int main(int argc, char **argv) {
    const char *mode = argc > 2 ? argv[2] : "read";
    echo = !strcmp(mode, "read")    ? echo_with_read
           : !strcmp(mode, "poll")  ? echo_with_poll
           : !strcmp(mode, "fgets") ? echo_with_fgets
                                    : NULL;
    char *end = NULL;
    long port = argc > 1 ? strtol(argv[1], &end, 10) : 0;
    if (argc > 3 || !echo || port < 1 || port > UINT16_MAX || *end) {
        fputs("Usage: echo-server PORT [read|poll|fgets]\n", stderr);
        return 2;
    }

    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);
    if (!listen_on(port)) {
        complain("cannot listen", errno);
        return 1;
    }
    pthread_t acceptor;
    int error = pthread_create(&acceptor, NULL, accept_connections, NULL);
    if (error) {
        complain("pthread_create", error);
        return 1;
    }

    sigwait(&stop, &(int){0});
    shutdown(listener, SHUT_RDWR);
    pthread_join(acceptor, NULL);
    close_connections();
    printf("echo-server: %ld connections served, %ld threads at once\n", served, most_at_once + OWN_THREADS);
    return 0;
}
