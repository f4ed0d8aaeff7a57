// State that the kernel keeps for each thread: credentials, capabilities, namespaces and filters.
#include "test/support/support.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/io_uring.h>
#include <linux/landlock.h>
#include <sys/fsuid.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/stat.h>

// One thread makes a change. It must last for that thread, pass to its new threads and children, and reach no
// other, however they all come to be scheduled.

static long (*is_changed)(long unused);

static long stays(long wanted) {
    for (int i = 0; i < 10; i++) {
        EXPECT_EQ(is_changed(0), wanted);
        i % 2 ? sched_yield() : usleep(500);
    }
    return 0;
}

static long change_and_check(long change) {
    ((void (*)(void))change)();
    struct task *bystanders = start_all(3, stays, true);
    stays(true);
    EXPECT(in_child(is_changed, 0));
    return finish_all(bystanders, 3);
}

static void expect_private_and_inherited(void (*change)(void), job *probe) {
    is_changed = probe;
    struct task *changers = start_all(2, change_and_check, (long)change);
    OK(finish_all(start_all(8, stays, false), 8));
    OK(finish_all(changers, 2));
    OK(finish_all(start_all(8, stays, false), 8));
    stays(false);
}

// PER_THREAD(name, the change, an expression that is true after it, options...)
#define PER_THREAD(name, change, changed, ...)                                                               \
    static void change_##name(void) {                                                                        \
        change;                                                                                              \
    }                                                                                                        \
    static long probe_##name(long unused) {                                                                  \
        return changed;                                                                                      \
    }                                                                                                        \
    TEST(name##_belongs_to_a_thread, __VA_ARGS__) {                                                          \
        expect_private_and_inherited(change_##name, probe_##name);                                           \
    }

static bool is_in(const char *directory) {
    char path[PAGE];
    return strcmp(getcwd(path, sizeof path), directory) == 0;
}

static void drop_capabilities(void) {
    OK(syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0},
               (struct __user_cap_data_struct[2]){{0}}));
}

static bool is_named(const char *wanted) {
    char name[256];
    OK(gethostname(name, sizeof name));
    return strcmp(name, wanted) == 0;
}

static bool may_make_namespaces(void) {
    return has_capability(CAP_SYS_ADMIN);
}

static bool has_landlock(void) {
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) > 0;
}

static void forbid_listing(void) {
    struct landlock_ruleset_attr rules = {.handled_access_fs = LANDLOCK_ACCESS_FS_READ_DIR};
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(syscall(SYS_landlock_restrict_self,
               MUST(syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0)), 0));
}

static bool lacks_no_new_privs(void) {
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0;
}

enum { PRIVATE_FD = 200, ODD_SLACK = 123456 };

PER_THREAD(a_raw_user_id, OK(syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY)), geteuid() == NOBODY,
           .needs = is_root)
PER_THREAD(a_file_system_id, setfsuid(NOBODY), setfsuid(-1) == NOBODY, .needs = is_root)
PER_THREAD(a_capability_set, drop_capabilities(), !has_capability(CAP_CHOWN), .needs = is_root)
PER_THREAD(a_bounding_set, OK(prctl(PR_CAPBSET_DROP, CAP_CHOWN)), !prctl(PR_CAPBSET_READ, CAP_CHOWN),
           .needs = is_root)
PER_THREAD(an_unshared_directory, OK(unshare(CLONE_FS) || chdir("/proc")), is_in("/proc"))
PER_THREAD(an_unshared_descriptor_table, OK(unshare(CLONE_FILES));
           MUST(dup2(STDERR_FILENO, PRIVATE_FD)), fcntl(PRIVATE_FD, F_GETFD) == 0)
PER_THREAD(a_namespace, OK(unshare(CLONE_NEWUTS));
           OK(sethostname("private", 7)), is_named("private"), .needs = may_make_namespaces)
PER_THREAD(a_landlock_domain, forbid_listing(), close(open("/", O_RDONLY)) != 0, .needs = has_landlock)
PER_THREAD(no_new_privs, OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)), !lacks_no_new_privs(),
           .needs = lacks_no_new_privs)
PER_THREAD(a_timer_slack, OK(prctl(PR_SET_TIMERSLACK, ODD_SLACK)), prctl(PR_GET_TIMERSLACK) == ODD_SLACK)
PER_THREAD(a_personality, MUST(personality(UNAME26)), personality(0xffffffff) == UNAME26)
PER_THREAD(a_seccomp_filter, deny_call(SYS_getppid, EPERM), syscall(SYS_getppid) == -1)

static long change_directory(long unused) {
    OK(setpriority(PRIO_PROCESS, 0, NICEST));
    umask(0123);
    return chdir("/proc");
}

TEST(the_directory_and_umask_are_shared_even_by_threads_that_differ) {
    OK(in_thread(change_directory, 0));
    EXPECT(is_in("/proc") && umask(0) == 0123);
}

static long is_privileged(const char *status) {
    return !strstr(status, "Uid:\t65534\t65534\t65534\t65534") ||
           !strstr(status, "Gid:\t65534\t65534\t65534\t65534") ||
           !strstr(status, "CapPrm:\t0000000000000000");
}

static long drop_privileges(long unused) {
    return setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY);
}

static long user_after_reading(long fd) {
    EXPECT_EQ(get_byte(fd), 'a');
    EXPECT_ERROR(setuid(0), EPERM);
    return getuid();
}

TEST(setuid_leaves_no_kernel_thread_privileged, .rows = 2, .needs = is_root) {
    struct pair socket = tcp_pair(), terminal = terminal_pair();
    struct task *parked = start_all(10, user_after_reading, socket.near);
    struct task *in_kernel = start_blocked(user_after_reading, terminal.near);
    start(spin, 0);
    OK(row ? in_thread(drop_privileges, 0) : drop_privileges(0));
    AWAIT(sum_over_kernel_threads(getpid(), is_privileged) == 0);
    put(socket.far, "aaaaaaaaaa");
    put(terminal.far, "a");
    EXPECT_EQ(finish_all(parked, 10), 10 * NOBODY);
    EXPECT_EQ(finish(in_kernel), NOBODY);
    OK(sum_over_kernel_threads(getpid(), is_privileged));
}

static long has_no_new_privileges(const char *status) {
    return field(status, "NoNewPrivs:");
}

static bool may_gain_privileges(void) {
    return !own_status("NoNewPrivs:");
}

static long restrict_and_start_others(long count) {
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    return finish_all(start_all(count, identity, 1), count);
}

TEST(no_kernel_thread_keeps_a_change_once_its_threads_have_ended, .needs = may_gain_privileges) {
    EXPECT_EQ(in_thread(restrict_and_start_others, 40), 40);
    AWAIT(sum_over_kernel_threads(getpid(), has_no_new_privileges) == 0);
}

static long effective_user(long unused) {
    return geteuid();
}

TEST(seteuid_can_go_back_and_forth, .needs = is_root) {
    start_all(4, sleep_forever, 0);
    for (int i = 0; i < 20; i++) {
        uid_t user = i % 2 ? 0 : NOBODY;
        OK(seteuid(user));
        EXPECT_EQ(in_thread(effective_user, 0), user);
    }
}

// Such a ring takes requests only from the kernel thread that made it.
static int open_single_issuer_ring(void) {
    return (int)syscall(SYS_io_uring_setup, 1,
                        &(struct io_uring_params){.flags = IORING_SETUP_SINGLE_ISSUER});
}

static bool has_io_uring(void) {
    return close(open_single_issuer_ring()) == 0;
}

static long probe_ring(long ring) {
    char probe[sizeof(struct io_uring_probe)] = {0};
    return syscall(SYS_io_uring_register, ring, IORING_REGISTER_PROBE, probe, 0);
}

static long own_a_ring(long unused) {
    int ring = MUST(open_single_issuer_ring());
    for (int i = 0; i < 10; i++) {
        EXPECT_ERROR(in_thread(probe_ring, ring), EEXIST);
        OK(probe_ring(ring));
    }
    return 0;
}

TEST(an_io_uring_knows_its_thread, .needs = has_io_uring) {
    OK(finish_all(start_all(3, own_a_ring, 0), 3));
}
