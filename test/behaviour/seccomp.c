// A seccomp filter that is installed after the first thread still judges the program's calls.
#include "test/support/support.h"

TEST(a_late_filter_can_forbid_new_threads) {
    deny_call(SYS_clone3, ENOSYS);
    OK(in_thread(identity, 0));
    deny_call(SYS_clone, EPERM);
    EXPECT_EQ(pthread_create(&(pthread_t){0}, NULL, do_nothing, NULL), EPERM);
    EXPECT_ERROR(fork(), EPERM);
}

static long read_under_filter(long fd) {
    deny_call(SYS_recvfrom, EPERM);
    deny_call(SYS_preadv2, EPERM);
    EXPECT_ERROR(recv(fd, &(char){0}, 1, 0), EPERM);
    return get_byte(fd);
}

TEST(a_late_filter_judges_the_call_that_the_program_made) {
    struct pair pair = tcp_pair();
    struct task *reader = start_blocked(read_under_filter, pair.near);
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
}

static long make_denied_call(long number) {
    deny_call((int)number, EACCES);
    EXPECT_ERROR(syscall(number, 0, 0, 0, 0), EACCES);
    return 0;
}

TEST(a_late_filter_judges_calls_that_need_no_kernel, .rows = 3) {
    OK(in_thread(make_denied_call, (long[]){SYS_sched_yield, SYS_nanosleep, SYS_rt_sigpending}[row]));
}
