// A preloaded echo server holds 19,000 connections, or what the limit on open files allows.
#include "test/command/shell.h"

#include <sys/param.h>

static const char *const modes[] = {"read", "poll", "fgets"};

TEST(every_connection_has_a_thread_and_every_byte_comes_back, .rows = COUNT(modes), .seconds = 240) {
    struct rlimit files;
    OK(getrlimit(RLIMIT_NOFILE, &files));
    long connections = MIN(19000, (long)files.rlim_max - 100);
    char command[100];
    snprintf(command, sizeof command, "weft run --require --nofile %ld $ECHO $PORT %s", connections + 100,
             modes[row]);
    pid_t server = shell_serve(command);
    RUN(0, "weft load --port $PORT --connections %ld --duration 0.2 --timeout 100 --json --pid %d",
        connections, server);
    json_t *result = parse(out);
    kill(server, SIGTERM);
    EXPECT_EQ(shell_finish(server), 0);
    EXPECT_TEXT(errors, "");
    EXPECT_GE(field(out, "served,"), connections);
    EXPECT_EQ(number_at(result, "held"), connections);
    const char *procs = getenv("GOMAXPROCS");
    EXPECT_LE(number_at(result, "kernel_threads"),
              14 + (procs ? strtol(procs, NULL, 10) : sysconf(_SC_NPROCESSORS_ONLN)));
}

TEST(shutdown_ends_open_connections, .rows = COUNT(modes)) {
    char command[100];
    snprintf(command, sizeof command, "weft run --require $ECHO $PORT %s", modes[row]);
    pid_t server = shell_serve(command);
    int client = dial(shell_port_socket());
    put(client, "\n");
    EXPECT_EQ(get_byte(client), '\n');
    kill(server, SIGTERM);
    EXPECT_EQ(shell_finish(server), 0);
    EXPECT_EQ(get_byte(client), 0);
}
