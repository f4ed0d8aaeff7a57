// A library that stands in front of a condvar function, as profilers do.
#include <dlfcn.h>
#include <pthread.h>

_Atomic int interposed_signals;

int pthread_cond_signal(pthread_cond_t *condvar) {
    interposed_signals++;
    return ((int (*)(pthread_cond_t *))dlvsym(RTLD_NEXT, "pthread_cond_signal", "GLIBC_2.3.2"))(condvar);
}
