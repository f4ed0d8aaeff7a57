// A library whose constructor starts a thread.
#include <pthread.h>
#include <stdlib.h>

static void *do_nothing(void *unused) {
    return unused;
}

__attribute__((constructor)) static void start_early(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_nothing, NULL) != 0 || pthread_join(thread, NULL) != 0)
        abort();
}
