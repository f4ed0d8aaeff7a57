// A thread's life: creation, its own storage, joining, and the ways in which threads and processes end.
#include "test/support/support.h"

#include <dlfcn.h>
#include <locale.h>
#include <threads.h>

static _Thread_local long mine = 5;

static long keep_own_state(long value) {
    pthread_t self = pthread_self();
    pid_t id = gettid();
    EXPECT_EQ(mine, 5);
    for (int i = 0; i < 20; i++) {
        mine = value + i;
        errno = (int)value;
        i % 4 ? sched_yield() : usleep(100);
        EXPECT(errno == value && mine == value + i && gettid() == id && pthread_equal(self, pthread_self()));
    }
    return value;
}

TEST(storage_errno_and_identity_follow_the_thread) {
    struct task *tasks[50];
    mine = 6;
    for (size_t i = 0; i < COUNT(tasks); i++)
        tasks[i] = start(keep_own_state, 1000 + i);
    for (size_t i = 0; i < COUNT(tasks); i++)
        EXPECT_EQ(finish(tasks[i]), 1000 + i);
    EXPECT_EQ(in_thread(keep_own_state, 1), 1); // on a stack that has been used before
}

static long use_own_locale(long unused) {
    uselocale(newlocale(LC_ALL_MASK, "C.UTF-8", NULL));
    nap(1);
    return MB_CUR_MAX;
}

TEST(a_locale_belongs_to_its_thread) {
    EXPECT_GE(in_thread(use_own_locale, 0), 4);
    EXPECT_EQ(MB_CUR_MAX, 1);
}

static pthread_key_t key;
static atomic_int ended;

static void destroy_slowly(void *value) {
    nap(10);
    ended++;
}

static long set_key(long unused) {
    return pthread_setspecific(key, &key);
}

TEST(join_waits_for_key_destructors) {
    OK(pthread_key_create(&key, destroy_slowly));
    OK(in_thread(set_key, 0));
    EXPECT_EQ(ended, 1);
}

static void *exit_with(void *value) {
    ended++;
    pthread_exit(value);
}

TEST(thousands_of_short_threads_each_return_their_value) {
    for (long i = 0; i < 2000; i++) {
        pthread_t thread;
        void *value = NULL;
        OK(pthread_create(&thread, NULL, exit_with, (void *)i));
        OK(pthread_join(thread, &value));
        EXPECT_EQ(value, i);
    }
}

static long create_detached(long count) {
    pthread_attr_t attributes;
    OK(pthread_attr_init(&attributes));
    OK(pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED));
    for (long i = 0; i < count; i++)
        OK(pthread_create(&(pthread_t){0}, &attributes, exit_with, NULL));
    return 0;
}

TEST(detached_threads_end_while_others_are_created) {
    struct task *other = start(create_detached, 1000);
    create_detached(1000);
    OK(finish(other));
    AWAIT(ended == 2000);
}

TEST(joining_can_be_tried_and_timed) {
    struct task *sleeper = start(sleep_forever, 0);
    struct timespec deadline = after(CLOCK_REALTIME, 5);
    EXPECT_EQ(pthread_tryjoin_np(sleeper->thread, NULL), EBUSY);
    EXPECT_EQ(pthread_timedjoin_np(sleeper->thread, NULL, &deadline), ETIMEDOUT);
    cancel(sleeper);
}

static void *exit_raw(void *unused) {
    syscall(SYS_exit, 0);
    abort();
}

TEST(the_exit_system_call_ends_only_its_thread) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, exit_raw, NULL));
    OK(pthread_join(thread, NULL));
}

static long exit_process(long code) {
    exit((int)code);
}

static long exit_beside_busy_threads(long code) {
    start(spin, 0);
    start(get_byte, pipe_pair().near);
    start(exit_process, code);
    return sleep_forever(0);
}

TEST(exit_in_any_thread_ends_them_all) {
    EXPECT_EQ(in_child(exit_beside_busy_threads, 7), 7);
}

static struct pair report;

static void report_exit(void) {
    put(report.far, "e");
}

static long outlive(long main_thread) {
    void *value = NULL;
    OK(pthread_join((pthread_t)main_thread, &value));
    EXPECT_EQ(value, 42);
    EXPECT_EQ(in_thread(identity, 3), 3);
    record(SIGUSR1, 0);
    OK(kill(getpid(), SIGUSR1));
    AWAIT(deliveries(SIGUSR1));
    put(report.far, "t");
    return 0;
}

static long leave_main_early(long unused) {
    OK(atexit(report_exit));
    start(outlive, (long)pthread_self());
    pthread_exit((void *)42);
}

TEST(the_process_outlives_main_and_ends_with_its_last_thread) {
    report = pipe_pair();
    OK(in_child(leave_main_early, 0));
    OK(close(report.far));
    EXPECT_EQ(get_byte(report.near), 't');
    EXPECT_EQ(get_byte(report.near), 'e');
}

static pthread_t first_thread;

static long exit_raw_after_main(long status) {
    OK(pthread_join(first_thread, NULL));
    EXPECT_EQ(in_thread(run_nice_threads, 3), 3);
    return syscall(SYS_exit, status);
}

static long exit_raw_first(long status) {
    first_thread = pthread_self();
    start(exit_raw_after_main, status);
    return syscall(SYS_exit, status);
}

TEST(the_exit_system_call_ends_the_process_with_its_last_thread, .rows = 2) {
    for (int i = 0; i < 20; i++)
        EXPECT_EQ(in_child(exit_raw_first, row), row);
}

static long *(*plugin_variable)(void);

static long use_plugin_variable(long value) {
    AWAIT(__atomic_load_n(&plugin_variable, __ATOMIC_ACQUIRE));
    EXPECT_EQ(*plugin_variable(), 11);
    *plugin_variable() = value;
    nap(5);
    return *plugin_variable();
}

TEST(a_library_loaded_late_gives_old_and_new_threads_their_own_variables, .rows = 2) {
    struct task *old = start(use_plugin_variable, 1);
    void *plugin = dlopen(row ? STATIC_TLS_PLUGIN : PLUGIN, RTLD_NOW);
    EXPECT(plugin);
    __atomic_store_n(&plugin_variable, (long *(*)(void))dlsym(plugin, "plugin_variable"), __ATOMIC_RELEASE);
    struct task *new = start(use_plugin_variable, 2);
    EXPECT_EQ(use_plugin_variable(3), 3);
    EXPECT_EQ(finish(old), 1);
    EXPECT_EQ(finish(new), 2);
}

static int add_one(void *counter) {
    return ++*(int *)counter;
}

TEST(c11_threads_run_and_join) {
    thrd_t thread;
    int counter = 1, result = 0;
    EXPECT_EQ(thrd_create(&thread, add_one, &counter), thrd_success);
    EXPECT_EQ(thrd_join(thread, &result), thrd_success);
    EXPECT_EQ(result, 2);
}

static FILE *shared_stream;

static long print_lines(long letter) {
    for (int i = 0; i < 2000; i++) {
        char *line = NULL;
        MUST(asprintf(&line, "%c%c%c\n", (int)letter, (int)letter, (int)letter));
        MUST(fputs(line, shared_stream));
        free(line);
    }
    return fflush(shared_stream);
}

TEST(a_stream_stays_locked_while_its_writer_is_blocked) {
    struct pair pair = pipe_pair();
    MUST(fcntl(pair.far, F_SETPIPE_SZ, PAGE));
    shared_stream = fdopen(pair.far, "w");
    FILE *input = fdopen(pair.near, "r");
    for (int i = 0; i < 8; i++)
        start(print_lines, 'a' + i);
    for (int i = 0; i < 8 * 2000; i++) {
        char line[8];
        EXPECT(fgets(line, sizeof line, input));
        EXPECT(line[0] == line[1] && line[1] == line[2] && line[3] == '\n');
    }
}

static pthread_spinlock_t spin_lock;

static long hold_spin_lock(long unused) {
    OK(pthread_spin_lock(&spin_lock));
    nap(1);
    return pthread_spin_unlock(&spin_lock);
}

TEST(spinning_on_a_lock_lets_its_sleeping_holder_finish) {
    struct task *tasks[10];
    OK(pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE));
    OK(pthread_spin_lock(&spin_lock));
    for (size_t i = 0; i < COUNT(tasks); i++)
        tasks[i] = start(hold_spin_lock, 0);
    OK(pthread_spin_unlock(&spin_lock));
    for (size_t i = 0; i < COUNT(tasks); i++)
        OK(finish(tasks[i]));
}
