// Steps that send, mask, queue and take signals. Stray ones also land in whatever step a worker is playing.
#include <fenv.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/stress/program/program.h"

enum { MAX_QUEUED = 6, ALTERNATE_STACK = 1 << 16 };

#define SIGNAL_COUNTED SIGRTMIN       // to the process; open in every thread
#define SIGNAL_ORDERED (SIGRTMIN + 1) // to one thread; blocked except while it is wanted

static atomic_int counted_sent, counted_received;
// SIGURGs sent and not yet handled. Some merge, but none comes from nowhere.
static atomic_int urgent_unclaimed;
static __thread volatile int ordered_received;
static __thread sigjmp_buf *recovery;
static __thread void *volatile fault_address, *volatile fault_frame;
static char *forbidden;

sigset_t signal_set(int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

sigset_t signals_block_all(void) {
    sigset_t all, old;
    sigfillset(&all);
    EXPECT_OK(pthread_sigmask(SIG_BLOCK, &all, &old));
    return old;
}

void signals_restore(const sigset_t *mask) {
    EXPECT_OK(pthread_sigmask(SIG_SETMASK, mask, NULL));
}

static void take_ordered(const siginfo_t *info) {
    EXPECT_EQ(info->si_code, SI_QUEUE);
    EXPECT_EQ(info->si_value.sival_int, ordered_received++);
}

static void on_signal(int signal, siginfo_t *info, void *context) {
    (void)context;
    EXPECT_EQ(info->si_signo, signal);
    EXPECT_EQ(info->si_pid, getpid());
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    EXPECT(sigismember(&mask, signal));
    self.handlers_run++; // handlers nest, so these may miss a count, but they always change
    if (signal == SIGNAL_INTERRUPTING)
        self.interruptions++;
    else if (signal == SIGURG)
        EXPECT(urgent_unclaimed-- > 0);
    else if (signal == SIGNAL_COUNTED)
        counted_received += info->si_value.sival_int;
    else if (signal == SIGNAL_ORDERED)
        take_ordered(info);
}

static void on_fault(int signal, siginfo_t *info, void *context) {
    (void)context;
    if (!recovery) { // a real crash, which happens again on return
        sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        return;
    }
    fault_address = info->si_addr;
    fault_frame = __builtin_frame_address(0);
    siglongjmp(*recovery, 1);
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    if (handler == on_fault)
        sigfillset(&action.sa_mask);
    EXPECT_OK(sigaction(signal, &action, NULL));
}

void signals_prepare(void) {
    handle(SIGNAL_INTERRUPTING, on_signal, 0);
    handle(SIGNAL_RESTARTING, on_signal, SA_RESTART);
    handle(SIGURG, on_signal, SA_RESTART);
    handle(SIGNAL_COUNTED, on_signal, SA_RESTART);
    handle(SIGNAL_ORDERED, on_signal, SA_RESTART);
    handle(SIGSEGV, on_fault, SA_ONSTACK);
    signal(SIGPIPE, SIG_IGN);
    sigset_t mask = signal_set(SIGNAL_ORDERED);
    signals_restore(&mask);
    forbidden = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(forbidden != MAP_FAILED);
}

static void stray(struct part *part) {
    static const int signals[] = {SIGNAL_INTERRUPTING, SIGNAL_RESTARTING, SIGURG};
    (void)part;
    for (int i = choose(MAX_QUEUED); i >= 0; i--) {
        int signal = signals[choose(COUNT(signals))];
        urgent_unclaimed += signal == SIGURG;
        EXPECT_OK(choose(4) ? pthread_kill(any_worker(), signal) : kill(getpid(), signal));
        dally();
    }
}

static void counted(struct part *part) {
    (void)part;
    for (int i = choose(MAX_QUEUED); i >= 0; i--) {
        int value = 1 + choose(1000);
        counted_sent += value;
        EXPECT_OK(sigqueue(getpid(), SIGNAL_COUNTED, (union sigval){.sival_int = value}));
        dally();
    }
}

// A lost signal is a hang here.
void signals_verify(void) {
    while (counted_received < counted_sent)
        nap();
    EXPECT_EQ(counted_received, counted_sent);
}

static void receive_ordered(void) {
    sigset_t wanted = signal_set(SIGNAL_ORDERED), mask;
    if (choose(2)) {
        siginfo_t info;
        EXPECT_EQ(RETRY(UNEXPLAINED, sigwaitinfo(&wanted, &info)), SIGNAL_ORDERED);
        take_ordered(&info);
        return;
    }
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    sigdelset(&mask, SIGNAL_ORDERED);
    unsigned before = self.handlers_run;
    EXPECT(sigsuspend(&mask) < 0 && errno == EINTR);
    EXPECT(self.handlers_run != before);
}

static void ordered(struct part *part) {
    int count = 1 + roll(&part->agreed, MAX_QUEUED);
    ordered_received = 0;
    meet(part);
    if (part->role == 0) {
        while (ordered_received < count)
            receive_ordered();
        EXPECT_EQ(ordered_received, count);
        return;
    }
    for (int i = 0; i < count; i++) {
        dally();
        EXPECT_OK(pthread_sigqueue(part->cast[0], SIGNAL_ORDERED, (union sigval){.sival_int = i}));
    }
}

static void masked(struct part *part) {
    (void)part;
    sigset_t mask = signals_block_all(), pending;
    struct self before = self;
    EXPECT_OK(raise(SIGNAL_INTERRUPTING));
    dally();
    EXPECT_OK(sigpending(&pending));
    EXPECT(sigismember(&pending, SIGNAL_INTERRUPTING));
    EXPECT_EQ(self.handlers_run, before.handlers_run);
    signals_restore(&mask);
    EXPECT(self.interruptions != before.interruptions);

    before = self;
    EXPECT_OK(raise(SIGNAL_INTERRUPTING));
    EXPECT(self.interruptions != before.interruptions);
}

static void touch_forbidden(void) {
    sigjmp_buf here;
    recovery = &here;
    if (!sigsetjmp(here, true)) {
        *(volatile char *)forbidden = 1;
        EXPECT(!"a write to a protected page faults");
    }
    recovery = NULL;
}

static void fault(struct part *part) {
    bool alternate = roll(&part->agreed, 2);
    char *memory = part->shared;
    stack_t stack = {.ss_sp = memory, .ss_size = ALTERNATE_STACK, .ss_flags = alternate ? 0 : SS_DISABLE};
    EXPECT_OK(sigaltstack(&stack, NULL));
    dally();
    fault_address = NULL;
    int rounding = fegetround();
    touch_forbidden();
    EXPECT_EQ(fegetround(), FE_TONEAREST); // a handler starts with fresh state, and this one never returned
    fesetround(rounding);
    EXPECT(fault_address == forbidden);
    EXPECT_EQ((uintptr_t)fault_frame - (uintptr_t)memory < ALTERNATE_STACK, alternate);
    EXPECT_OK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL));
}

const struct step_kind signal_steps[] = {
    {"stray-signals", stray, 1, 1, 0, 6},       {"counted-signals", counted, 1, 1, 0, 2},
    {"ordered-signals", ordered, 2, 2, 0, 2},   {"masked-signal", masked, 1, 1, 0, 2},
    {"fault", fault, 1, 1, ALTERNATE_STACK, 1}, {0},
};
