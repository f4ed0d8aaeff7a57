// The run queues lose no G, hand none out twice, and keep their order.
#include "sched/runq.h"
#include "test/unit/property.h"

#include <pthread.h>

enum { PS = 4, GS = 1024, STEPS = 20000, RACED_PUTS = 200000 };

static struct domain domain = {.pub.p_count = PS};
static struct p ps[PS];
static struct g gs[GS];

// Every ring's indexes wrap round during the test.
static void start_near_wrap(struct dice *dice) {
    for (int i = 0; i < PS; i++)
        ps[i].pub.head = ps[i].pub.tail = UINT32_MAX - (uint32_t)roll(dice, RUNQ_SIZE);
}

// ---- One thread, against arrays ----

struct line {
    struct g *gs[GS];
    int length;
};

static struct line unqueued, rings[PS], woken, preempted;

static struct g *push(struct line *line, struct g *g) {
    return line->gs[line->length++] = g;
}

static struct g *pop(struct line *line) {
    if (!line->length)
        return NULL;
    struct g *first = line->gs[0];
    memmove(line->gs, line->gs + 1, (size_t)--line->length * sizeof(struct g *));
    return first;
}

static void transfer(struct line *from, struct line *to, int length) {
    while (length-- > 0)
        push(to, pop(from));
}

static void expect_taken(struct g *got, struct line *from) {
    EXPECT(got == pop(from));
    if (got)
        push(&unqueued, got);
}

static void put_burst(int id, int length) {
    for (struct g *g; length-- > 0 && (g = pop(&unqueued));) {
        bool full = rings[id].length == RUNQ_SIZE;
        transfer(&rings[id], &woken, full ? RUNQ_SIZE / 2 : 0);
        runq_put(&domain, &ps[id], push(full ? &woken : &rings[id], g));
    }
}

static void drain(int id) {
    while (rings[id].length)
        expect_taken(runq_get(&ps[id]), &rings[id]);
}

static void steal(int thief, int victim) {
    int half = (rings[victim].length + 1) / 2;
    drain(thief);
    expect_taken(runq_steal(&ps[thief], &ps[victim]), &rings[victim]);
    transfer(&rings[victim], &rings[thief], half - 1);
}

static void get_batch(int id, struct g_queue *queue, struct line *line) {
    drain(id);
    expect_taken(global_get(&domain, queue, &ps[id]), line);
    int share = line->length / PS;
    transfer(line, &rings[id], share < RUNQ_SIZE / 2 ? share : RUNQ_SIZE / 2);
}

enum step { PUT_BURST, GET, STEAL, PUT_GLOBAL, GET_GLOBAL, GET_BATCH };
enum { STEP_KINDS = GET_BATCH + 1 };

static void take_step(struct dice *dice) {
    int id = roll(dice, PS);
    struct line *line = roll(dice, 2) ? &woken : &preempted;
    struct g_queue *queue = line == &woken ? &domain.woken : &domain.preempted;
    switch ((enum step)roll(dice, STEP_KINDS)) {
    case PUT_BURST:
        put_burst(id, 1 << roll(dice, 11));
        break;
    case GET:
        expect_taken(runq_get(&ps[id]), &rings[id]);
        break;
    case STEAL:
        steal(id, (id + 1 + roll(dice, PS - 1)) % PS);
        break;
    case PUT_GLOBAL:
        if (unqueued.length)
            global_put(&domain, queue, push(line, pop(&unqueued)));
        break;
    case GET_GLOBAL:
        expect_taken(global_get(&domain, queue, NULL), line);
        break;
    case GET_BATCH:
        get_batch(id, queue, line);
    }
}

PROPERTY(queues_are_first_in_first_out, 10) {
    start_near_wrap(dice);
    for (int i = 0; i < GS; i++)
        push(&unqueued, &gs[i]);
    for (int step = 0; step < STEPS; step++) {
        take_step(dice);
        for (int id = 0; id < PS; id++)
            EXPECT_EQ(runq_length(&ps[id]), rings[id].length);
        EXPECT_EQ(domain.woken.length, woken.length);
        EXPECT_EQ(domain.pub.queued, woken.length + preempted.length);
    }
}

TEST(runnext_can_be_stolen_only_once_offered) {
    struct p *p = &ps[0];
    runq_offer_next(p);
    EXPECT(!runq_has_work(p) && !runq_take_next(p) && !runq_steal_next(p));
    for (int offers = 0; offers < 3; offers++) {
        for (int thief_first = 0; thief_first < 2; thief_first++) {
            p->pub.runnext = &gs[0];
            for (int i = 0; i < offers; i++)
                runq_offer_next(p);
            EXPECT(runq_has_work(p));
            EXPECT_EQ(runq_offers_next(p), offers > 0);
            if (thief_first)
                EXPECT(runq_steal_next(p) == (offers ? &gs[0] : NULL));
            EXPECT(runq_take_next(p) == (thief_first && offers ? NULL : &gs[0]));
            EXPECT(!runq_has_work(p));
        }
    }
}

// ---- An owner and thieves at once. The seed fixes their choices, but not their timing. ----

static _Atomic long ticket[GS]; // while the G is queued, its place in the order of puts; otherwise 0
static _Atomic long taken, stolen;
static _Atomic bool finished;

static long take(struct g *g) {
    long place = atomic_exchange(&ticket[g - gs], 0);
    EXPECT_GE(place, 1);
    taken++;
    return place;
}

// Whatever one thread gets from the owner's ring, it gets in the order of the puts.
static void take_in_order(struct g *g, long *latest) {
    long place = take(g);
    EXPECT_GE(place, *latest + 1);
    *latest = place;
}

static void *thieve(void *own) {
    for (long latest = 0; !finished;) {
        struct g *g = runq_steal(own, &ps[0]);
        if (g)
            stolen++;
        else
            sys(SYS_sched_yield);
        for (; g; g = runq_get(own))
            take_in_order(g, &latest);
        for (g = global_get(&domain, &domain.woken, own); g; g = runq_get(own))
            take(g);
    }
    return NULL;
}

PROPERTY(thieves_take_each_g_once_and_in_order, 8) {
    pthread_t thieves[PS];
    long put = 0, latest = 0;
    start_near_wrap(dice);
    for (int id = 1; id < PS; id++)
        OK(pthread_create(&thieves[id], NULL, thieve, &ps[id]));
    while (put < RACED_PUTS || !stolen) {
        for (int burst = 1 << roll(dice, 10); burst > 0; burst--) {
            int index = roll(dice, GS);
            if (ticket[index])
                continue;
            ticket[index] = ++put;
            runq_put(&domain, &ps[0], &gs[index]);
        }
        struct g *g = NULL;
        for (int burst = 1 << roll(dice, 9); burst > 0 && (g = runq_get(&ps[0])); burst--)
            take_in_order(g, &latest);
        while ((g = global_get(&domain, &domain.woken, NULL)))
            take(g);
    }
    finished = true;
    for (int id = 1; id < PS; id++)
        OK(pthread_join(thieves[id], NULL));
    for (struct g *g; (g = runq_get(&ps[0]));)
        take_in_order(g, &latest);
    EXPECT_EQ(taken, put);
    EXPECT_EQ(domain.pub.queued, 0);
}

// Only the Gs with odd indexes are ever offered.
static void *thieve_next(void *victim) {
    while (!finished) {
        struct g *g = runq_steal_next(victim);
        if (!g)
            continue;
        EXPECT((g - gs) % 2);
        take(g);
        stolen++;
    }
    return NULL;
}

PROPERTY(runnext_goes_to_the_owner_or_one_thief, 4) {
    pthread_t thieves[2];
    long put = 0;
    for (size_t i = 0; i < COUNT(thieves); i++)
        OK(pthread_create(&thieves[i], NULL, thieve_next, &ps[0]));
    while (put < RACED_PUTS || !stolen) {
        int index = roll(dice, 8); // few, so that a thief often meets the same G again
        if (ticket[index])
            continue;
        ticket[index] = ++put;
        store_release(&ps[0].pub.runnext, &gs[index]);
        for (int looks = roll(dice, 8); looks > 0 && index % 2; looks--)
            runq_offer_next(&ps[0]);
        struct g *g = runq_take_next(&ps[0]);
        if (g)
            take(g);
    }
    finished = true;
    for (size_t i = 0; i < COUNT(thieves); i++)
        OK(pthread_join(thieves[i], NULL));
    EXPECT_EQ(taken, put);
}
