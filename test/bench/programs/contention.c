// Many threads share one lock, queue, barrier, allocator or stream.
#include <stdio.h>
#include <stdlib.h>

#include "test/bench/programs/workloads.h"

enum { CROWD = 64, QUEUE_SLOTS = 16, QUEUE_PAIRS = 8, READS_PER_WRITE = 16 };
enum { LIVE_BLOCKS = 256, SMALLEST_BLOCK = 16, BLOCK_SIZES = 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long total;

static void increment(int member, long count) {
    for (long i = share_of(count, member, CROWD); i > 0; i--) {
        pthread_mutex_lock(&lock);
        total++;
        pthread_mutex_unlock(&lock);
    }
}

static void mutex(long count) {
    total = 0;
    run_team(CROWD, increment, count);
    require(total == count, "the count under the mutex");
}

static void read_mostly(int member, long count) {
    static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
    for (long i = share_of(count, member, CROWD); i > 0; i--) {
        if (i % READS_PER_WRITE == 0) {
            pthread_rwlock_wrlock(&table);
            total++;
        } else {
            pthread_rwlock_rdlock(&table);
        }
        pthread_rwlock_unlock(&table);
    }
}

static void rwlock(long count) {
    run_team(CROWD, read_mostly, count);
}

static pthread_cond_t not_full = PTHREAD_COND_INITIALIZER, not_empty = PTHREAD_COND_INITIALIZER;
static long slots[QUEUE_SLOTS];
static unsigned long head, tail;

static void produce(long item) {
    pthread_mutex_lock(&lock);
    while (tail - head == QUEUE_SLOTS)
        pthread_cond_wait(&not_full, &lock);
    slots[tail++ % QUEUE_SLOTS] = item;
    pthread_cond_signal(&not_empty);
    pthread_mutex_unlock(&lock);
}

static void consume(void) {
    pthread_mutex_lock(&lock);
    while (tail == head)
        pthread_cond_wait(&not_empty, &lock);
    total += slots[head++ % QUEUE_SLOTS];
    pthread_cond_signal(&not_full);
    pthread_mutex_unlock(&lock);
}

static void queue_member(int member, long count) {
    for (long i = share_of(count, member / 2, QUEUE_PAIRS); i > 0; i--) {
        if (member % 2)
            consume();
        else
            produce(1);
    }
}

static void queue(long count) {
    total = 0;
    run_team(2 * QUEUE_PAIRS, queue_member, count);
    require(total == count, "the sum of the queue's items");
}

static pthread_barrier_t meeting;

static void meet(int member, long count) {
    (void)member;
    for (long i = 0; i < count; i++)
        pthread_barrier_wait(&meeting);
}

static void barrier(long count) {
    pthread_barrier_init(&meeting, NULL, CROWD);
    run_team(CROWD, meet, count);
    pthread_barrier_destroy(&meeting);
}

static void allocate(int member, long count) {
    char *blocks[LIVE_BLOCKS] = {0};
    unsigned seed = member;
    for (long i = share_of(count, member, CROWD); i > 0; i--) {
        char **block = &blocks[rand_r(&seed) % LIVE_BLOCKS];
        free(*block);
        *block = malloc(SMALLEST_BLOCK << rand_r(&seed) % BLOCK_SIZES);
        require(*block, "malloc");
        **block = 1;
    }
    for (int i = 0; i < LIVE_BLOCKS; i++)
        free(blocks[i]);
}

static void allocator(long count) {
    run_team(CROWD, allocate, count);
}

static FILE *stream;

static void print_lines(int member, long count) {
    for (long i = share_of(count, member, CROWD); i > 0; i--)
        fprintf(stream, "thread %d wrote line %ld\n", member, i);
}

static void stdio(long count) {
    stream = fopen("/dev/null", "w");
    require(stream, "/dev/null");
    run_team(CROWD, print_lines, count);
    require(fclose(stream) == 0, "fclose");
}

const struct workload contention_workloads[] = {
    {"mutex", "ns per lock and unlock, 64 threads on one mutex", .repeat = mutex},
    {"rwlock", "ns per lock and unlock, 64 threads, one write in 16", .repeat = rwlock},
    {"queue", "ns per item through 16 slots, 8 producers and 8 consumers", .repeat = queue},
    {"barrier", "ns per meeting of 64 threads", .repeat = barrier},
    {"malloc", "ns per free and malloc, 64 threads", .repeat = allocator},
    {"stdio", "ns per fprintf, 64 threads on one stream", .repeat = stdio},
    {0},
};
