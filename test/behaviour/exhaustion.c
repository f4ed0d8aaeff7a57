// Running out of descriptors, memory, mappings, kernel threads or queued signals: the usual error, no harm to
// running threads, and recovery. Every limit is the test process's own.
#include "test/support/support.h"

#include <semaphore.h>
#include <sys/file.h>

enum { FILE_LIMIT = 64, MOST_THREADS = 4000 };

static sem_t gate;
static struct pair pair;

static void *wait_at_gate(void *unused) {
    OK(sem_wait(&gate));
    return NULL;
}

// Returns the last descriptor, which must be the last that the limit allows.
static int use_up_descriptors(void) {
    int last = -1;
    set_limit(RLIMIT_NOFILE, FILE_LIMIT);
    for (int fd; (fd = dup(STDERR_FILENO)) >= 0;)
        last = fd;
    EXPECT_EQ(errno, EMFILE);
    EXPECT_EQ(last, FILE_LIMIT - 1);
    return last;
}

static void expect_reader_unharmed(struct task *reader) {
    nap(10);
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
}

TEST(threads_start_and_wait_with_no_descriptor_left) {
    pair = tcp_pair();
    use_up_descriptors();
    expect_reader_unharmed(start(get_byte, pair.near));
}

TEST(the_first_thread_starts_with_no_descriptor_left, .threadless = true) {
    pair = tcp_pair();
    use_up_descriptors();
    expect_reader_unharmed(start(get_byte, pair.near));
}

TEST(accept_gives_emfile_and_keeps_the_connection) {
    int listener = tcp_listener();
    put(dial(listener), "a");
    int last = use_up_descriptors();
    EXPECT_ERROR(accept(listener, NULL, NULL), EMFILE);
    OK(close(last));
    EXPECT_EQ(accept(listener, NULL, NULL), last);
    EXPECT_EQ(get_byte(last), 'a');
}

TEST(closing_under_a_blocked_call_frees_the_number_even_when_none_is_left) {
    pair = tcp_pair();
    struct task *reader = start_blocked(get_byte, pair.near);
    use_up_descriptors();
    OK(close(pair.near));
    EXPECT_EQ(dup(STDERR_FILENO), pair.near);
    expect_reader_unharmed(reader);
}

static pthread_t threads[MOST_THREADS];

// Returns how many were created: MOST_THREADS, or fewer after EAGAIN.
static int create_until_refused(void) {
    OK(sem_init(&gate, 0, 0));
    for (int count = 0; count < MOST_THREADS; count++) {
        int error = pthread_create(&threads[count], NULL, wait_at_gate, NULL);
        if (error) {
            EXPECT_EQ(error, EAGAIN);
            return count;
        }
    }
    return MOST_THREADS;
}

static void release(int count) {
    for (int i = 0; i < count; i++)
        OK(sem_post(&gate));
    for (int i = 0; i < count; i++)
        OK(pthread_join(threads[i], NULL));
}

static void expect_recovery(void) {
    EXPECT_EQ(finish_all(start_all(50, identity, 1), 50), 50);
}

TEST(pthread_create_gives_eagain_at_a_memory_limit, .rows = 2) {
    int resource = row ? RLIMIT_DATA : RLIMIT_AS;
    pthread_attr_t attributes;
    OK(pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, 8 * MIB) ||
       pthread_setattr_default_np(&attributes));
    pair = tcp_pair();
    struct task *reader = start_blocked(get_byte, pair.near);
    long used = own_status(row ? "VmData:" : "VmSize:") * KIB;
    rlim_t old = set_limit(resource, used + 200L * MIB);
    for (int round = 0; round < 2; round++) {
        int count = create_until_refused();
        EXPECT(count >= 10 && count < MOST_THREADS);
        release(count);
    }
    expect_reader_unharmed(reader);
    set_limit(resource, old);
    expect_recovery();
}

TEST(threads_start_under_an_address_space_limit_set_beforehand, .threadless = true) {
    set_limit(RLIMIT_AS, own_status("VmSize:") * KIB + 200L * MIB);
    int count = create_until_refused();
    EXPECT(count >= 1 && count < MOST_THREADS);
    release(count);
}

TEST(an_impossible_stack_gives_eagain) {
    pthread_attr_t attributes;
    OK(pthread_attr_init(&attributes));
    OK(pthread_attr_setstacksize(&attributes, 1UL << 60));
    EXPECT_EQ(pthread_create(threads, &attributes, wait_at_gate, NULL), EAGAIN);
    expect_recovery();
}

static bool mappings_can_run_out(void) {
    return mapping_limit() <= 1 << 20;
}

TEST(threads_survive_running_out_of_mappings, .needs = mappings_can_run_out, .seconds = 120) {
    size_t size = (mapping_limit() + 2) * PAGE;
    pair = tcp_pair();
    struct task *reader = start_blocked(get_byte, pair.near);
    char *memory = private_memory(size, PROT_NONE);
    for (char *page = memory + PAGE; mprotect(page, PAGE, PROT_READ) == 0;)
        page += 2 * PAGE;
    EXPECT_EQ(errno, ENOMEM);
    release(create_until_refused());
    expect_reader_unharmed(reader);
    OK(munmap(memory, size));
    expect_recovery();
}

// Root is exempt from the limit.
static rlim_t forbid_kernel_threads(void) {
    if (is_root())
        OK(setuid(NOBODY));
    return set_limit(RLIMIT_NPROC, 0);
}

static long lock_after_gate(long fd) {
    wait_at_gate(NULL);
    return take_shared_lock(fd);
}

TEST(blocked_threads_do_not_starve_the_holder_when_no_kernel_thread_can_be_made) {
    enum { WAITERS = 30 };
    struct pair file = locked_file();
    OK(sem_init(&gate, 0, 0));
    struct task *waiters = start_all(WAITERS, lock_after_gate, file.near);
    forbid_kernel_threads();
    for (int i = 0; i < WAITERS; i++)
        OK(sem_post(&gate));
    nap(100);
    OK(flock(file.far, LOCK_UN));
    OK(finish_all(waiters, WAITERS));
}

TEST(creation_fails_cleanly_at_the_process_limit) {
    rlim_t old = forbid_kernel_threads();
    EXPECT_ERROR(fork(), EAGAIN);
    release(create_until_refused());
    set_limit(RLIMIT_NPROC, old);
    expect_recovery();
    EXPECT_EQ(in_child(identity, 3), 3);
}

TEST(queueing_a_signal_gives_eagain_at_its_limit) {
    union sigval value = {0};
    record(SIGRTMIN, 0);
    block(SIGRTMIN);
    rlim_t old = set_limit(RLIMIT_SIGPENDING, 0);
    EXPECT_ERROR(sigqueue(getpid(), SIGRTMIN, value), EAGAIN);
    EXPECT_EQ(pthread_sigqueue(pthread_self(), SIGRTMIN, value), EAGAIN);
    set_limit(RLIMIT_SIGPENDING, old);
    OK(pthread_sigqueue(pthread_self(), SIGRTMIN, value));
    unblock(SIGRTMIN);
    EXPECT_EQ(deliveries(SIGRTMIN), 1);
}
