// Creating threads with default attributes, and what a crowd of them costs at each stage of its life.
#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "test/bench/programs/workloads.h"

enum { BROADCASTS = 3, MAX_TIMEOUT_MS = 100, WARMED_PER_THREAD = 40000 };
static const long MOST_WARMED = 14000000000; // what a million threads take

static void *do_nothing(void *argument) {
    return argument;
}

static void create_join(long count) {
    for (long i = 0; i < count; i++)
        join_thread(start_thread(do_nothing, NULL));
}

enum order { ANSWER, TIME_OUT, LEAVE };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t order_given = PTHREAD_COND_INITIALIZER, all_waiting = PTHREAD_COND_INITIALIZER;
static pthread_t *threads;
static long crowd_size, waiting, orders_given;
static enum order order;

static enum order await_order(void) {
    pthread_mutex_lock(&lock);
    if (++waiting == crowd_size)
        pthread_cond_signal(&all_waiting);
    for (long seen = orders_given; seen == orders_given;)
        pthread_cond_wait(&order_given, &lock);
    enum order next = order;
    pthread_mutex_unlock(&lock);
    return next;
}

static void *obey(void *slot) {
    long index = (pthread_t *)slot - threads;
    for (enum order next; (next = await_order()) != LEAVE;) {
        if (next != TIME_OUT)
            continue;
        sem_t never;
        sem_init(&never, 0, 0);
        struct timespec deadline = deadline_after((1 + index % MAX_TIMEOUT_MS) * NS_PER_MS);
        require(sem_timedwait(&never, &deadline) < 0 && errno == ETIMEDOUT, "sem_timedwait");
    }
    return NULL;
}

static void await_crowd(void) {
    pthread_mutex_lock(&lock);
    while (waiting < crowd_size)
        pthread_cond_wait(&all_waiting, &lock);
    pthread_mutex_unlock(&lock);
}

static void give_order(enum order next) {
    pthread_mutex_lock(&lock);
    order = next;
    orders_given++;
    waiting = 0;
    pthread_cond_broadcast(&order_given);
    pthread_mutex_unlock(&lock);
}

// In a virtual machine, a page that has lain unused can cost ten times as much to touch. Without this, a
// large crowd would get more of those than a small one.
static void warm_free_memory(long size) {
    size_t bytes = (size_t)MIN(size * WARMED_PER_THREAD, MOST_WARMED);
    void *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    require(memory != MAP_FAILED && munmap(memory, bytes) == 0, "warming memory");
}

// Returns the time per thread until all are waiting.
static double gather(long size) {
    warm_free_memory(size);
    crowd_size = size;
    threads = calloc(size, sizeof *threads);
    require(threads, "calloc");
    double memory = memory_kb(), start = wall_ns();
    for (long i = 0; i < size; i++)
        threads[i] = start_thread(obey, &threads[i]);
    await_crowd();
    double elapsed = wall_ns() - start;
    report_figure("memory", (memory_kb() - memory) / (double)size);
    return elapsed / (double)size;
}

static double time_broadcasts(void) {
    double start = wall_ns();
    for (int i = 0; i < BROADCASTS; i++) {
        give_order(ANSWER);
        await_crowd();
    }
    return (wall_ns() - start) / (double)(BROADCASTS * crowd_size);
}

static double broadcast(long size) {
    gather(size);
    return time_broadcasts();
}

static double thread_life(long size) {
    double start_up = gather(size);
    report_figure("steady", time_broadcasts());

    double cpu = cpu_ns(); // the timeouts' own length is not a cost
    give_order(TIME_OUT);
    await_crowd();
    report_figure("timeout", (cpu_ns() - cpu) / (double)size);

    double start = wall_ns();
    give_order(LEAVE);
    for (long i = 0; i < size; i++)
        join_thread(threads[i]);
    report_figure("end", (wall_ns() - start) / (double)size);
    return start_up;
}

const struct workload crowd_workloads[] = {
    {"create-join", "ns per pthread_create and pthread_join", .repeat = create_join},
    {"cold-start", "ns per thread to start N in a new process; also KB each", .measure = gather, 30000},
    {"broadcast", "ns per thread to wake N from one condvar", .measure = broadcast, 10000},
    {"thread-life", "ns per thread to start N; also to wake, time out and end", .measure = thread_life,
     10000},
    {0},
};
