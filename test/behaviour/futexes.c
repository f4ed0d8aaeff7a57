// Every futex operation, on private and on shared memory.
#include "test/support/support.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/shm.h>

static atomic_uint *words;
static int private_flag;

enum { PRIVATE, NO_PRIVATE_FLAG, SHARED };
static const char *const places[] = {"private", "no private flag", "shared memory"};

static const char *place_name(int row) {
    return places[row];
}

#define EVERY_PLACE .rows = COUNT(places), .row_name = place_name

static void use_place(int row) {
    words = row == SHARED ? shared_memory(PAGE) : calloc(1, PAGE);
    private_flag = row == PRIVATE ? FUTEX_PRIVATE_FLAG : 0;
}

// `extra` is a timeout or a count, by operation. The second word is always words[1].
static long futex(int index, int operation, unsigned value, long extra, unsigned third) {
    return syscall(SYS_futex, &words[index], operation | private_flag, value, extra, &words[1], third);
}

static long wait_on(long index) {
    return futex((int)index, FUTEX_WAIT, 0, 0, 0);
}

static long wake(int index, int count) {
    return futex(index, FUTEX_WAKE, count, 0, 0);
}

static void start_waiters(int count, int index) {
    for (int i = 0; i < count; i++)
        start(wait_on, index);
    settle();
}

TEST(waiting_for_another_value_gives_eagain, EVERY_PLACE) {
    use_place(row);
    EXPECT_ERROR(futex(0, FUTEX_WAIT, 1, 0, 0), EAGAIN);
}

TEST(wake_counts_those_it_woke, EVERY_PLACE) {
    use_place(row);
    start_waiters(5, 0);
    EXPECT_EQ(wake(1, INT_MAX), 0);
    EXPECT_EQ(wake(0, 2), 2);
    EXPECT_EQ(wake(0, 0), 1); // the kernel compares after it wakes
    EXPECT_EQ(wake(0, INT_MAX), 2);
    EXPECT_EQ(wake(0, INT_MAX), 0);
}

TEST(waiters_wake_in_the_order_they_came, EVERY_PLACE) {
    struct task *tasks[3];
    use_place(row);
    for (size_t i = 0; i < COUNT(tasks); i++)
        tasks[i] = start_blocked(wait_on, 0);
    for (size_t i = 0; i < COUNT(tasks); i++) {
        EXPECT_EQ(wake(0, 1), 1);
        OK(finish(tasks[i]));
    }
}

TEST(a_timeout_is_never_early_and_leaves_no_waiter, EVERY_PLACE) {
    use_place(row);
    long began = now(CLOCK_MONOTONIC);
    EXPECT_ERROR(futex(0, FUTEX_WAIT, 0, (long)&(struct timespec){0, 5 * MS}, 0), ETIMEDOUT);
    struct timespec deadline = after(CLOCK_MONOTONIC, 5);
    EXPECT_ERROR(futex(0, FUTEX_WAIT_BITSET, 0, (long)&deadline, FUTEX_BITSET_MATCH_ANY), ETIMEDOUT);
    EXPECT_GE(now(CLOCK_MONOTONIC) - began, 10 * MS);
    began = now(CLOCK_REALTIME);
    deadline = after(CLOCK_REALTIME, 5);
    EXPECT_ERROR(
        futex(0, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, (long)&deadline, FUTEX_BITSET_MATCH_ANY),
        ETIMEDOUT);
    EXPECT_GE(now(CLOCK_REALTIME) - began, 5 * MS);
    EXPECT_EQ(wake(0, 1), 0);
}

static long wait_for_bits(long bits) {
    return futex(0, FUTEX_WAIT_BITSET, 0, 0, bits);
}

TEST(a_bitset_selects_its_waiters, EVERY_PLACE) {
    use_place(row);
    struct task *low = start(wait_for_bits, 1), *high = start_blocked(wait_for_bits, 6);
    EXPECT_EQ(futex(0, FUTEX_WAKE_BITSET, INT_MAX, 0, 8), 0);
    EXPECT_EQ(futex(0, FUTEX_WAKE_BITSET, INT_MAX, 0, 2), 1);
    OK(finish(high));
    EXPECT_EQ(wake(0, 1), 1);
    OK(finish(low));
}

TEST(requeue_wakes_some_and_moves_others, EVERY_PLACE) {
    use_place(row);
    start_waiters(7, 0);
    EXPECT_ERROR(futex(0, FUTEX_CMP_REQUEUE, 1, 2, 99), EAGAIN);
    EXPECT_EQ(futex(0, FUTEX_CMP_REQUEUE, 1, 2, 0), 3);
    EXPECT_EQ(futex(0, FUTEX_REQUEUE, 0, 1, 0), 1);
    EXPECT_EQ(wake(1, INT_MAX), 3);
    EXPECT_EQ(wake(0, INT_MAX), 3);
}

static long wait_briefly(long index) {
    return futex((int)index, FUTEX_WAIT, 0, (long)&(struct timespec){0, 200L * MS}, 0);
}

TEST(a_moved_waiter_still_takes_a_signal_and_its_timeout, EVERY_PLACE) {
    use_place(row);
    record(SIGUSR1, 0);
    struct task *patient = start_blocked(wait_on, 0), *brief = start(wait_briefly, 0);
    settle();
    EXPECT_GE(futex(0, FUTEX_REQUEUE, 0, 2, 0), 1);
    EXPECT_ERROR(finish(brief), ETIMEDOUT);
    interrupt(patient, SIGUSR1);
    EXPECT_ERROR(finish(patient), EINTR);
}

TEST(wake_op_wakes_the_second_word_only_if_its_old_value_compares, EVERY_PLACE) {
    use_place(row);
    start_waiters(2, 0);
    start_waiters(1, 1);
    EXPECT_EQ(futex(0, FUTEX_WAKE_OP, 1, 1, FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_GT, 0)), 1);
    EXPECT_EQ(futex(0, FUTEX_WAKE_OP, 1, 1, FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_EQ, 5)), 2);
    EXPECT_EQ(words[1], 10);
}

TEST(wake_op_knows_every_operator, EVERY_PLACE) {
    static const struct {
        unsigned operation, argument, result;
    } steps[] = {{FUTEX_OP_SET, 12, 12},   {FUTEX_OP_OR, 3, 15},
                 {FUTEX_OP_ANDN, 6, 9},    {FUTEX_OP_XOR, 3, 10},
                 {FUTEX_OP_ADD, 0xfff, 9}, {FUTEX_OP_OR | FUTEX_OP_OPARG_SHIFT, 8, 265}};
    use_place(row);
    for (size_t i = 0; i < COUNT(steps); i++) {
        OK(futex(0, FUTEX_WAKE_OP, 1, 1,
                 FUTEX_OP(steps[i].operation, steps[i].argument, FUTEX_OP_CMP_EQ, 0)));
        EXPECT_EQ(words[1], steps[i].result);
    }
}

TEST(bad_requests_give_the_kernels_errors, EVERY_PLACE) {
    enum { NO_SUCH_OPERATION = 99 };
    use_place(row);
    EXPECT_ERROR(futex(0, NO_SUCH_OPERATION, 0, 0, 0), ENOSYS);
    EXPECT_ERROR(futex(0, FUTEX_WAKE | FUTEX_CLOCK_REALTIME, 1, 0, 0), ENOSYS);
    EXPECT_ERROR(wait_for_bits(0), EINVAL);
    EXPECT_ERROR(futex(0, FUTEX_WAIT, 0, (long)&(struct timespec){0, SECOND}, 0), EINVAL);
    EXPECT_ERROR(futex(0, FUTEX_CMP_REQUEUE, -1, 0, 0), EINVAL);
    EXPECT_ERROR(syscall(SYS_futex, (char *)words + 1, FUTEX_WAKE | private_flag, 1), EINVAL);
}

static long lock_pi(long operation) {
    OK(futex(0, (int)operation, 0, 0, 0));
    EXPECT_EQ(words[0] & FUTEX_TID_MASK, gettid());
    return futex(0, FUTEX_UNLOCK_PI, 0, 0, 0);
}

static long fail_to_lock_pi(long unused) {
    struct timespec deadline = after(CLOCK_REALTIME, 5);
    EXPECT_ERROR(futex(0, FUTEX_TRYLOCK_PI, 0, 0, 0), EAGAIN);
    EXPECT_ERROR(futex(0, FUTEX_LOCK_PI, 0, (long)&deadline, 0), ETIMEDOUT);
    EXPECT_ERROR(futex(0, FUTEX_UNLOCK_PI, 0, 0, 0), EPERM);
    return 0;
}

// Shared memory is left to locks.c: there the word holds the kernel's id for the thread.
TEST(a_pi_futex_passes_to_its_waiter, .rows = SHARED, .row_name = place_name) {
    use_place(row);
    OK(futex(0, FUTEX_LOCK_PI, 0, 0, 0));
    EXPECT_ERROR(futex(0, FUTEX_LOCK_PI, 0, 0, 0), EDEADLK);
    OK(in_thread(fail_to_lock_pi, 0));
    struct task *waiter = start_blocked(lock_pi, FUTEX_LOCK_PI);
    EXPECT_EQ(words[0], gettid() | FUTEX_WAITERS);
    OK(futex(0, FUTEX_UNLOCK_PI, 0, 0, 0));
    OK(finish(waiter));
    EXPECT_EQ(words[0], 0);
}

static bool has_newer_operations(void) {
    return kernel_is_at_least(5, 16);
}

TEST(lock_pi2_takes_a_monotonic_deadline, .needs = has_newer_operations) {
    use_place(PRIVATE);
    words[0] = start(sleep_forever, 0)->id;
    long began = now(CLOCK_MONOTONIC);
    struct timespec deadline = after(CLOCK_MONOTONIC, 5);
    EXPECT_ERROR(futex(0, FUTEX_LOCK_PI2, 0, (long)&deadline, 0), ETIMEDOUT);
    EXPECT_GE(now(CLOCK_MONOTONIC) - began, 5 * MS);
}

static long wait_to_be_requeued(long unused) {
    OK(futex(0, FUTEX_WAIT_REQUEUE_PI, 0, 0, 0));
    EXPECT_EQ(words[1] & FUTEX_TID_MASK, gettid());
    return futex(1, FUTEX_UNLOCK_PI, 0, 0, 0);
}

TEST(requeue_pi_wakes_each_waiter_as_the_owner) {
    use_place(PRIVATE);
    struct task *first = start(wait_to_be_requeued, 0), *second = start_blocked(wait_to_be_requeued, 0);
    EXPECT_EQ(futex(0, FUTEX_CMP_REQUEUE_PI, 1, INT_MAX, 0), 2);
    OK(finish(first));
    OK(finish(second));
}

static long wait_on_three(long deadline) {
    struct futex_waitv waiters[3];
    for (size_t i = 0; i < COUNT(waiters); i++)
        waiters[i] = (struct futex_waitv){.uaddr = (long)&words[i], .flags = FUTEX_32 | private_flag};
    return syscall(SYS_futex_waitv, waiters, COUNT(waiters), 0, deadline, CLOCK_MONOTONIC);
}

enum { NEW_WAKE = 454, NEW_WAIT = 455, SIZE_32 = 2 };

static bool has_single_purpose_calls(void) {
    return kernel_is_at_least(6, 7);
}

enum { ROUNDS = 20000 };

// words[0] says whose turn it is.
static long take_turns(long side) {
    long flags = SIZE_32 | private_flag, any = FUTEX_BITSET_MATCH_ANY;
    for (int round = 0; round < ROUNDS; round++) {
        while (words[0] != side)
            EXPECT(syscall(NEW_WAIT, words, (long)!side, any, flags, 0, 0) == 0 || errno == EAGAIN);
        words[0] = !side;
        MUST(syscall(NEW_WAKE, words, any, 1, flags));
    }
    return 0;
}

TEST(the_single_purpose_calls_wait_and_wake, EVERY_PLACE, .needs = has_single_purpose_calls) {
    use_place(row);
    struct task *other = start_blocked(take_turns, 1);
    OK(take_turns(0) || finish(other));
    EXPECT_EQ(words[0], 0);
}

TEST(waitv_tells_which_word_woke_it, EVERY_PLACE, .needs = has_newer_operations) {
    use_place(row);
    struct task *waiter = start_blocked(wait_on_three, 0);
    EXPECT_EQ(wake(2, 1), 1);
    EXPECT_EQ(finish(waiter), 2);
    EXPECT_EQ(wake(0, 1), 0);
    struct timespec deadline = after(CLOCK_MONOTONIC, 2);
    EXPECT_ERROR(wait_on_three((long)&deadline), ETIMEDOUT);
    words[1] = 1;
    EXPECT_ERROR(wait_on_three(0), EAGAIN);
}

static long wake_one_waiter(long index) {
    AWAIT(wake((int)index, 1) == 1);
    return 0;
}

static void expect_wakes_across_processes(void) {
    pid_t child = start_child(wake_one_waiter, 0);
    OK(wait_on(0));
    OK(finish_child(child));
    child = start_child(wait_on, 0);
    OK(wake_one_waiter(0));
    OK(finish_child(child));
}

static void *map_file(int fd, void *address) {
    OK(ftruncate(fd, PAGE));
    void *memory = mmap(address, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | (address ? MAP_FIXED : 0), fd, 0);
    EXPECT(memory != MAP_FAILED);
    return memory;
}

TEST(anonymous_shared_memory_wakes_across_processes) {
    words = shared_memory(PAGE);
    expect_wakes_across_processes();
}

TEST(system_v_memory_wakes_across_processes) {
    int id = MUST(shmget(IPC_PRIVATE, PAGE, 0600));
    words = shmat(id, NULL, 0);
    OK(shmctl(id, IPC_RMID, NULL));
    expect_wakes_across_processes();
}

TEST(shared_memory_stays_shared_when_it_moves) {
    void *target = private_memory(PAGE, PROT_NONE);
    words = mremap(shared_memory(PAGE), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target);
    expect_wakes_across_processes();
}

TEST(private_memory_can_be_replaced_by_shared) {
    words = private_memory(PAGE, PROT_READ | PROT_WRITE);
    OK(wake(0, 1));
    map_file(temporary_file(), words);
    expect_wakes_across_processes();
}

TEST(memory_shared_before_the_first_thread_stays_shared, .threadless = true) {
    words = shared_memory(PAGE);
    in_thread(identity, 0);
    expect_wakes_across_processes();
}

TEST(two_mappings_of_a_file_are_one_futex) {
    int fd = temporary_file();
    words = map_file(fd, NULL);
    struct task *waiter = start_blocked(wait_on, 0);
    EXPECT_EQ(syscall(SYS_futex, map_file(fd, NULL), FUTEX_WAKE, 1), 1);
    OK(finish(waiter));
}

TEST(a_crowd_on_one_word_does_not_catch_its_neighbours_wakes) {
    use_place(PRIVATE);
    start_waiters(200, 0);
    for (int index = 1; index < PAGE / (int)sizeof *words; index++)
        OK(wake(index, 1));
    EXPECT_EQ(wake(0, INT_MAX), 200);
}
