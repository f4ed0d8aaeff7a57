// `weft load` against servers that behave and servers that do not.
#include "test/command/shell.h"

#define LOAD "weft load --port $PORT --duration 0.1 --json "

static json_t *load(const char *server, int status, const char *command) {
    pid_t pid = shell_serve(server);
    RUN(status, "SERVER=%d; %s", pid, command);
    json_t *result = parse(out);
    kill(pid, SIGKILL);
    shell_finish(pid);
    return result;
}

static const struct {
    const char *command;
    long held;
} shapes[] = {
    {LOAD "--connections 20 --pid $SERVER", 20},
    {LOAD "--connections 20 --pid $SERVER --mode idle --processes 3", 20},
    {LOAD "--connections 20 --pid $SERVER --rate 500", 20},
    {LOAD "--connections 20 --pid $SERVER --mode churn", 0},
    {LOAD "--connections 20 --pid $SERVER --size 300000", 20},
};

TEST(every_shape_of_load_is_answered_and_measured, .rows = COUNT(shapes)) {
    json_t *result = load("$ECHO $PORT", 0, shapes[row].command);
    EXPECT_EQ(number_at(result, "connections"), 20);
    EXPECT_EQ(number_at(result, "held"), shapes[row].held);
    EXPECT_EQ(number_at(result, "errors"), 0);
    EXPECT(number_at(result, "cpu_us_per_request") > 0);
    EXPECT(0 < number_at(result, "p50_us") && number_at(result, "p50_us") <= number_at(result, "p999_us"));
}

TEST(processes_are_added_to_pass_the_file_limit) {
    json_t *result = load("$ECHO $PORT", 0, "ulimit -n 64; " LOAD "--connections 300 --pid $SERVER");
    EXPECT_EQ(number_at(result, "held"), 300);
    EXPECT_GE(number_at(result, "kernel_threads"), 302);
}

// The second of seven requests meets a pause of five intervals, which leaves the next four late by 400, 300,
// 200 and 100 ms. Timed from when they were sent, six of the seven would look quick.
TEST(fixed_rate_latency_counts_from_the_intended_time) {
    json_t *result = load("$FAULTY $PORT pauses", 0, LOAD "--connections 1 --rate 10 --duration 0.7");
    EXPECT_EQ(number_at(result, "requests") + number_at(result, "unsent"), 7);
    EXPECT(number_at(result, "p50_us") >= 90000 || number_at(result, "unsent") > 0);
}

TEST(one_wrong_bit_is_an_error) {
    json_t *result = load("$FAULTY $PORT corrupts", 1, LOAD "--connections 10");
    EXPECT_EQ(number_at(result, "errors_by_kind.wrong_reply"), 1);
}

TEST(nobody_listening_is_an_error) {
    RUN(1, LOAD);
    EXPECT_IN(errors, "0 of 100 connections; requests failed: 100 refused");
}

static const struct {
    const char *behaviour, *reply, *error;
} replies[] = {
    {"replies", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi", NULL},
    {"replies", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", NULL},
    {"replies", "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", NULL},
    {"replies-once", "HTTP/1.0 200 OK\r\n\r\nuntil the end", NULL},
    {"replies-once", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhi", "errors_by_kind.dropped"},
    {"replies", "HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n", "errors_by_kind.bad_status"},
    {"replies", "hello\n", "errors_by_kind.wrong_reply"},
};

TEST(http_replies_are_checked, .rows = COUNT(replies)) {
    char server[200];
    snprintf(server, sizeof server, "$FAULTY $PORT %s '%s'", replies[row].behaviour, replies[row].reply);
    json_t *result = load(server, replies[row].error != NULL, LOAD "--connections 3 --protocol http");
    EXPECT_EQ(number_at(result, replies[row].error ? replies[row].error : "connections"), 3);
}
