// Starts and joins threads, each with its own dice.
#include <stdlib.h>

#include "test/stress/program/program.h"

enum { SMALL_STACK = 1 << 17 };

__thread struct self self = {.activity = "set-up"};

int choose(int options) {
    return roll(&self.dice, options);
}

struct launch {
    void *(*body)(void *);
    void *argument;
    struct dice dice;
    const char *activity;
};

static void *begin(void *argument) {
    struct launch launch = *(struct launch *)argument;
    free(argument);
    EXPECT_EQ(self.dice.state, 0); // even on a reused stack
    self.dice = launch.dice;
    self.activity = launch.activity;
    return launch.body(launch.argument);
}

pthread_t spawn(void *(*body)(void *), void *argument) {
    struct launch *launch = malloc(sizeof *launch);
    EXPECT(launch);
    *launch = (struct launch){body, argument, {dice_next(&self.dice)}, self.activity};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (choose(3) == 0)
        EXPECT_OK(pthread_attr_setstacksize(&attributes, SMALL_STACK << choose(3)));
    pthread_t thread;
    EXPECT_OK(pthread_create(&thread, &attributes, begin, launch));
    pthread_attr_destroy(&attributes);
    return thread;
}

void *join(pthread_t thread) {
    void *result;
    int error = ETIMEDOUT;
    if (choose(3) == 0) {
        struct timespec deadline = soon(CLOCK_REALTIME);
        error = pthread_timedjoin_np(thread, &result, &deadline);
    }
    EXPECT_OK(error == ETIMEDOUT ? pthread_join(thread, &result) : error);
    return result;
}
