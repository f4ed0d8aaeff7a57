// Masks, pending sets, and which thread takes which signal.
#include "test/behaviour/signal_kinds.h"

static long blocks(long number) {
    return is_blocked(number);
}

static long block_in_thread(long number) {
    block(number);
    return 0;
}

static long unblock_and_wait(long number) {
    unblock(number);
    AWAIT(deliveries(number));
    return gettid();
}

TEST(a_mask_is_inherited_and_then_private, EVERY_KIND) {
    int number = numbers[row];
    OK(in_thread(block_in_thread, number));
    EXPECT(!is_blocked(number));
    EXPECT(!in_thread(blocks, number));
    block(number);
    EXPECT(in_thread(blocks, number));
}

static _Atomic unsigned long mask_at_birth;

// The thread has no descriptor of glibc's, so it makes only a raw call, and one that cannot fail.
static int note_mask(void *unused) {
    unsigned long mask = 0;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    mask_at_birth = mask;
    return 0;
}

// pthread_create has the new thread set its own mask, and so hides what the thread was born with.
TEST(a_thread_made_by_clone_is_born_with_its_creators_mask, EVERY_KIND) {
    enum { THREAD = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM };
    static char stack[16 * PAGE];
    static _Atomic pid_t running = 1;
    block(numbers[row]);
    MUST(clone(note_mask, stack + sizeof stack, THREAD | CLONE_CHILD_CLEARTID, NULL, NULL, NULL, &running));
    AWAIT(!running);
    EXPECT_EQ(mask_at_birth, 1UL << (numbers[row] - 1));
}

TEST(sigkill_and_sigstop_cannot_be_blocked_or_caught) {
    block(SIGKILL);
    block(SIGSTOP);
    EXPECT(!is_blocked(SIGKILL) && !is_blocked(SIGSTOP));
    EXPECT_ERROR(sigaction(SIGKILL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL), EINVAL);
}

TEST(bad_arguments_give_einval) {
    enum { NO_SUCH_ACTION = 99 };
    sigset_t set = only(SIGUSR1);
    EXPECT_ERROR(syscall(SYS_rt_sigprocmask, NO_SUCH_ACTION, &set, NULL, KERNEL_SIGSET_SIZE), EINVAL);
    EXPECT_ERROR(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &set, NULL, KERNEL_SIGSET_SIZE / 2), EINVAL);
    EXPECT_ERROR(syscall(SYS_rt_sigaction, NSIG, NULL, NULL, KERNEL_SIGSET_SIZE), EINVAL);
    EXPECT_ERROR(tgkill(getpid(), gettid(), NSIG), EINVAL);
    EXPECT_ERROR(sigtimedwait(&set, NULL, &(struct timespec){0, -1}), EINVAL);
}

TEST(sigaction_reports_what_the_program_set, EVERY_KIND) {
    struct sigaction old, wanted = {.sa_handler = exit, .sa_mask = only(SIGHUP), .sa_flags = SA_RESTART};
    OK(sigaction(numbers[row], &wanted, &old));
    EXPECT(old.sa_handler == SIG_DFL);
    OK(sigaction(numbers[row], NULL, &old));
    EXPECT(old.sa_handler == exit && sigismember(&old.sa_mask, SIGHUP) && !sigismember(&old.sa_mask, SIGINT));
    EXPECT_EQ(old.sa_flags & (SA_RESTART | SA_ONSTACK | SA_SIGINFO | SA_NODEFER), SA_RESTART);
}

static long raise_and_count(long number) {
    OK(raise(number));
    return deliveries(number);
}

TEST(raise_delivers_before_it_returns, EVERY_KIND) {
    record(numbers[row], 0);
    EXPECT_EQ(raise_and_count(numbers[row]), 1);
    EXPECT_EQ(in_thread(raise_and_count, numbers[row]), 2);
    EXPECT_EQ(last_info(numbers[row])->si_code, SI_TKILL);
    EXPECT_EQ(last_info(numbers[row])->si_pid, getpid());
}

static long kill_and_count(long number) {
    unblock(number);
    OK(kill(getpid(), number));
    int count = deliveries(number);
    block(number);
    return count;
}

TEST(kill_delivers_to_its_caller_before_it_returns, EVERY_KIND) {
    record(numbers[row], 0);
    EXPECT_EQ(kill_and_count(numbers[row]), 1);
    EXPECT_EQ(in_thread(kill_and_count, numbers[row]), 2);
    EXPECT_EQ(last_info(numbers[row])->si_code, SI_USER);
}

static struct pair cue;

// From glibc 2.41 the parent has every signal blocked until its fork returns.
static long signal_parent_on_cue(long number) {
    EXPECT_EQ(get_byte(cue.near), 'x');
    return signal_parent(number);
}

TEST(a_process_signal_prefers_the_main_thread, EVERY_KIND) {
    int number = numbers[row];
    record(number, SA_RESTART);
    start_sleeper();
    cue = pipe_pair();
    pid_t child = start_child(signal_parent_on_cue, number);
    put(cue.far, "x");
    AWAIT(deliveries(number));
    OK(finish_child(child));
    if (number != SIGCHLD) // the child's exit sends a second, which may find the main thread busy
        EXPECT_EQ(last_taker(number), getpid());
    EXPECT_EQ(last_info(number)->si_pid, child);
    EXPECT_EQ(last_info(number)->si_uid, getuid());
}

TEST(a_process_signal_finds_the_one_thread_that_takes_it, EVERY_KIND) {
    int number = numbers[row];
    record(number, 0);
    block(number);
    for (int i = 0; i < 3; i++)
        start(sleep_forever, 0);
    struct task *taker = start(unblock_and_wait, number);
    OK(in_child(signal_parent, number));
    long id = finish(taker);
    EXPECT_EQ(last_taker(number), id);
}

TEST(a_process_signal_waits_until_some_thread_unblocks_it, EVERY_KIND) {
    int number = numbers[row];
    record(number, 0);
    block(number);
    OK(in_child(signal_parent, number));
    settle();
    EXPECT(is_pending(number));
    EXPECT_EQ(deliveries(number), 0);
    long id = in_thread(unblock_and_wait, number);
    EXPECT_EQ(last_taker(number), id);
    EXPECT(!is_pending(number));
}

static long unblock_and_look(long number) {
    unblock(number);
    return is_pending(number) || deliveries(number);
}

TEST(a_thread_signal_waits_for_that_thread, EVERY_KIND) {
    int number = numbers[row];
    record(number, 0);
    block(number);
    OK(raise(number));
    EXPECT(!in_thread(unblock_and_look, number));
    EXPECT(is_pending(number));
    unblock(number);
    EXPECT_EQ(deliveries(number), 1);
}

TEST(a_signal_reaches_a_thread_that_never_makes_a_call, EVERY_KIND) {
    record(numbers[row], 0);
    struct task *spinner = start(spin, 0);
    OK(pthread_kill(spinner->thread, numbers[row]));
    AWAIT(deliveries(numbers[row]));
    EXPECT_EQ(last_taker(numbers[row]), spinner->id);
}

TEST(pending_standard_signals_merge) {
    record(SIGUSR1, 0);
    block(SIGUSR1);
    for (int i = 0; i < 3; i++) {
        OK(raise(SIGUSR1));
        OK(kill(getpid(), SIGUSR1));
    }
    unblock(SIGUSR1);
    EXPECT_EQ(deliveries(SIGUSR1), 2); // one for the thread and one for the process
}

TEST(ignoring_a_signal_discards_what_is_pending, EVERY_KIND) {
    block(numbers[row]);
    OK(raise(numbers[row]));
    OK(kill(getpid(), numbers[row]));
    signal(numbers[row], SIG_IGN);
    EXPECT(!is_pending(numbers[row]));
}

TEST(a_thread_takes_its_pending_signals_to_the_grave) {
    record(SIGUSR1, 0);
    block(SIGUSR1);
    OK(in_thread(raise_and_count, SIGUSR1));
    EXPECT(!in_thread(unblock_and_look, SIGUSR1));
    EXPECT(!unblock_and_look(SIGUSR1));
}

static void queue(bool to_thread, int number, int value) {
    union sigval payload = {.sival_int = value};
    OK(to_thread ? pthread_sigqueue(pthread_self(), number, payload) : sigqueue(getpid(), number, payload));
}

TEST(real_time_signals_come_lowest_first_then_in_order, .rows = 2) {
    sigset_t both = only(SIGRTMIN);
    sigaddset(&both, SIGRTMIN + 1);
    OK(pthread_sigmask(SIG_BLOCK, &both, NULL));
    for (int i = 0; i < 100; i++) {
        queue(row, SIGRTMIN + 1, 100 + i);
        queue(row, SIGRTMIN, i);
    }
    for (int i = 0; i < 200; i++) {
        siginfo_t info;
        EXPECT_EQ(sigwaitinfo(&both, &info), SIGRTMIN + i / 100);
        EXPECT_EQ(info.si_value.sival_int, i);
        EXPECT_EQ(info.si_code, SI_QUEUE);
    }
    EXPECT_ERROR(sigtimedwait(&both, NULL, &(struct timespec){0, 0}), EAGAIN);
}

static atomic_int next_value;

static void expect_next_value(int number, siginfo_t *info, void *context) {
    EXPECT_EQ(info->si_value.sival_int, next_value++);
}

TEST(a_stream_of_real_time_signals_arrives_whole_and_in_order) {
    handle(SIGRTMIN, expect_next_value, SA_RESTART);
    pid_t child = start_child(queue_to_parent, 1000);
    while (next_value < 1000) {
        block(SIGRTMIN);
        unblock(SIGRTMIN);
    }
    OK(finish_child(child));
}

TEST(a_default_action_ends_the_whole_process, .signal = SIGTERM) {
    OK(pthread_kill(start_sleeper()->thread, SIGTERM));
    sleep_forever(0);
}

TEST(a_default_action_needs_only_one_thread_to_unblock, .signal = SIGHUP) {
    start(sleep_forever, 0);
    block(SIGHUP);
    start_child(signal_parent, SIGHUP);
    sleep_forever(0);
}

TEST(the_default_action_of_sigsys_is_death, .signal = SIGSYS) {
    raise(SIGSYS);
}

TEST(a_blocked_fatal_signal_does_nothing) {
    block(SIGTERM);
    start(sleep_forever, 0);
    OK(in_child(signal_parent, SIGTERM));
    settle();
    EXPECT(is_pending(SIGTERM));
}

TEST(busy_threads_see_no_signal_that_nobody_sent) {
    record(SIGURG, 0);
    record(SIGSYS, 0);
    for (int i = 0; i < MORE_THAN_PS; i++)
        start(spin, 0);
    burn(25);
    for (int i = 0; i < 5; i++)
        OK(usleep(2000));
    EXPECT_EQ(deliveries(SIGURG) + deliveries(SIGSYS), 0);
}

TEST(urgent_data_raises_the_programs_sigurg) {
    struct pair pair = tcp_pair();
    record(SIGURG, SA_RESTART);
    OK(fcntl(pair.near, F_SETOWN, getpid()));
    EXPECT_EQ(send(pair.far, "!", 1, MSG_OOB), 1);
    AWAIT(deliveries(SIGURG));
    EXPECT_EQ(last_info(SIGURG)->si_code, SI_KERNEL);
}

TEST(sigio_goes_to_the_thread_that_owns_the_descriptor) {
    struct pair pair = pipe_pair();
    record(SIGIO, SA_RESTART);
    struct f_owner_ex owner = {F_OWNER_TID, start_sleeper()->id}, reported;
    OK(fcntl(pair.near, F_SETOWN_EX, &owner));
    OK(fcntl(pair.near, F_GETOWN_EX, &reported));
    EXPECT(reported.type == F_OWNER_TID && reported.pid == owner.pid);
    OK(fcntl(pair.near, F_SETFL, O_ASYNC));
    put(pair.far, "x");
    AWAIT(deliveries(SIGIO));
    EXPECT_EQ(last_taker(SIGIO), owner.pid);
}

static long write_past_limit(long fd) {
    rlim_t old = set_limit(RLIMIT_FSIZE, 0);
    long result = put_byte(fd);
    set_limit(RLIMIT_FSIZE, old);
    EXPECT_ERROR(result, EFBIG);
    EXPECT_EQ(last_taker(SIGXFSZ), gettid());
    return 0;
}

TEST(sigxfsz_goes_to_the_thread_that_wrote) {
    record(SIGXFSZ, 0);
    OK(in_thread(write_past_limit, temporary_file()));
}

static long signal_parent_then_write(long fd) {
    for (int round = 0; round < 200; round++) {
        OK(kill(getppid(), SIGRTMIN));
        put((int)fd, "x");
        EXPECT_EQ(get_byte(fd), 'y');
    }
    return 0;
}

static long expect_handler_before_each_byte(long fd) {
    unblock(SIGRTMIN);
    for (int round = 1; round <= 200; round++) {
        EXPECT_EQ(get_byte(fd), 'x');
        EXPECT_EQ(deliveries(SIGRTMIN), round);
        put((int)fd, "y");
    }
    return 0;
}

TEST(a_signal_is_handled_before_what_its_sender_wrote_next_is_read) {
    struct pair pair = unix_pair();
    record(SIGRTMIN, SA_RESTART);
    block(SIGRTMIN);
    pid_t child = start_child(signal_parent_then_write, pair.far);
    in_thread(expect_handler_before_each_byte, pair.near);
    OK(finish_child(child));
}

static long fork_and_pause(long gate) {
    start_child(get_byte, gate);
    return pause();
}

TEST(sigchld_prefers_the_thread_that_forked) {
    struct pair gate = pipe_pair();
    record(SIGCHLD, 0);
    struct task *task = start_blocked(fork_and_pause, gate.near);
    pid_t id = task->id;
    put(gate.far, "x");
    AWAIT(deliveries(SIGCHLD));
    EXPECT_EQ(last_taker(SIGCHLD), id);
    EXPECT_ERROR(finish(task), EINTR);
}

static void *await_signal(void *set) {
    return (void *)(long)sigwaitinfo(set, NULL);
}

// The new thread has perhaps not run yet, and its creator's mask was open when it began.
TEST(a_signal_stays_pending_for_a_thread_that_was_created_with_it_blocked, .threadless = true) {
    sigset_t set = only(SIGTERM);
    pthread_attr_t attributes;
    OK(pthread_attr_init(&attributes) || pthread_attr_setsigmask_np(&attributes, &set));
    for (int round = 0; round < 50; round++) {
        pthread_t thread;
        void *taken = NULL;
        OK(pthread_create(&thread, &attributes, await_signal, &set));
        block(SIGTERM);
        OK(kill(getpid(), SIGTERM));
        OK(pthread_join(thread, &taken));
        EXPECT_EQ(taken, SIGTERM);
        unblock(SIGTERM);
    }
}
