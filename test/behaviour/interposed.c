// A program that is linked with interposer.c, which therefore stands between Weft and glibc.
#include "test/support/support.h"

extern _Atomic int interposed_signals;

static pthread_cond_t condvar = PTHREAD_COND_INITIALIZER;

static long wait_once(long unused) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    return pthread_mutex_lock(&mutex) || pthread_cond_wait(&condvar, &mutex) || pthread_mutex_unlock(&mutex);
}

TEST(another_library_sees_each_signal) {
    struct task *waiter = start_blocked(wait_once, 0);
    int before = interposed_signals;
    OK(pthread_cond_signal(&condvar));
    EXPECT_EQ(interposed_signals, before + 1);
    OK(finish(waiter));
}
