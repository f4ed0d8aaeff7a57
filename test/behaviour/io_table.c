// The descriptor table is the program's own: it may sweep it, fill it or lower its limit.
#include "test/support/support.h"

// Waits on a descriptor, a timer and a signal: everything for which a runtime may keep descriptors.
static void use_everything(void) {
    struct pair pair = unix_pair();
    record(SIGALRM, SA_RESTART);
    int alarms = deliveries(SIGALRM);
    struct task *reader = start_blocked(get_byte, pair.near);
    ualarm(1000, 0);
    AWAIT(deliveries(SIGALRM) > alarms);
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
    OK(close(pair.near) || close(pair.far));
}

static int table_size(void) {
    enum { MOST_TO_VISIT = 100000 };
    return getdtablesize() < MOST_TO_VISIT ? getdtablesize() : MOST_TO_VISIT;
}

enum { BY_CLOSE_RANGE, BY_CLOSE, BY_DUP2_AND_CLOSE, SWEEPS };

// These run in a child, since they close the file in which Check keeps results.
static long sweep(long how) {
    use_everything();
    if (how == BY_CLOSE_RANGE)
        OK(close_range(FIRST_FREE_FD, ~0U, 0));
    for (int fd = FIRST_FREE_FD; how != BY_CLOSE_RANGE && fd < table_size(); fd++) {
        if (how == BY_DUP2_AND_CLOSE)
            EXPECT_EQ(dup2(STDERR_FILENO, fd), fd);
        close(fd);
    }
    use_everything();
    return 0;
}

TEST(threads_work_after_every_descriptor_is_closed_or_overwritten, .rows = SWEEPS) {
    OK(in_child(sweep, row));
}

static long expect_empty_table(long unused) {
    OK(close_range(FIRST_FREE_FD, ~0U, 0));
    use_everything();
    for (int fd = FIRST_FREE_FD; fd < table_size(); fd++)
        EXPECT_ERROR(fcntl(fd, F_GETFD), EBADF);
    for (int fd = FIRST_FREE_FD; fd < 500; fd++)
        EXPECT_EQ(dup(STDERR_FILENO), fd);
    return 0;
}

TEST(the_program_sees_only_its_own_descriptors, .threadless = true) {
    OK(in_child(expect_empty_table, 0));
}

TEST(a_closed_standard_descriptor_stays_free, .threadless = true) {
    OK(close(STDIN_FILENO));
    in_thread(identity, 0);
    use_everything();
    EXPECT_EQ(dup(STDERR_FILENO), STDIN_FILENO);
}

TEST(waiting_works_under_a_lowered_file_limit) {
    struct pair old = unix_pair(), new = unix_pair();
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}));
    use_everything();
    struct task *reader = start_blocked(get_byte, old.near);
    EXPECT_EQ(dup2(new.near, old.near), old.near);
    put(old.far, "o");
    EXPECT_EQ(finish(reader), 'o');
}
