// Work that user-level threads cannot speed up and must not slow down. It all runs on created threads.
#include <fcntl.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/bench/loopback.h"
#include "test/bench/programs/workloads.h"

enum { PAGE = 4096, FILE_PAGES = 256, CHUNK = 65536, MESSAGE = 64, STEPS = 1000, OPENMP_ITEMS = 256 };

static volatile uint64_t sink;

// A chain of dependent steps that the compiler cannot shorten.
static uint64_t scramble(uint64_t state) {
    for (int i = 0; i < STEPS; i++)
        state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9 + 1;
    return state;
}

static void scramble_repeatedly(int member, long count) {
    uint64_t state = member;
    for (long i = 0; i < count; i++)
        state = scramble(state);
    sink = state;
}

static void compute(long count) {
    run_team(2, scramble_repeatedly, count);
}

static void openmp(long count) {
    for (long i = 0; i < count; i++) {
        uint64_t sum = 0;
#pragma omp parallel for reduction(+ : sum)
        for (int item = 0; item < OPENMP_ITEMS; item++)
            sum += scramble(item);
        sink = sum;
    }
}

static void lock_alone(int member, long count) {
    (void)member;
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    for (long i = 0; i < count; i++) {
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
    }
}

static void uncontended(long count) {
    run_team(1, lock_alone, count);
}

// In the working directory, because /tmp may be in memory.
static int scratch_file(void) {
    int fd = open(".", O_TMPFILE | O_RDWR, 0600);
    require(fd >= 0, "a scratch file in the working directory");
    return fd;
}

static void read_pages(int member, long count) {
    (void)member;
    char page[PAGE] = {1};
    int fd = scratch_file();
    for (int i = 0; i < FILE_PAGES; i++)
        require(write(fd, page, PAGE) == PAGE, "write");
    for (long i = 0; i < count; i++) {
        if (i % FILE_PAGES == 0)
            lseek(fd, 0, SEEK_SET);
        require(read(fd, page, PAGE) == PAGE, "read");
    }
    close(fd);
}

static void file_read(long count) {
    run_team(1, read_pages, count);
}

static void sync_pages(int member, long count) {
    (void)member;
    char page[PAGE] = {1};
    int fd = scratch_file();
    for (long i = 0; i < count; i++)
        require(pwrite(fd, page, PAGE, 0) == PAGE && fsync(fd) == 0, "fsync");
    close(fd);
}

static void file_sync(long count) {
    run_team(1, sync_pages, count);
}

static int connection;
static char buffer[CHUNK];

static int listener;
static void (*near_end)(long);
static double ns_each;

static void time_near_end(int member, long count) {
    (void)member;
    connection = accept(listener, NULL, NULL);
    require(connection >= 0, "accept");
    near_end(count); // the socket's buffers grow to their working size
    double cpu = cpu_ns(), start = wall_ns();
    near_end(count);
    ns_each = (wall_ns() - start) / (double)count;
    report_figure("cpu", (cpu_ns() - cpu) / (double)count);
}

// The far end is forked before the first thread starts, so it is native whatever runs the near end.
static double converse(void (*near)(long), void (*far)(long), long count) {
    listener = loopback_listen(0);
    pid_t child = fork();
    require(child >= 0, "fork");
    if (child == 0) {
        connection = loopback_connect(loopback_port(listener));
        far(2 * count);
        _exit(0);
    }
    near_end = near;
    run_team(1, time_near_end, count);
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "the far end");
    return ns_each;
}

static void ask(long count) {
    for (long i = 0; i < count; i++)
        require(write(connection, buffer, MESSAGE) == MESSAGE && read(connection, buffer, CHUNK) == MESSAGE,
                "request");
}

static void answer(long count) {
    for (long i = 0; i < count; i++)
        require(read(connection, buffer, CHUNK) == MESSAGE && write(connection, buffer, MESSAGE) == MESSAGE,
                "reply");
}

static double round_trip(long count) {
    return converse(answer, ask, count);
}

static void pour(long count) {
    for (long i = 0; i < count; i++)
        require(write(connection, buffer, CHUNK) == CHUNK, "write");
}

static void drain(long count) {
    for (long left = count * CHUNK; left > 0;) {
        ssize_t got = read(connection, buffer, left < CHUNK ? left : CHUNK);
        require(got > 0, "read");
        left -= got;
    }
}

static double bulk_send(long count) {
    return converse(pour, drain, count);
}

static double bulk_receive(long count) {
    return converse(drain, pour, count);
}

const struct workload parity_workloads[] = {
    {"compute", "ns per 1,000 arithmetic steps on each of two threads", .repeat = compute},
    {"openmp", "ns per parallel loop", .repeat = openmp},
    {"uncontended", "ns per lock and unlock of a private mutex", .repeat = uncontended},
    {"file-read", "ns per read of 4 KiB from the page cache", .repeat = file_read},
    {"fsync", "ns per write and fsync of 4 KiB in the working directory", .repeat = file_sync},
    {"round-trip", "ns per request on one TCP connection from another process", .measure = round_trip,
     .default_size = 4000},
    {"bulk-send", "ns per 64 KiB sent to another process over TCP", .measure = bulk_send,
     .default_size = 10000},
    {"bulk-receive", "ns per 64 KiB received from another process over TCP", .measure = bulk_receive,
     .default_size = 10000},
    {0},
};
