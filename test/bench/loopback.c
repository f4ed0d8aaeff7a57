// Loopback TCP sockets, all with TCP_NODELAY: accepted ones inherit it from their listener.
#include "test/bench/loopback.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "test/bench/harness.h"

static const int ON = 1;

static struct sockaddr_in address_of(int port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static int tcp_socket(void) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(fd >= 0, "socket");
    require(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &ON, sizeof ON) == 0, "TCP_NODELAY");
    return fd;
}

int loopback_listen(int port) {
    int fd = tcp_socket();
    struct sockaddr_in address = address_of(port);
    require(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &ON, sizeof ON) == 0, "SO_REUSEADDR");
    require(bind(fd, (struct sockaddr *)&address, sizeof address) == 0, "bind");
    require(listen(fd, SOMAXCONN) == 0, "listen");
    return fd;
}

int loopback_port(int listener) {
    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;
    require(getsockname(listener, (struct sockaddr *)&address, &size) == 0, "getsockname");
    return ntohs(address.sin_port);
}

int loopback_connect(int port) {
    int fd = tcp_socket();
    struct sockaddr_in address = address_of(port);
    require(connect(fd, (struct sockaddr *)&address, sizeof address) == 0, "connect");
    return fd;
}

int parse_port(const char *text) {
    return (int)parse_number("a port", text, UINT16_MAX);
}
