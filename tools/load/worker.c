// The event loop. A slot stands for one connection, and is in one of two queues: `resting`, from whose head
// requests start, or `waiting`, which is in order of sending and so of deadline. Every mode is a rule for
// when the next request may start. A slot that fails in the connect phase leaves both queues for good.
#include "tools/load/worker.h"

#include "tools/cli.h"
#include "tools/load/exchange.h"
#include "tools/measure/watch.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

enum {
    BATCH = 256,
    BUFFER_SIZE = 65536,
    MIN_WINDOW = 4, // connections being opened at once: fits even a backlog of 5
    MAX_WINDOW = 256,
    MAX_FAILURES_IN_A_ROW = 256,
    IDLE_RATIO = 100,               // connections for each request in flight
    CONNECTIONS_PER_SOURCE = 10000, // connect slows down once half of the ephemeral ports are taken
    CHURN_SOURCES = 64,             // closed connections keep their ports for a while
};

struct slot {
    TAILQ_ENTRY(slot) link;
    int fd; // or -1
    bool in_flight;
    bool original; // still the socket that the connect phase opened
    double due, deadline;
    struct exchange exchange;
};

TAILQ_HEAD(queue, slot);

struct worker {
    const struct load_plan *plan;
    struct worker_tally *tally;
    long index, workers;
    int epoll;
    struct queue resting, waiting;
    long slots, in_flight, sources;
    uint64_t serial;

    enum phase phase;
    long window, max_window; // how many requests may be in flight
    long started, quota;
    double begin, end, interval; // interval is 0 unless requests follow a timetable
    double last_answer;
    long failures_in_a_row;
    bool gave_up;
};

static char buffer[BUFFER_SIZE];

static long share(const struct worker *worker, long total) {
    return total / worker->workers + (worker->index < total % worker->workers);
}

static void hang_up(struct slot *slot) {
    if (slot->fd >= 0)
        close(slot->fd);
    slot->fd = -1;
    slot->original = false;
}

static void land(struct worker *worker, struct slot *slot) {
    TAILQ_REMOVE(&worker->waiting, slot, link);
    slot->in_flight = false;
    worker->in_flight--;
}

static void fail(struct worker *worker, struct slot *slot, enum load_error error) {
    worker->tally->errors[error]++;
    land(worker, slot);
    hang_up(slot);
    if (worker->phase == PHASE_CONNECT)
        worker->slots--;
    else
        TAILQ_INSERT_TAIL(&worker->resting, slot, link);
    if (++worker->failures_in_a_row >= MAX_FAILURES_IN_A_ROW ||
        watch_now() - worker->last_answer >= worker->plan->timeout)
        worker->gave_up = true;
}

static void succeed(struct worker *worker, struct slot *slot) {
    worker->last_answer = watch_now();
    worker->failures_in_a_row = 0;
    atomic_fetch_add_explicit(&worker->tally->answers[worker->phase], 1, memory_order_relaxed);
    if (worker->phase == PHASE_MEASURE)
        histogram_add(&worker->tally->latency, worker->last_answer - slot->due);
    if (worker->phase == PHASE_RECHECK)
        worker->tally->held += slot->original;
    if (worker->window < worker->max_window)
        worker->window++;
    land(worker, slot);
    if (!slot->exchange.reusable || worker->plan->mode == LOAD_CHURN)
        hang_up(slot);
    TAILQ_INSERT_TAIL(&worker->resting, slot, link);
}

static enum load_error classify(int error) {
    if (error == ECONNREFUSED)
        return LOAD_REFUSED;
    if (error == ETIMEDOUT)
        return LOAD_TIMED_OUT;
    return error == ECONNRESET || error == EPIPE ? LOAD_DROPPED : LOAD_LOCAL;
}

static bool dial(struct worker *worker, struct slot *slot) {
    uint32_t source =
        INADDR_LOOPBACK + (uint32_t)(worker->serial / (uint64_t)worker->workers % (uint64_t)worker->sources);
    struct sockaddr_in from = {.sin_family = AF_INET, .sin_addr = {htonl(source)}};
    struct sockaddr_in to = {.sin_family = AF_INET,
                             .sin_port = htons((uint16_t)worker->plan->port),
                             .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data.ptr = slot};
    int on = 1;
    slot->original = worker->phase == PHASE_CONNECT;
    worker->tally->reopened += !slot->original && worker->plan->mode != LOAD_CHURN;
    slot->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    return slot->fd >= 0 && setsockopt(slot->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
           setsockopt(slot->fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on) == 0 &&
           bind(slot->fd, (struct sockaddr *)&from, sizeof from) == 0 &&
           (connect(slot->fd, (struct sockaddr *)&to, sizeof to) == 0 || errno == EINPROGRESS) &&
           epoll_ctl(worker->epoll, EPOLL_CTL_ADD, slot->fd, &event) == 0;
}

static void transmit(struct worker *worker, struct slot *slot) {
    size_t size = 0;
    while ((size = exchange_produce(&slot->exchange, buffer, sizeof buffer)) > 0) {
        ssize_t sent = send(slot->fd, buffer, size, MSG_NOSIGNAL);
        if (sent < 0) {
            if (errno != EAGAIN)
                fail(worker, slot, classify(errno));
            return;
        }
        slot->exchange.sent += (size_t)sent;
    }
}

// Whether the phase sends exactly one request on each connection.
static bool is_sweep(enum phase phase) {
    return phase == PHASE_CONNECT || phase == PHASE_RECHECK;
}

static void start_request(struct worker *worker, double due) {
    struct slot *slot = TAILQ_FIRST(&worker->resting);
    TAILQ_REMOVE(&worker->resting, slot, link);
    TAILQ_INSERT_TAIL(&worker->waiting, slot, link);
    slot->in_flight = true;
    slot->due = due;
    slot->deadline = watch_now() + worker->plan->timeout;
    worker->in_flight++;
    worker->started++;
    worker->serial += (uint64_t)worker->workers;
    exchange_begin(&slot->exchange, worker->serial);
    if (slot->fd < 0 && !dial(worker, slot)) {
        fail(worker, slot, classify(errno));
        return;
    }
    transmit(worker, slot);
    // On loopback a handshake is over when connect returns, unless the server's backlog is full.
    if (is_sweep(worker->phase) && slot->in_flight && slot->exchange.sent == 0)
        worker->window = worker->max_window = MAX(MIN_WINDOW, worker->in_flight / 2);
}

static void take_reply(struct worker *worker, struct slot *slot, size_t size) {
    switch (exchange_consume(&slot->exchange, buffer, size)) {
    case EXCHANGE_WAITING:
        break;
    case EXCHANGE_DONE:
        succeed(worker, slot);
        break;
    case EXCHANGE_CUT_SHORT:
        fail(worker, slot, LOAD_DROPPED);
        break;
    case EXCHANGE_WRONG:
        fail(worker, slot, LOAD_WRONG);
        break;
    case EXCHANGE_BAD_STATUS:
        fail(worker, slot, LOAD_BAD_STATUS);
        break;
    }
}

// An HTTP server may close a connection between requests, with or without a last word.
static void take_unasked(struct worker *worker, struct slot *slot, ssize_t size) {
    if (worker->plan->protocol == LOAD_ECHO)
        worker->tally->errors[size > 0 ? LOAD_WRONG : LOAD_DROPPED]++;
    hang_up(slot);
}

// Events are edges. A short read has emptied the socket, but the end of the stream may still follow it.
static void receive(struct worker *worker, struct slot *slot, bool closing) {
    while (slot->fd >= 0) {
        ssize_t size = recv(slot->fd, buffer, sizeof buffer, 0);
        if (size < 0 && errno == EAGAIN)
            return;
        if (!slot->in_flight)
            take_unasked(worker, slot, size);
        else if (size < 0)
            fail(worker, slot, classify(errno));
        else
            take_reply(worker, slot, (size_t)size);
        if (size < BUFFER_SIZE && !closing)
            return;
    }
}

// When the next request should start; INFINITY if the phase has no more.
static double next_due(const struct worker *worker, double now) {
    double turn = (double)worker->started + (double)worker->index / (double)worker->workers;
    double due = worker->interval > 0 ? worker->begin + turn * worker->interval : now;
    bool over =
        worker->gave_up || worker->slots == 0 || worker->started >= worker->quota || due >= worker->end;
    return over ? INFINITY : due;
}

static bool has_room(const struct worker *worker) {
    return worker->in_flight < worker->window && !TAILQ_EMPTY(&worker->resting);
}

// Starts what is due, and returns when to come back for more.
static double start_requests(struct worker *worker) {
    for (;;) {
        double now = watch_now();
        double due = next_due(worker, now);
        if (!has_room(worker)) {
            if (now >= worker->end) // a timetable that has fallen behind ends on time too
                worker->quota = worker->started;
            return INFINITY;
        }
        if (due > now)
            return due;
        start_request(worker, due);
    }
}

static void handle_events(struct worker *worker, double until) {
    static struct epoll_event events[BATCH];
    double wait = fmax(until - watch_now(), 0);
    struct timespec timeout = {(time_t)wait, (long)(fmod(wait, 1) * 1e9)};
    int count = epoll_pwait2(worker->epoll, events, BATCH, &timeout, NULL);
    if (count < 0 && errno != EINTR)
        cli_fail(EXIT_FAILURE, "epoll_pwait2: %m");
    double now = watch_now();
    for (int i = 0; i < count; i++) {
        struct slot *slot = events[i].data.ptr;
        if (slot->in_flight && (events[i].events & EPOLLOUT))
            transmit(worker, slot);
        if (events[i].events & ~(uint32_t)EPOLLOUT)
            receive(worker, slot, events[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR));
    }
    // A reply that this process has not yet looked at is not late.
    bool saw_all = count >= 0 && count < BATCH;
    while (saw_all && worker->in_flight > 0 && TAILQ_FIRST(&worker->waiting)->deadline <= now)
        fail(worker, TAILQ_FIRST(&worker->waiting), LOAD_TIMED_OUT);
}

static void begin_phase(struct worker *worker, enum phase phase) {
    const struct load_plan *plan = worker->plan;
    worker->phase = phase;
    worker->begin = worker->last_answer = watch_now();
    worker->started = worker->failures_in_a_row = 0;
    worker->gave_up = false;
    worker->interval = 0;
    if (is_sweep(phase)) {
        worker->quota = worker->slots;
        worker->end = INFINITY;
        worker->window = MIN_WINDOW;
        worker->max_window = MAX_WINDOW;
        return;
    }
    long active = share(worker, plan->active ? plan->active : MAX(plan->connections / IDLE_RATIO, 1));
    worker->window = worker->max_window = plan->mode == LOAD_IDLE ? active : worker->slots;
    worker->quota = LONG_MAX;
    worker->end = worker->begin + (phase == PHASE_MEASURE ? plan->duration : fmin(plan->duration / 5, 1));
    if (plan->mode == LOAD_RATE)
        worker->interval = (double)worker->workers / (double)plan->rate;
}

// Slots that the connect phase gave up before trying are at the head of the queue.
static void drop_untried(struct worker *worker) {
    for (long i = worker->started; i < worker->quota; i++, worker->slots--) {
        struct slot *slot = TAILQ_FIRST(&worker->resting);
        TAILQ_REMOVE(&worker->resting, slot, link);
    }
}

static void record_measurement(struct worker *worker, clock_t cpu_used) {
    struct worker_tally *tally = worker->tally;
    tally->seconds = fmax(watch_now() - worker->begin, worker->plan->duration);
    tally->busy = (double)cpu_used / CLOCKS_PER_SEC / tally->seconds;
    long timetabled = share(worker, (long)(worker->plan->duration * (double)worker->plan->rate));
    tally->unsent = MAX(timetabled - worker->started, 0);
}

static void run_phase(struct worker *worker, enum phase phase) {
    clock_t cpu_before = clock();
    begin_phase(worker, phase);
    for (;;) {
        double until = start_requests(worker);
        if (worker->in_flight > 0)
            until = fmin(until, TAILQ_FIRST(&worker->waiting)->deadline);
        if (isinf(until))
            break;
        handle_events(worker, until);
    }
    if (phase == PHASE_CONNECT)
        drop_untried(worker);
    else
        worker->tally->stalled |= worker->gave_up;
    if (phase == PHASE_MEASURE)
        record_measurement(worker, clock() - cpu_before);
}

void worker_main(const struct load_plan *plan, long index, long workers, struct worker_tally *tally,
                 int channel) {
    struct worker worker = {
        .plan = plan,
        .tally = tally,
        .index = index,
        .workers = workers,
        .serial = (uint64_t)index,
        .epoll = epoll_create1(0),
        .sources = MAX(howmany(plan->connections, CONNECTIONS_PER_SOURCE),
                       plan->mode == LOAD_CHURN ? CHURN_SOURCES : 1),
    };
    if (worker.epoll < 0)
        cli_fail(EXIT_FAILURE, "epoll_create1: %m");
    prctl(PR_SET_TIMERSLACK, 1); // a late start would be charged to the server
    exchange_configure(plan);
    TAILQ_INIT(&worker.resting);
    TAILQ_INIT(&worker.waiting);
    worker.slots = share(&worker, plan->connections);
    struct slot *slots = cli_allocated(calloc((size_t)worker.slots, sizeof *slots));
    for (long i = 0; i < worker.slots; i++) {
        slots[i].fd = -1;
        TAILQ_INSERT_TAIL(&worker.resting, &slots[i], link);
    }

    char token = 0;
    for (enum phase phase = PHASE_CONNECT; read(channel, &token, 1) == 1; phase++) {
        run_phase(&worker, phase);
        send(channel, &token, 1, MSG_NOSIGNAL);
    }
    _exit(EXIT_SUCCESS);
}
