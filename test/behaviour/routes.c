// Starts a thread through each glibc function that can. All but the first do it without the public
// pthread_create.
#include "test/behaviour/routes.h"

#include "test/support/support.h"

#include <aio.h>
#include <mqueue.h>
#include <netdb.h>
#include <threads.h>

static atomic_bool has_run;

static int run(__attribute__((unused)) void *unused) {
    has_run = gettid() != getpid();
    return 0;
}

static void notify(union sigval value) {
    run(value.sival_ptr);
}

static struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notify};

static void by_pthread_create(void) {
    has_run = in_thread(identity, true);
}

static void by_thrd_create(void) {
    EXPECT_EQ(thrd_create(&(thrd_t){0}, run, NULL), thrd_success);
}

static void by_timer_create(void) {
    timer_t timer;
    OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    OK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, MS}}, NULL));
}

static void by_mq_notify(void) {
    int queue = message_queue();
    OK(mq_notify(queue, &event));
    OK(mq_send(queue, "a", 1, 0));
}

static struct aiocb *request(int fd) {
    static struct aiocb block;
    static char byte;
    block = (struct aiocb){.aio_fildes = fd,
                           .aio_lio_opcode = LIO_WRITE,
                           .aio_buf = &byte,
                           .aio_nbytes = 1,
                           .aio_sigevent = event};
    return &block;
}

static void by_aio_read(void) {
    struct pair pair = pipe_pair();
    OK(aio_read(request(pair.near)));
    put(pair.far, "a");
}

static void by_aio_write64(void) {
    OK(aio_write64((struct aiocb64 *)request(temporary_file())));
}

static void by_lio_listio(void) {
    OK(lio_listio(LIO_WAIT, (struct aiocb *[]){request(temporary_file())}, 1, NULL));
}

// A numeric host is parsed, and no name server is asked.
static void by_getaddrinfo_a(void) {
    static struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_family = AF_INET};
    static struct gaicb lookup = {.ar_name = "127.0.0.1", .ar_request = &hints};
    OK(getaddrinfo_a(GAI_NOWAIT, (struct gaicb *[]){&lookup}, 1, &event));
}

static const struct {
    const char *name;
    void (*take)(void);
} routes[ROUTES] = {
    {"pthread_create", by_pthread_create},
    {"thrd_create", by_thrd_create},
    {"timer_create", by_timer_create},
    {"mq_notify", by_mq_notify},
    {"aio_read", by_aio_read},
    {"aio_write64", by_aio_write64},
    {"lio_listio", by_lio_listio},
    {"getaddrinfo_a", by_getaddrinfo_a},
};

const char *route_name(int row) {
    return routes[row].name;
}

void take_route(int row) {
    routes[row].take();
    AWAIT(has_run);
}
