// The first thread, by any route, changes nothing that the program had set up before it.
#include "test/behaviour/routes.h"
#include "test/support/support.h"

#include <poll.h>
#include <sys/prctl.h>

static void first_thread(void) {
    EXPECT_EQ(in_thread(identity, 1), 1);
}

TEST(threads_work_whichever_route_made_the_first, EVERY_ROUTE) {
    take_route(row);
    struct pair pair = tcp_pair();
    struct task *reader = start_blocked(get_byte, pair.near);
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
}

TEST(a_process_has_one_kernel_thread_until_it_asks_for_more, .threadless = true) {
    timer_t timer;
    OK(timer_create(CLOCK_MONOTONIC, NULL, &timer));
    nap(1);
    EXPECT_EQ(kernel_threads(), 1);
}

static const int numbers[] = {SIGUSR1, SIGURG, SIGSYS, SIGSEGV, SIGPIPE};

TEST(handlers_are_kept, .threadless = true, .rows = COUNT(numbers)) {
    struct sigaction before, later;
    record(numbers[row], SA_RESTART);
    OK(sigaction(numbers[row], NULL, &before));
    OK(in_thread(raise_signal, numbers[row]));
    EXPECT_EQ(deliveries(numbers[row]), 1);
    OK(sigaction(numbers[row], NULL, &later));
    EXPECT(later.sa_sigaction == before.sa_sigaction && later.sa_flags == before.sa_flags);
}

TEST(ignored_signals_stay_ignored, .threadless = true, .rows = COUNT(numbers)) {
    signal(numbers[row], SIG_IGN);
    OK(in_thread(raise_signal, numbers[row]));
    EXPECT(signal(numbers[row], SIG_DFL) == SIG_IGN);
}

TEST(pending_signals_stay_pending, .threadless = true, .rows = COUNT(numbers)) {
    record(numbers[row], 0);
    block(numbers[row]);
    OK(raise(numbers[row]));
    OK(kill(getpid(), numbers[row]));
    first_thread();
    EXPECT(is_pending(numbers[row]) && deliveries(numbers[row]) == 0);
    unblock(numbers[row]);
    EXPECT_EQ(deliveries(numbers[row]), 2);
}

TEST(a_mask_that_blocks_everything_is_kept_and_hinders_nothing, .threadless = true) {
    block_every_signal();
    struct task *spinners = start_all(MORE_THAN_PS, spin, 0);
    burn(20);
    nap(1);
    stop_spinning();
    OK(finish_all(spinners, MORE_THAN_PS));
    for (size_t i = 0; i < COUNT(numbers); i++)
        EXPECT(is_blocked(numbers[i]) && !is_pending(numbers[i]));
}

static char *alternate;
static atomic_bool ran_on_alternate;

static void note_stack(int number, siginfo_t *info, void *context) {
    char *frame = __builtin_frame_address(0);
    ran_on_alternate = frame > alternate && frame < alternate + ALTERNATE_STACK_SIZE;
}

TEST(the_alternate_stack_is_kept, .threadless = true) {
    alternate = use_alternate_stack(0);
    handle(SIGUSR1, note_stack, SA_ONSTACK);
    first_thread();
    OK(raise(SIGUSR1));
    EXPECT(ran_on_alternate);
}

static void start_thread_in_handler(int number, siginfo_t *info, void *context) {
    first_thread();
    note_stack(number, info, context);
}

TEST(the_first_thread_can_be_made_in_a_handler, .threadless = true, .rows = 2) {
    alternate = use_alternate_stack(0);
    handle(SIGUSR1, start_thread_in_handler, row ? SA_ONSTACK : 0);
    OK(raise(SIGUSR1));
    EXPECT(ran_on_alternate == row && !is_blocked(SIGUSR1));
    first_thread();
}

TEST(descriptors_keep_their_modes_and_timeouts, .threadless = true) {
    struct pair quick = pipe_pair(), timed = tcp_pair();
    set_nonblocking(quick.near, true);
    set_timeout(timed.near, SO_RCVTIMEO, 10);
    EXPECT_ERROR(in_thread(get_byte, quick.near), EAGAIN);
    EXPECT_ERROR(in_thread(get_byte, timed.near), EAGAIN);
}

TEST(a_signalfd_and_a_timer_keep_working, .threadless = true) {
    int fd = signal_descriptor(SIGALRM);
    ualarm(20000, 0);
    first_thread();
    EXPECT_EQ(await_readable(fd), POLLIN);
}

static long check_inheritance(long cpu) {
    char name[16];
    OK(prctl(PR_GET_NAME, name));
    EXPECT_TEXT(name, "early");
    EXPECT_EQ(getpriority(PRIO_PROCESS, 0), NICEST);
    EXPECT_EQ(sched_getcpu(), cpu);
    return 0;
}

TEST(name_priority_affinity_and_cpu_time_are_kept, .threadless = true) {
    int cpu = sched_getcpu();
    burn(20);
    pin_to_processor(cpu);
    OK(setpriority(PRIO_PROCESS, 0, NICEST) || prctl(PR_SET_NAME, "early"));
    OK(in_thread(check_inheritance, cpu));
    OK(check_inheritance(cpu));
    EXPECT_GE(now(CLOCK_THREAD_CPUTIME_ID), 20 * MS);
}

TEST(a_lock_held_across_the_first_thread_is_still_held, .threadless = true) {
    static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    OK(pthread_mutex_lock(&mutex));
    first_thread();
    EXPECT_EQ(pthread_mutex_lock(&mutex), EDEADLK);
    OK(pthread_mutex_unlock(&mutex));
}

TEST(the_first_thread_can_be_made_after_entering_an_empty_root, .threadless = true, .needs = is_root) {
    char path[] = P_tmpdir "/root-XXXXXX";
    EXPECT(mkdtemp(path));
    OK(chdir(path) || rmdir(path) || chroot("."));
    first_thread();
}

TEST(the_first_thread_can_be_made_after_dropping_privileges, .threadless = true, .needs = is_root) {
    OK(setuid(NOBODY));
    first_thread();
}
