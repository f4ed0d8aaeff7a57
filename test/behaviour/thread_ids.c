// A thread's id and name, in the calls that take or give them and in /proc.
#include "test/support/support.h"

#include <sys/prctl.h>

static long own_id(long unused) {
    return gettid();
}

TEST(main_has_the_process_id_and_others_have_their_own) {
    struct task *first = start_sleeper(), *second = start_sleeper();
    EXPECT_EQ(gettid(), getpid());
    EXPECT(first->id != second->id && first->id != getpid() && first->id > 0 && first->id < 1 << 28);
}

TEST(tgkill_and_tkill_find_a_thread_by_id) {
    record(SIGUSR1, 0);
    struct task *task = start_sleeper();
    OK(tgkill(getpid(), task->id, 0));
    OK(tgkill(getpid(), task->id, SIGUSR1));
    AWAIT(deliveries(SIGUSR1) == 1);
    OK(syscall(SYS_tkill, task->id, SIGUSR1));
    AWAIT(deliveries(SIGUSR1) == 2);
    EXPECT_EQ(last_taker(SIGUSR1), task->id);
}

TEST(an_id_means_nothing_in_another_process_or_after_the_end) {
    EXPECT_ERROR(tgkill(start_child(sleep_forever, 0), start_sleeper()->id, 0), ESRCH);
    pid_t id = (pid_t)in_thread(own_id, 0);
    AWAIT(tgkill(getpid(), id, 0) == -1);
    EXPECT_EQ(errno, ESRCH);
    EXPECT_ERROR(sched_getscheduler(id), ESRCH);
    EXPECT(!slurp("/proc/self/task/%d/stat", id));
}

static void expect_name(pthread_t thread, const char *wanted) {
    char name[16];
    OK(pthread_getname_np(thread, name, sizeof name));
    EXPECT_TEXT(name, wanted);
}

static long rename_self(long unused) {
    expect_name(pthread_self(), "parent");
    OK(prctl(PR_SET_NAME, "a name that is too long"));
    nap(1);
    expect_name(pthread_self(), "a name that is ");
    EXPECT_TEXT(slurp("/proc/thread-self/comm"), "a name that is \n");
    return 0;
}

TEST(a_name_is_inherited_and_then_private) {
    OK(pthread_setname_np(pthread_self(), "parent"));
    OK(in_thread(rename_self, 0));
    expect_name(pthread_self(), "parent");
    EXPECT_TEXT(slurp("/proc/self/comm"), "parent\n");
}

static long expect_given_name(long gate) {
    get_byte(gate);
    expect_name(pthread_self(), "worker");
    return 0;
}

TEST(one_thread_can_name_another) {
    struct pair gate = pipe_pair();
    struct task *task = start(expect_given_name, gate.near);
    OK(pthread_setname_np(task->thread, "worker"));
    expect_name(task->thread, "worker");
    EXPECT_TEXT(slurp("/proc/%d/task/%d/comm", getpid(), task->id), "worker\n");
    put(gate.far, "x");
    OK(finish(task));
}

TEST(proc_describes_a_thread_by_its_id) {
    struct task *task = start_sleeper();
    EXPECT_EQ(field(slurp("/proc/self/task/%d/stat", task->id), ""), task->id);
    EXPECT(strstr(slurp("/proc/self/task/%d/stat", task->id), ") S "));
    EXPECT_EQ(field(slurp("/proc/self/task/%d/status", task->id), "\nPid:"), task->id);
    EXPECT_EQ(field(slurp("/proc/self/task/%d/status", task->id), "Tgid:"), getpid());
    EXPECT(slurp("/proc/self/task/%d/maps", task->id));
}

static long check_thread_self(long unused) {
    char link[64] = "", wanted[64];
    snprintf(wanted, sizeof wanted, "%d/task/%d", getpid(), gettid());
    MUST(readlink("/proc/thread-self", link, sizeof link - 1));
    EXPECT_TEXT(link, wanted);
    EXPECT_EQ(field(slurp("/proc/thread-self/stat"), ""), gettid());
    snprintf(wanted, sizeof wanted, "/proc/self/task/%d", gettid());
    return access(wanted, F_OK);
}

TEST(thread_self_is_the_calling_thread) {
    OK(in_thread(check_thread_self, 0));
    OK(check_thread_self(0));
}
