// The soak's server: a plain thread-per-connection echo server that knows nothing of Weft. It prints its
// port, and on SIGTERM, once every connection has ended, what it counted.
//
// A connection's first byte chooses how it is served. SIGUSR1 interrupts whichever thread takes it. Each
// SIGRTMIN is counted, and passed on to one connection's thread as a SIGUSR1.
#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BUFFER = 2048, SEND_BUFFER = 65536, IDLE_TIMEOUT_S = 20 };
enum style { BY_READ = 'r', BY_TIMED_READ = 't', BY_POLL = 'p', BY_STDIO = 's', BY_CHILD = 'f' };

struct connection {
    int fd;
    pthread_t thread;
    TAILQ_ENTRY(connection) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t all_closed = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, connection) connections = TAILQ_HEAD_INITIALIZER(connections); // under `lock`
static long forks;                                                                 // under `lock`

static atomic_long interruptions;
static __thread int own_fd;

static void require(bool condition, const char *what) {
    if (!condition)
        err(1, "%s", what);
}

static void count_interruption(int signal) {
    (void)signal;
    interruptions++;
}

// A client may reset its connection at any moment. No other error is expected.
static bool peer_has_gone(const char *call) {
    require(errno == ECONNRESET || errno == EPIPE, call);
    return false;
}

static bool send_all(const char *bytes, size_t size) {
    while (size > 0) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(own_fd, bytes, size, MSG_NOSIGNAL));
        if (sent < 0)
            return peer_has_gone("send");
        bytes += sent;
        size -= sent;
    }
    return true;
}

// Returns whether the connection is still open.
static bool echo_once(int fd, bool timed) {
    char buffer[BUFFER];
    ssize_t size = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof buffer));
    require(own_fd == fd, "thread-local storage changed");
    if (size < 0)
        return (timed && errno == EAGAIN) || peer_has_gone("read");
    return size > 0 && send_all(buffer, size);
}

static void echo_by_read(int fd, bool timed) {
    struct timeval timeout = {.tv_sec = timed ? IDLE_TIMEOUT_S : 0};
    require(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0, "SO_RCVTIMEO");
    while (echo_once(fd, timed))
        continue;
}

static void echo_by_poll(int fd) {
    struct pollfd entry = {.fd = fd, .events = POLLIN};
    int ready;
    do {
        ready = TEMP_FAILURE_RETRY(poll(&entry, 1, IDLE_TIMEOUT_S * 1000));
        require(ready >= 0, "poll");
    } while (ready == 0 || echo_once(fd, false));
}

// The client's messages end with a newline and hold no NUL. fgets drops a partial line on EINTR, so these
// threads block the signal. Closes the descriptor.
static void echo_by_stdio(int fd) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    FILE *lines = fdopen(fd, "r");
    require(lines, "fdopen");
    char line[BUFFER];
    while (fgets(line, sizeof line, lines) && send_all(line, strlen(line)))
        continue;
    if (ferror(lines))
        peer_has_gone("fgets");
    fclose(lines);
}

// The child has a copy of every connection, so it answers one read and ends.
static void echo_once_in_child(int fd) {
    pid_t child = fork();
    require(child >= 0, "fork");
    if (child == 0)
        _exit(!echo_once(fd, false));
    int status;
    require(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child, "waitpid");
    if (status != 0)
        errx(1, "a child ended with wait status %#x", status);
    pthread_mutex_lock(&lock);
    forks++;
    pthread_mutex_unlock(&lock);
}

static void echo(int fd) {
    char style = 0;
    if (TEMP_FAILURE_RETRY(read(fd, &style, 1)) < 0)
        peer_has_gone("read");
    if (style == BY_STDIO) {
        echo_by_stdio(fd);
        return;
    }
    if (style == BY_CHILD)
        echo_once_in_child(fd);
    if (style == BY_POLL)
        echo_by_poll(fd);
    else
        echo_by_read(fd, style == BY_TIMED_READ);
    require(close(fd) == 0, "close");
}

static void *serve(void *argument) {
    struct connection *connection = argument;
    own_fd = connection->fd;
    echo(connection->fd);
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&connections, connection, link);
    if (TAILQ_EMPTY(&connections))
        pthread_cond_signal(&all_closed);
    pthread_mutex_unlock(&lock);
    free(connection);
    return NULL;
}

static void start(pthread_t *thread, void *(*body)(void *), void *argument) {
    errno = pthread_create(thread, NULL, body, argument);
    require(errno == 0, "pthread_create");
    pthread_detach(*thread);
}

static void *accept_connections(void *listener) {
    for (;;) {
        struct connection *connection = malloc(sizeof *connection);
        require(connection, "malloc");
        connection->fd = TEMP_FAILURE_RETRY(accept(*(int *)listener, NULL, NULL));
        require(connection->fd >= 0, "accept");
        pthread_mutex_lock(&lock);
        TAILQ_INSERT_TAIL(&connections, connection, link);
        start(&connection->thread, serve, connection);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void interrupt_next_connection(void) {
    pthread_mutex_lock(&lock);
    struct connection *connection = TAILQ_FIRST(&connections);
    if (connection) {
        TAILQ_REMOVE(&connections, connection, link);
        TAILQ_INSERT_TAIL(&connections, connection, link);
        errno = pthread_kill(connection->thread, SIGUSR1);
        require(errno == 0, "pthread_kill");
    }
    pthread_mutex_unlock(&lock);
}

// A small send buffer lets a slow reader block its thread.
static int listen_on_loopback(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER}, sizeof(int)) == 0 &&
                setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
                bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
                getsockname(fd, (struct sockaddr *)&address, &size) == 0,
            "listen");
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return fd;
}

int main(void) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGTERM);
    sigaddset(&awaited, SIGRTMIN);
    pthread_sigmask(SIG_BLOCK, &awaited, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_interruption}, NULL);
    static int listener;
    listener = listen_on_loopback();
    start(&(pthread_t){0}, accept_connections, &listener);

    // From here on the process's SIGUSR1 has to find another thread.
    sigset_t blocked = awaited;
    sigaddset(&blocked, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    long counted = 0;
    for (int signal; sigwait(&awaited, &signal) == 0 && signal != SIGTERM; counted++)
        interrupt_next_connection();
    while (TEMP_FAILURE_RETRY(sigtimedwait(&awaited, NULL, &(struct timespec){0})) == SIGRTMIN)
        counted++; // SIGTERM overtakes them

    pthread_mutex_lock(&lock);
    while (!TAILQ_EMPTY(&connections))
        pthread_cond_wait(&all_closed, &lock);
    printf("%ld %ld %ld\n", counted, forks, (long)interruptions);
    return 0;
}
