// What a handler sees and may do: masks, flags, alternate stacks and contexts.
#include "test/support/support.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <semaphore.h>
#include <ucontext.h>

enum { STACK_SIZE = 64 * KIB };
#define AUTODISARM ((int)(1U << 31)) // SS_AUTODISARM, which glibc's headers lack

static atomic_int runs;

static void check_mask(int number, siginfo_t *info, void *context) {
    struct sigaction action;
    OK(sigaction(number, NULL, &action));
    EXPECT_EQ(is_blocked(number), !(action.sa_flags & SA_NODEFER));
    EXPECT(is_blocked(SIGUSR2) && is_blocked(SIGHUP));
    const sigset_t *saved = &((ucontext_t *)context)->uc_sigmask;
    EXPECT(sigismember(saved, SIGHUP) && !sigismember(saved, SIGUSR2));
    runs++;
}

TEST(a_handler_runs_under_its_own_mask, .rows = 2) {
    struct sigaction action = {.sa_sigaction = check_mask,
                               .sa_mask = only(SIGUSR2),
                               .sa_flags = SA_SIGINFO | (row ? SA_NODEFER : 0)};
    OK(sigaction(SIGUSR1, &action, NULL));
    block(SIGHUP);
    OK(raise(SIGUSR1));
    EXPECT_EQ(runs, 1);
    EXPECT(!is_blocked(SIGUSR1) && !is_blocked(SIGUSR2) && is_blocked(SIGHUP));
}

TEST(sa_resethand_restores_the_default_after_one_delivery) {
    record(SIGUSR1, SA_RESETHAND);
    OK(raise(SIGUSR1));
    EXPECT_EQ(deliveries(SIGUSR1), 1);
    EXPECT_EQ(in_child(raise_signal, SIGUSR1), -SIGUSR1);
}

static void raise_both(int number, siginfo_t *info, void *context) {
    int run = ++runs;
    if (run > 1)
        return;
    OK(raise(number));
    OK(raise(SIGUSR2));
    EXPECT(runs == 1 && deliveries(SIGUSR2) == 1);
}

TEST(other_signals_nest_while_the_same_one_waits) {
    handle(SIGUSR1, raise_both, 0);
    record(SIGUSR2, 0);
    OK(in_thread(raise_signal, SIGUSR1));
    EXPECT_EQ(runs, 2);
}

static void edit_mask(int number, siginfo_t *info, void *context) {
    sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGUSR2);
    block(SIGHUP);
}

TEST(returning_installs_the_mask_in_the_context) {
    handle(SIGUSR1, edit_mask, 0);
    OK(raise(SIGUSR1));
    EXPECT(is_blocked(SIGUSR2) && !is_blocked(SIGHUP));
}

static struct pair gate;

static void wait_at_gate(int number, siginfo_t *info, void *context) {
    runs++;
    EXPECT_EQ(get_byte(gate.near), 'g');
}

TEST(a_handler_may_block_inside_a_blocked_call) {
    struct pair pair = tcp_pair();
    gate = pipe_pair();
    handle(SIGUSR1, wait_at_gate, SA_RESTART);
    struct task *reader = start_blocked(get_byte, pair.near);
    OK(pthread_kill(reader->thread, SIGUSR1));
    AWAIT(runs);
    put(pair.far, "a");
    settle();
    EXPECT(!is_done(reader));
    put(gate.far, "g");
    EXPECT_EQ(finish(reader), 'a');
}

static _Thread_local char *frame;
static _Thread_local long flags_inside;

static void note_stack(int number, siginfo_t *info, void *context) {
    nap(1); // lets other threads use their stacks meanwhile
    frame = __builtin_frame_address(0);
    flags_inside = alternate_flags(0);
    if (flags_inside & SS_ONSTACK)
        EXPECT_ERROR(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL), EPERM);
}

static long runs_on_own_stack(long flags) {
    char *stack = use_alternate_stack(flags);
    OK(raise(SIGUSR1));
    EXPECT_EQ(alternate_flags(0), flags);
    return frame > stack && frame < stack + ALTERNATE_STACK_SIZE;
}

TEST(only_sa_onstack_handlers_use_the_alternate_stack, .rows = 2) {
    handle(SIGUSR1, note_stack, row ? SA_ONSTACK : 0);
    EXPECT_EQ(runs_on_own_stack(0), row);
    EXPECT_EQ(flags_inside, row ? SS_ONSTACK : 0);
}

TEST(each_thread_has_its_own_alternate_stack) {
    struct task *tasks[16];
    handle(SIGUSR1, note_stack, SA_ONSTACK);
    use_alternate_stack(0);
    EXPECT_EQ(in_thread(alternate_flags, 0), SS_DISABLE);
    for (size_t i = 0; i < COUNT(tasks); i++)
        tasks[i] = start(runs_on_own_stack, 0);
    for (size_t i = 0; i < COUNT(tasks); i++)
        EXPECT(finish(tasks[i]));
}

TEST(autodisarm_hides_the_stack_while_the_handler_runs) {
    handle(SIGUSR1, note_stack, SA_ONSTACK);
    EXPECT(runs_on_own_stack(AUTODISARM));
    EXPECT_EQ(flags_inside, SS_DISABLE);
}

TEST(a_bad_alternate_stack_is_refused) {
    enum { NO_SUCH_FLAG = 64 };
    static char stack[STACK_SIZE];
    EXPECT_ERROR(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = 100}, NULL), ENOMEM);
    EXPECT_ERROR(
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_flags = NO_SUCH_FLAG, .ss_size = STACK_SIZE}, NULL),
        EINVAL);
}

static void *interrupted_at, *trace[64];
static int trace_depth;

static void look_around(int number, siginfo_t *info, void *context) {
    interrupted_at = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    trace_depth = backtrace(trace, COUNT(trace));
    runs++;
}

static void *reader_caller;

static long read_and_note_caller(long fd) {
    reader_caller = __builtin_return_address(0);
    EXPECT_EQ(get_byte(fd), 'x');
    return 0;
}

static void interrupt_a_read(void) {
    backtrace(trace, 1); // loads the unwinder
    handle(SIGUSR1, look_around, SA_RESTART);
    OK(pthread_kill(start_blocked(read_and_note_caller, tcp_pair().near)->thread, SIGUSR1));
    AWAIT(runs);
}

TEST(a_call_that_will_restart_is_seen_at_its_syscall_instruction) {
    Dl_info place;
    interrupt_a_read();
    EXPECT(dladdr(interrupted_at, &place) && strstr(place.dli_fname, "libc.so"));
    OK(memcmp(interrupted_at, "\x0f\x05", 2));
}

TEST(a_handler_can_unwind_into_the_interrupted_code) {
    interrupt_a_read();
    EXPECT(memmem(trace, trace_depth * sizeof *trace, &reader_caller, sizeof reader_caller));
}

static ucontext_t inside_handler, elsewhere;

static void switch_away(int number, siginfo_t *info, void *context) {
    OK(swapcontext(&inside_handler, &elsewhere));
    runs++;
}

static void detour(void) {
    EXPECT(!is_blocked(SIGUSR1));
    nap(1);
    runs++;
}

TEST(a_handler_can_switch_context_and_come_back) {
    static char stack[STACK_SIZE];
    OK(getcontext(&elsewhere));
    elsewhere.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    elsewhere.uc_link = &inside_handler;
    makecontext(&elsewhere, detour, 0);
    handle(SIGUSR1, switch_away, 0);
    OK(in_thread(raise_signal, SIGUSR1));
    EXPECT_EQ(runs, 2);
}

// The protocol of conservative collectors: each thread acknowledges in a handler and waits there.
static sem_t acknowledged;
static atomic_bool world_stopped;
static atomic_long progress;

static void suspend(int number, siginfo_t *info, void *context) {
    int error = errno;
    sigset_t mask = only(SIGPWR);
    OK(sem_post(&acknowledged));
    while (world_stopped)
        sigsuspend(&mask);
    OK(sem_post(&acknowledged));
    errno = error;
}

enum { COMPUTES, ALLOCATES, NAPS, SLEEPS, MUTATOR_KINDS };

static long mutate(long kind) {
    for (;; progress++) {
        if (kind == ALLOCATES)
            free(strdup("garbage"));
        if (kind == NAPS)
            nap(1);
        if (kind == SLEEPS)
            sleep_forever(0);
    }
    return 0;
}

static void signal_all(struct task **tasks, size_t count, int number) {
    for (size_t i = 0; i < count; i++)
        OK(pthread_kill(tasks[i]->thread, number));
    for (size_t i = 0; i < count; i++)
        OK(sem_wait(&acknowledged));
}

TEST(a_collector_can_stop_the_world) {
    struct task *tasks[2 * MUTATOR_KINDS];
    OK(sem_init(&acknowledged, 0, 0));
    handle(SIGPWR, suspend, SA_RESTART);
    record(SIGXCPU, SA_RESTART);
    block(SIGXCPU);
    for (size_t i = 0; i < COUNT(tasks); i++)
        tasks[i] = start(mutate, i % MUTATOR_KINDS);
    for (int round = 0; round < 10; round++) {
        world_stopped = true;
        signal_all(tasks, COUNT(tasks), SIGPWR);
        long before = progress;
        nap(3);
        EXPECT_EQ(progress, before);
        world_stopped = false;
        signal_all(tasks, COUNT(tasks), SIGXCPU);
        AWAIT(progress > before);
    }
}
