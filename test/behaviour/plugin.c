// A library that tests load late: it has a thread-local variable, a system call of its own and a call to
// glibc.
#include <pthread.h>
#include <sys/syscall.h>

long *plugin_variable(void);
long plugin_thread_id(void);
int plugin_signal(pthread_cond_t *condvar);

static _Thread_local long variable = 11;

long *plugin_variable(void) {
    return &variable;
}

long plugin_thread_id(void) {
    long result = SYS_gettid;
    __asm__ volatile("syscall" : "+a"(result) : : "rcx", "r11");
    return result;
}

int plugin_signal(pthread_cond_t *condvar) {
    return pthread_cond_signal(condvar);
}
