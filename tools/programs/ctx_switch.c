// Times COUNT round trips through a condition variable, and COUNT threads created and joined.
#include "tools/programs/probe.h"

#include <stdint.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_changed = PTHREAD_COND_INITIALIZER;
static intptr_t turn;
static long count;

static void *take_turns(void *player) {
    pthread_mutex_lock(&lock);
    for (long i = 0; i < count; i++) {
        while (turn != (intptr_t)player)
            pthread_cond_wait(&turn_changed, &lock);
        turn = !turn;
        pthread_cond_signal(&turn_changed);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void *do_nothing(void *unused) {
    return unused;
}

int main(int argc, char **argv) {
    count = probe_begin(argc, argv);
    pthread_t partner = probe_start(take_turns, (void *)1);
    double begin = probe_now();
    take_turns(NULL);
    pthread_join(partner, NULL);
    probe_report("condvar hand-over", "seconds", (probe_now() - begin) / 2 / (double)count);

    begin = probe_now();
    for (long i = 0; i < count; i++)
        pthread_join(probe_start(do_nothing, NULL), NULL);
    probe_report("create + join", "seconds", (probe_now() - begin) / (double)count);
    return 0;
}
