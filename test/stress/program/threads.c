// Steps about threads themselves: what they inherit, what they keep, and how they end.
#include <fenv.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test/stress/program/program.h"

enum { MAX_CHILDREN = 3, MAX_DEPTH = 2, BLOCKS = 16 };

struct identity identity_now(void) {
    struct identity identity = {pthread_self(), gettid(), &self, 0, fegetround()};
    sigset_t mask;
    EXPECT_OK(pthread_sigmask(SIG_BLOCK, NULL, &mask));
    memcpy(&identity.mask, &mask, sizeof identity.mask);
    return identity;
}

void identity_verify(const struct identity *expected) {
    struct identity now = identity_now();
    EXPECT_EQ(now.thread, expected->thread);
    EXPECT_EQ(now.tid, expected->tid);
    EXPECT_EQ(now.self, expected->self);
    EXPECT_EQ(now.mask, expected->mask);
    EXPECT_EQ(now.rounding, expected->rounding);
}

struct relative {
    struct identity parent;
    pthread_key_t key;
    int depth, destructors_run;
};

static void destroy(void *argument) {
    dally();
    ((struct relative *)argument)->destructors_run++;
}

static void raise_children(pthread_key_t key, int depth);

static void *live(void *argument) {
    struct relative *me = argument;
    struct identity identity = identity_now();
    EXPECT(identity.tid != me->parent.tid && identity.tid != getpid());
    EXPECT_EQ(identity.mask, me->parent.mask);
    EXPECT_EQ(identity.rounding, me->parent.rounding);
    EXPECT(!pthread_getspecific(me->key));
    EXPECT_OK(pthread_setspecific(me->key, me));
    dally();
    if (me->depth < MAX_DEPTH && choose(3) == 0)
        raise_children(me->key, me->depth + 1);
    identity_verify(&identity);
    EXPECT(pthread_getspecific(me->key) == me);
    if (choose(2))
        pthread_exit(me);
    return me;
}

static void raise_children(pthread_key_t key, int depth) {
    struct relative children[MAX_CHILDREN];
    pthread_t threads[MAX_CHILDREN];
    int count = 1 + choose(MAX_CHILDREN);
    for (int i = 0; i < count; i++) {
        children[i] = (struct relative){identity_now(), key, depth, 0};
        threads[i] = spawn(live, &children[i]);
    }
    for (int i = 0; i < count; i++) {
        EXPECT(join(threads[i]) == &children[i]);
        EXPECT_EQ(children[i].destructors_run, 1);
    }
}

static void family(struct part *part) {
    (void)part;
    pthread_key_t key;
    EXPECT_OK(pthread_key_create(&key, destroy));
    raise_children(key, 1);
    EXPECT_OK(pthread_key_delete(key));
}

static void *report_and_leave(void *reported) {
    dally();
    EXPECT_OK(sem_post(reported));
    return NULL;
}

// The thread frees its own stack, perhaps while the next step is asking for one.
static void detached(struct part *part) {
    sem_t *reported = part->shared;
    EXPECT_OK(sem_init(reported, 0, 0));
    EXPECT_OK(pthread_detach(spawn(report_and_leave, reported)));
    EXPECT_OK(RETRY(RESTARTS, sem_wait(reported)));
}

struct heap {
    _Atomic(size_t *) blocks[BLOCKS];
};

// Blocks change hands, so they are freed into other threads' arenas. Each starts and ends with its length.
static void allocate(struct part *part) {
    struct heap *heap = part->shared;
    meet(part);
    for (int i = 0; i < 2 * BLOCKS; i++) {
        size_t words = (size_t)2 << choose(12), *block = malloc(words * sizeof *block);
        EXPECT(block);
        block[0] = block[words - 1] = words;
        block = atomic_exchange(&heap->blocks[choose(BLOCKS)], block);
        EXPECT(!block || block[block[0] - 1] == block[0]);
        free(block);
    }
}

const struct step_kind thread_steps[] = {
    {"family", family, 1, 1, 0, 2},
    {"detached", detached, 1, 1, sizeof(sem_t), 2},
    {"malloc", allocate, 1, 3, sizeof(struct heap), 1},
    {0},
};
