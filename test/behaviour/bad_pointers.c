// A system call with a bad pointer gives EFAULT, and the thread carries on.
#include "test/support/support.h"

#include <linux/futex.h>
#include <linux/sched.h>
#include <sys/prctl.h>

// Stand-ins for arguments that are only known as the test runs.
enum { BAD = -1000, GOOD, BAD_VECTOR, READY, WRITABLE, PIPE, UNCONNECTED, EPOLL, PID, TID };

#define CALL(call, ...)                                                                                      \
    {                                                                                                        \
        .name = #call "(" #__VA_ARGS__ ")", .number = SYS_##call, .arguments = { __VA_ARGS__ }               \
    }

static const struct {
    const char *name;
    long number, arguments[6];
} calls[] = {
    CALL(read, READY, BAD, 1),
    CALL(read, PIPE, BAD, 1),
    CALL(readv, READY, BAD, 1),
    CALL(readv, READY, BAD_VECTOR, 1),
    CALL(recvfrom, READY, BAD, 1),
    CALL(recvmsg, READY, BAD),
    CALL(recvmmsg, READY, BAD, 1),
    CALL(write, WRITABLE, BAD, 1),
    CALL(writev, WRITABLE, BAD, 1),
    CALL(writev, WRITABLE, BAD_VECTOR, 1),
    CALL(sendmsg, WRITABLE, BAD),
    CALL(sendmmsg, WRITABLE, BAD, 1),
    CALL(sendfile, WRITABLE, PIPE, BAD, 1),
    CALL(connect, UNCONNECTED, BAD, 16),
    CALL(setsockopt, READY, SOL_SOCKET, SO_RCVTIMEO, BAD, 16),
    CALL(fcntl, READY, F_SETOWN_EX, BAD),
    CALL(fcntl, READY, F_GETOWN_EX, BAD),
    CALL(poll, BAD, 1, -1),
    CALL(ppoll, 0, 0, BAD),
    CALL(ppoll, 0, 0, 0, BAD, KERNEL_SIGSET_SIZE),
    CALL(select, 1, BAD),
    CALL(select, 0, 0, 0, 0, BAD),
    CALL(pselect6, 0, 0, 0, 0, 0, BAD),
    CALL(epoll_wait, EPOLL, BAD, 1, -1),
    CALL(epoll_pwait, EPOLL, GOOD, 1, -1, BAD, KERNEL_SIGSET_SIZE),
    CALL(epoll_pwait2, EPOLL, GOOD, 1, BAD),
    CALL(nanosleep, BAD),
    CALL(clock_nanosleep, CLOCK_MONOTONIC, 0, BAD),
    CALL(clock_gettime, CLOCK_THREAD_CPUTIME_ID, BAD),
    CALL(getrusage, RUSAGE_THREAD, BAD),
    CALL(timer_create, CLOCK_MONOTONIC, BAD, GOOD),
    CALL(futex, BAD, FUTEX_WAIT_PRIVATE),
    CALL(futex, BAD, FUTEX_WAIT),
    CALL(futex, GOOD, FUTEX_WAIT_PRIVATE, 0, BAD),
    CALL(futex, BAD, FUTEX_CMP_REQUEUE_PRIVATE, 1, 1, GOOD),
    CALL(futex, GOOD, FUTEX_WAKE_OP_PRIVATE, 1, 1, BAD),
    CALL(futex, BAD, FUTEX_LOCK_PI_PRIVATE),
    CALL(futex, BAD, FUTEX_UNLOCK_PI_PRIVATE),
    CALL(get_robust_list, 0, BAD, GOOD),
    CALL(rt_sigaction, SIGUSR1, BAD, 0, KERNEL_SIGSET_SIZE),
    CALL(rt_sigaction, SIGUSR1, 0, BAD, KERNEL_SIGSET_SIZE),
    CALL(rt_sigprocmask, SIG_BLOCK, BAD, 0, KERNEL_SIGSET_SIZE),
    CALL(rt_sigprocmask, SIG_BLOCK, 0, BAD, KERNEL_SIGSET_SIZE),
    CALL(rt_sigpending, BAD, KERNEL_SIGSET_SIZE),
    CALL(rt_sigsuspend, BAD, KERNEL_SIGSET_SIZE),
    CALL(rt_sigtimedwait, BAD, 0, 0, KERNEL_SIGSET_SIZE),
    CALL(rt_sigtimedwait, GOOD, 0, BAD, KERNEL_SIGSET_SIZE),
    CALL(rt_sigqueueinfo, PID, SIGUSR1, BAD),
    CALL(rt_tgsigqueueinfo, PID, TID, SIGUSR1, BAD),
    CALL(sigaltstack, BAD),
    CALL(sigaltstack, 0, BAD),
    CALL(signalfd4, -1, BAD, KERNEL_SIGSET_SIZE),
    CALL(sched_getaffinity, TID, 1024, BAD),
    CALL(sched_setaffinity, TID, 8, BAD),
    CALL(sched_setscheduler, TID, 0, BAD),
    CALL(prctl, PR_SET_NAME, BAD),
    CALL(prctl, PR_GET_NAME, BAD),
    CALL(openat, AT_FDCWD, BAD),
    CALL(readlink, BAD, GOOD, 8),
    CALL(execve, BAD, GOOD, GOOD),
};

static const char *call_name(int row) {
    return calls[row].name;
}

static void *bad;

static int with_data(struct pair pair) {
    put(pair.far, "a");
    return pair.near;
}

static long resolve(long argument) {
    static long zeros[32];
    static struct iovec vector;
    switch (argument) {
    case BAD:
        return (long)bad;
    case GOOD:
        return (long)zeros;
    case BAD_VECTOR:
        vector = (struct iovec){bad, 1};
        return (long)&vector;
    case READY:
        return with_data(unix_pair());
    case WRITABLE:
        return unix_pair().far;
    case PIPE:
        return with_data(pipe_pair());
    case UNCONNECTED:
        return MUST(socket(AF_UNIX, SOCK_STREAM, 0));
    case EPOLL:
        return epoll_for(pipe_pair().far, EPOLLOUT);
    case PID:
        return getpid();
    case TID:
        return gettid();
    default:
        return argument;
    }
}

static long expect_efault(long row) {
    long given[6];
    for (size_t i = 0; i < COUNT(given); i++)
        given[i] = resolve(calls[row].arguments[i]);
    EXPECT_ERROR(syscall(calls[row].number, given[0], given[1], given[2], given[3], given[4], given[5]),
                 EFAULT);
    return 0;
}

TEST(a_bad_pointer_gives_efault_and_no_signal, .rows = COUNT(calls), .row_name = call_name) {
    bad = private_memory(PAGE, PROT_NONE);
    OK(in_thread(expect_efault, row));

    record(SIGBUS, 0);
    bad = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, temporary_file(), 0); // past the file's end
    OK(expect_efault(row));
    EXPECT_EQ(deliveries(SIGBUS), 0);

    block(SIGSEGV);
    bad = (void *)0x8000000000000000; // not an address at all
    OK(expect_efault(row));
}

TEST(a_result_cannot_go_to_read_only_memory) {
    void *page = private_memory(PAGE, PROT_READ);
    EXPECT_ERROR(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, page, KERNEL_SIGSET_SIZE), EFAULT);
    EXPECT_ERROR(syscall(SYS_futex, page, FUTEX_LOCK_PI_PRIVATE, 0, NULL), EFAULT);
    EXPECT_ERROR(syscall(SYS_poll, page, 1, 1), EFAULT);
}

TEST(clone3_checks_its_arguments) {
    EXPECT(syscall(SYS_clone3, private_memory(PAGE, PROT_NONE), sizeof(struct clone_args)) == -1);
    EXPECT(errno == EFAULT || errno == ENOSYS); // Docker's filter gives ENOSYS
}

static long read_into(long fd) {
    return read(fd, bad, 1);
}

TEST(a_buffer_can_go_bad_while_its_call_waits) {
    struct pair pair = tcp_pair();
    bad = private_memory(PAGE, PROT_READ | PROT_WRITE);
    struct task *reader = start_blocked(read_into, pair.near);
    OK(mprotect(bad, PAGE, PROT_NONE));
    put(pair.far, "a");
    EXPECT_ERROR(finish(reader), EFAULT);
    EXPECT_EQ(get_byte(pair.near), 'a');
}

static long end_with_bad_robust_list(long unused) {
    return syscall(SYS_set_robust_list, private_memory(PAGE, PROT_NONE), sizeof(struct robust_list_head));
}

TEST(a_thread_can_end_with_a_bad_robust_list) {
    OK(in_thread(end_with_bad_robust_list, 0));
}

TEST(a_handler_with_nowhere_to_run_is_a_crash, .signal = SIGSEGV) {
    enum { SIZE = 16 * PAGE };
    void *stack = private_memory(SIZE, PROT_NONE);
    OK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = SIZE}, NULL));
    record(SIGUSR1, SA_ONSTACK);
    raise(SIGUSR1);
}
