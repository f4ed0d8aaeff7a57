// Installs handlers, records deliveries, and reads and changes the calling thread's mask.
#include "test/support/support.h"

#include <sys/signalfd.h>
#include <sys/time.h>

static struct {
    atomic_int count; // raised last, so that whoever sees it sees the rest
    pid_t taker;
    siginfo_t info;
} records[NSIG];

void handle(int number, handler *function, int flags) {
    OK(sigaction(number, &(struct sigaction){.sa_sigaction = function, .sa_flags = flags | SA_SIGINFO},
                 NULL));
}

static void take_note(int number, siginfo_t *info, __attribute__((unused)) void *context) {
    records[number].taker = gettid();
    records[number].info = *info;
    records[number].count++;
}

void record(int number, int flags) {
    handle(number, take_note, flags);
}

int deliveries(int number) {
    return records[number].count;
}

pid_t last_taker(int number) {
    return records[number].taker;
}

const siginfo_t *last_info(int number) {
    return &records[number].info;
}

sigset_t only(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

void block(int number) {
    sigset_t set = only(number);
    OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
}

void unblock(int number) {
    sigset_t set = only(number);
    OK(pthread_sigmask(SIG_UNBLOCK, &set, NULL));
}

void block_every_signal(void) {
    sigset_t all;
    sigfillset(&all);
    OK(pthread_sigmask(SIG_SETMASK, &all, NULL));
}

bool is_blocked(int number) {
    sigset_t set;
    OK(pthread_sigmask(SIG_BLOCK, NULL, &set));
    return sigismember(&set, number);
}

bool is_pending(int number) {
    sigset_t set;
    OK(sigpending(&set));
    return sigismember(&set, number);
}

int signal_descriptor(int number) {
    sigset_t set = only(number);
    block(number);
    return MUST(signalfd(-1, &set, 0));
}

char *use_alternate_stack(int flags) {
    char *stack = malloc(ALTERNATE_STACK_SIZE);
    OK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_flags = flags, .ss_size = ALTERNATE_STACK_SIZE}, NULL));
    return stack;
}

void start_ticking(int flags) {
    static const struct timeval period = {.tv_usec = 5000};
    record(SIGALRM, flags);
    OK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
}

void interrupt(struct task *task, int number) {
    while (!is_done(task)) {
        pthread_kill(task->thread, number);
        nap(2);
    }
}

long alternate_flags(__attribute__((unused)) long unused) {
    stack_t stack;
    OK(sigaltstack(NULL, &stack));
    return stack.ss_flags;
}
