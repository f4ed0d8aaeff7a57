// Loopback TCP sockets for the benchmarks' servers and clients. Failure ends the process.
#pragma once

// Port 0 takes any free one.
int loopback_listen(int port);
int loopback_port(int listener);
int loopback_connect(int port);
int parse_port(const char *text);
