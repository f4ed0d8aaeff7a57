// The workloads on State Threads, which runs on one core. `echo PORT` serves until it is killed.
#include <st.h>

#include "test/bench/harness.h"
#include "test/bench/loopback.h"

enum { BUFFER = 512 }; // as in tools/programs/echo-server
enum { DETACHED = 0, JOINABLE = 1, DEFAULT_STACK = 0 };

static st_thread_t start(void *(*body)(void *), void *argument, int joinable) {
    st_thread_t thread = st_thread_create(body, argument, joinable, DEFAULT_STACK);
    require(thread, "st_thread_create");
    return thread;
}

static st_cond_t turn_changed;
static long turns;
static int turn;

// Threads switch only where they wait, so the library's condition variables take no mutex.
static void *player(void *argument) {
    int side = *(int *)argument;
    for (long i = 0; i < turns; i++) {
        while (turn != side)
            st_cond_wait(turn_changed);
        turn = !side;
        st_cond_signal(turn_changed);
    }
    return NULL;
}

static void condvar(long count) {
    int sides[] = {0, 1};
    turns = (count + 1) / 2;
    turn_changed = st_cond_new();
    st_thread_t first = start(player, &sides[0], JOINABLE), second = start(player, &sides[1], JOINABLE);
    st_thread_join(first, NULL);
    st_thread_join(second, NULL);
    st_cond_destroy(turn_changed);
}

static void *do_nothing(void *argument) {
    return argument;
}

static void create_join(long count) {
    for (long i = 0; i < count; i++)
        st_thread_join(start(do_nothing, NULL, JOINABLE), NULL);
}

static void *serve(void *client) {
    char buffer[BUFFER];
    for (ssize_t size; (size = st_read(client, buffer, sizeof buffer, ST_UTIME_NO_TIMEOUT)) > 0;)
        if (st_write(client, buffer, size, ST_UTIME_NO_TIMEOUT) != size)
            break;
    st_netfd_close(client);
    return NULL;
}

static double echo(long port) {
    st_netfd_t listener = st_netfd_open_socket(loopback_listen((int)port));
    require(listener, "st_netfd_open_socket");
    for (st_netfd_t client; (client = st_accept(listener, NULL, NULL, ST_UTIME_NO_TIMEOUT));)
        start(serve, client, DETACHED);
    require(false, "st_accept");
    return 0;
}

int main(int argc, char **argv) {
    static const struct workload workloads[] = {
        {"condvar", "ns per hand-over through a condition variable", .repeat = condvar},
        {"create-join", "ns per st_thread_create and st_thread_join", .repeat = create_join},
        {"echo", "an echo server on port N", .measure = echo, 7000},
        {0},
    };
    // The first choice that the library was built with stands. Debian's has no epoll, and its default,
    // select, stops at 1,024 descriptors.
    st_set_eventsys(ST_EVENTSYS_ALT);
    st_set_eventsys(ST_EVENTSYS_POLL);
    require(st_init() == 0, "st_init");
    return harness_main(argc, argv, (const struct workload *[]){workloads, NULL});
}
