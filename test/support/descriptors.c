// Makes and uses descriptors of every kind that can block. Sockets reach only the test's own, over loopback.
#include "test/support/support.h"

#include <mqueue.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pty.h>
#include <sys/file.h>
#include <sys/stat.h>

struct pair pipe_pair(void) {
    int fds[2];
    OK(pipe(fds));
    return (struct pair){fds[0], fds[1]};
}

struct pair fifo_pair(void) {
    char path[64];
    snprintf(path, sizeof path, P_tmpdir "/fifo-%d-%ld", getpid(), now(CLOCK_REALTIME));
    OK(mkfifo(path, 0600));
    int near = MUST(open(path, O_RDONLY | O_NONBLOCK));
    int far = MUST(open(path, O_WRONLY));
    OK(unlink(path));
    set_nonblocking(near, false);
    return (struct pair){near, far};
}

static struct pair socket_pair(int type) {
    int fds[2];
    OK(socketpair(AF_UNIX, type, 0, fds));
    return (struct pair){fds[0], fds[1]};
}

struct pair unix_pair(void) {
    return socket_pair(SOCK_STREAM);
}

struct pair unix_datagram_pair(void) {
    return socket_pair(SOCK_DGRAM);
}

int loopback_socket(int type) {
    int fd = MUST(socket(AF_INET, type, 0));
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    OK(bind(fd, (struct sockaddr *)&address, sizeof address));
    return fd;
}

int tcp_listener(void) {
    int fd = loopback_socket(SOCK_STREAM);
    OK(listen(fd, SOMAXCONN));
    return fd;
}

int connect_to(int fd, int listener) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    OK(getsockname(listener, (struct sockaddr *)&address, &size));
    return connect(fd, (struct sockaddr *)&address, size);
}

int dial(int listener) {
    int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    OK(connect_to(fd, listener));
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return fd;
}

struct pair tcp_pair(void) {
    int listener = tcp_listener();
    int far = dial(listener);
    int near = MUST(accept(listener, NULL, NULL));
    OK(close(listener));
    return (struct pair){near, far};
}

struct pair udp_pair(void) {
    struct pair pair = {loopback_socket(SOCK_DGRAM), loopback_socket(SOCK_DGRAM)};
    OK(connect_to(pair.near, pair.far));
    OK(connect_to(pair.far, pair.near));
    return pair;
}

struct pair terminal_pair(void) {
    struct pair pair;
    struct termios mode;
    OK(openpty(&pair.far, &pair.near, NULL, NULL, NULL));
    OK(tcgetattr(pair.near, &mode));
    cfmakeraw(&mode);
    OK(tcsetattr(pair.near, TCSANOW, &mode));
    return pair;
}

int temporary_file(void) {
    char path[] = P_tmpdir "/file-XXXXXX";
    int fd = MUST(mkstemp(path));
    OK(unlink(path));
    return fd;
}

int message_queue(void) {
    char name[64];
    snprintf(name, sizeof name, "/queue-%d-%ld", getpid(), now(CLOCK_REALTIME));
    int fd = MUST(
        mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 1}));
    OK(mq_unlink(name));
    return fd;
}

const char *descriptor_path(int fd) {
    char *path = NULL;
    MUST(asprintf(&path, "/proc/self/fd/%d", fd));
    return path;
}

int reopen(int fd) {
    return MUST(open(descriptor_path(fd), O_RDWR));
}

struct pair locked_file(void) {
    int holder = temporary_file();
    OK(flock(holder, LOCK_EX));
    return (struct pair){reopen(holder), holder};
}

void add_to_epoll(int epoll, int fd, unsigned events) {
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.fd = fd}}));
}

int epoll_for(int fd, unsigned events) {
    int epoll = MUST(epoll_create1(0));
    add_to_epoll(epoll, fd, events);
    return epoll;
}

void set_linger(int fd, int seconds) {
    OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, seconds}, sizeof(struct linger)));
}

void set_option(int fd, int level, int name, int value) {
    OK(setsockopt(fd, level, name, &value, sizeof value));
}

void set_timeout(int fd, int name, long milliseconds) {
    struct timeval timeout = {milliseconds / 1000, milliseconds % 1000 * 1000};
    OK(setsockopt(fd, SOL_SOCKET, name, &timeout, sizeof timeout));
}

void set_nonblocking(int fd, bool on) {
    long flags = MUST(fcntl(fd, F_GETFL));
    OK(fcntl(fd, F_SETFL, on ? flags | O_NONBLOCK : flags & ~O_NONBLOCK));
}

bool is_nonblocking(int fd) {
    return MUST(fcntl(fd, F_GETFL)) & O_NONBLOCK;
}

long fill(int fd) {
    static const char zeros[PAGE];
    long total = 0;
    set_nonblocking(fd, true);
    for (long written; (written = write(fd, zeros, sizeof zeros)) > 0;)
        total += written;
    EXPECT_EQ(errno, EAGAIN);
    set_nonblocking(fd, false);
    return total;
}

void drain(int fd) {
    char buffer[PAGE];
    set_nonblocking(fd, true);
    while (read(fd, buffer, sizeof buffer) > 0)
        continue;
    set_nonblocking(fd, false);
}

void put(int fd, const char *text) {
    EXPECT_EQ(write(fd, text, strlen(text)), strlen(text));
}

long get_byte(long fd) {
    unsigned char byte = 0;
    long result = read((int)fd, &byte, 1);
    return result == 1 ? byte : result;
}

long put_byte(long fd) {
    return write((int)fd, "x", 1);
}

long write_mebibyte(long fd) {
    static const char bulk[MIB];
    return write(fd, bulk, sizeof bulk);
}

long read_to_end(long fd) {
    char buffer[PAGE];
    long total = 0;
    for (long size; (size = MUST(read(fd, buffer, sizeof buffer))) > 0;)
        total += size;
    return total;
}

long accept_one(long listener) {
    return accept(listener, NULL, NULL);
}

long serve_one(long listener) {
    return get_byte(MUST(accept_one(listener)));
}

long await_readable(long fd) {
    struct pollfd one = {fd, POLLIN, 0};
    EXPECT_EQ(poll(&one, 1, -1), 1);
    return one.revents;
}

long next_epoll_event(long epoll) {
    struct epoll_event event;
    EXPECT_EQ(epoll_wait(epoll, &event, 1, -1), 1);
    return event.data.fd;
}

long take_shared_lock(long fd) {
    return flock(fd, LOCK_SH);
}
