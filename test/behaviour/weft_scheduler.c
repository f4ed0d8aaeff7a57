// The scheduler's properties, seen only through /proc and what threads get to do.
#include "test/behaviour/calls.h"
#include "test/behaviour/few_threads.h"
#include "test/behaviour/routes.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/prctl.h>

enum { CROWD = 40 };

static void expect_a_crowd_to_multiplex(void) {
    start_all(CROWD, get_byte, tcp_pair().near);
    settle();
    expect_few_kernel_threads();
}

TEST(every_route_to_a_first_thread_leads_to_multiplexing, EVERY_ROUTE) {
    take_route(row);
    expect_a_crowd_to_multiplex();
}

static long multiplex(long unused) {
    expect_a_crowd_to_multiplex();
    return 0;
}

TEST(a_forked_child_multiplexes) {
    OK(in_child(multiplex, 0));
}

static long count_done(struct task **tasks, long count) {
    long done = 0;
    for (long i = 0; i < count; i++)
        done += is_done(tasks[i]);
    return done;
}

// There are more calls than Ps, so this thread runs again only if each call parks or hands its P off.
TEST(blocked_calls_hold_no_p_and_those_that_park_hold_no_kernel_thread, EVERY_CALL) {
    enum { MOST = MOST_PS + SPARE_THREADS + 2 };
    struct scene *scenes[MOST];
    struct task *tasks[MOST];
    long count = gomaxprocs() + SPARE_THREADS + 2;
    EXPECT_LE(count, MOST);
    for (long i = 0; i < count; i++)
        scenes[i] = set_scene(row);
    for (long i = 0; i < count; i++)
        tasks[i] = start_all(1, play, (long)scenes[i]);
    settle();
    if (calls[row].flags & PARKS)
        expect_few_kernel_threads();
    for (long i = 0; calls[row].release && i < count; i++) {
        calls[row].release(scenes[i]);
        AWAIT(count_done(tasks, count) > i); // one at a time, since waiters that compete may get EINTR
    }
    for (long i = 0; calls[row].release && i < count; i++)
        EXPECT_EQ(finish_all(tasks[i], 1), 1);
}

TEST(loops_that_call_nothing_are_preempted) {
    long count = gomaxprocs() + SPARE_THREADS + 2;
    struct task *spinners = start_all(count, spin, 0);
    for (long i = 0; i < count; i++)
        AWAIT(__atomic_load_n(&spinners[i].id, __ATOMIC_ACQUIRE));
    stop_spinning();
    OK(finish_all(spinners, count));
}

TEST(sleeping_threads_need_few_kernel_threads_beside_busy_ones) {
    start_all(gomaxprocs(), spin, 0);
    start_all(10 * CROWD, sleep_forever, 0);
    nap(100);
    EXPECT_LE(kernel_threads(), 2 * gomaxprocs() + SPARE_THREADS); // under load, a P may be taken from each
}

static bool can_run_in_parallel(void) {
    cpu_set_t allowed;
    return gomaxprocs() > 1 && sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) > 1;
}

// Whether a new thread ran while its creator kept its own P, well within a time slice.
static bool new_thread_is_stolen(void) {
    long deadline = now(CLOCK_MONOTONIC) + 5 * MS;
    struct task *task = start_all(1, identity, 0);
    while (!is_done(task) && now(CLOCK_MONOTONIC) < deadline)
        continue;
    bool stolen = is_done(task) && now(CLOCK_MONOTONIC) < deadline;
    finish_all(task, 1);
    return stolen;
}

TEST(an_idle_p_steals_from_a_busy_one, .needs = can_run_in_parallel) {
    AWAIT(new_thread_is_stolen());
}

TEST(busy_threads_spread_over_every_p) {
    start_all(gomaxprocs() - 1, spin, 0);
    AWAIT(running_kernel_threads() >= gomaxprocs());
}

// Two threads that wake each other keep their P's own queue from ever being empty.
struct player {
    sem_t ball;
    struct player *partner;
};

static struct player *two_players(void) {
    struct player *players = calloc(2, sizeof *players);
    EXPECT(players);
    for (int i = 0; i < 2; i++) {
        OK(sem_init(&players[i].ball, 0, 0));
        players[i].partner = &players[!i];
    }
    return players;
}

static long rally(long argument) {
    struct player *player = (struct player *)argument;
    for (;;) {
        OK(sem_post(&player->partner->ball));
        OK(sem_wait(&player->ball));
    }
    return 0;
}

static void keep_every_queue_busy(void) {
    for (long i = 0; i < gomaxprocs(); i++) {
        struct player *player = two_players();
        start_all(1, rally, (long)player);
        start_all(1, rally, (long)player->partner);
    }
}

static long kernel_switches(void) {
    struct rusage usage;
    OK(getrusage(RUSAGE_SELF, &usage));
    return usage.ru_nvcsw;
}

TEST(handing_over_between_threads_needs_no_kernel_switch, .seconds = 60) {
    enum { ROUNDS = 100000 };
    struct player *player = two_players();
    start_all(1, rally, (long)player->partner);
    long before = kernel_switches();
    for (int i = 0; i < ROUNDS; i++)
        OK(sem_wait(&player->ball) || sem_post(&player->partner->ball));
    EXPECT_LE(kernel_switches() - before, ROUNDS / 10);
}

static bool has_several_ps(void) {
    return gomaxprocs() > 1;
}

static long switches_while_computing(long milliseconds) {
    long before = kernel_switches();
    for (long until = now(CLOCK_MONOTONIC) + milliseconds * MS; now(CLOCK_MONOTONIC) < until;)
        continue;
    return kernel_switches() - before;
}

TEST(a_thread_that_computes_alone_is_rarely_looked_at, .needs = has_several_ps) {
    enum { MILLISECONDS = 600 };
    EXPECT_LE(in_thread(switches_while_computing, MILLISECONDS), MILLISECONDS / 5);
}

static long yield_once(long unused) {
    return sched_yield();
}

// 600 threads overflow a P's ring into the global queue, and those that yield follow them.
TEST(the_global_queue_is_served_while_local_queues_are_busy, .seconds = 60) {
    keep_every_queue_busy();
    OK(finish_all(start_all(600, yield_once, 0), 600));
}

static atomic_long passes;

static long call_generated_code(long code) {
    for (;; passes++)
        ((void (*)(void))code)();
    return 0;
}

static bool has_one_p(void) {
    return gomaxprocs() == 1;
}

// Compares CPU times, so that other load does not matter.
TEST(a_loop_of_calls_that_trap_is_preempted_as_promptly_as_any, .needs = has_one_p) {
    enum { NAPS = 21, PROMPT = 15 * MS };
    static const unsigned char getppid_code[] = {0xb8, SYS_getppid, 0, 0, 0, 0x0f, 0x05, 0xc3};
    void *code = private_memory(PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
    long prompt = 0;
    start(call_generated_code, (long)memcpy(code, getppid_code, sizeof getppid_code));
    for (int i = 0; i < NAPS; i++) {
        long before = now(CLOCK_PROCESS_CPUTIME_ID);
        nap(1);
        prompt += now(CLOCK_PROCESS_CPUTIME_ID) - before < PROMPT;
    }
    EXPECT_GE(prompt, NAPS * 3 / 4);
}

// Each pass makes the next runnable, so that some thread always is.
static long relay(long fd) {
    for (;; passes++)
        EXPECT(get_byte(fd) == 'x' && put_byte(fd) == 1);
    return 0;
}

// Counts turns, not time, so that other load does not matter.
TEST(a_thread_that_yields_does_not_wait_for_work_that_comes_later, .needs = has_one_p) {
    enum { YIELDS = 101, RELAYS = 4, FEW = 4 * RELAYS };
    long prompt = 0;
    for (int i = 0; i < RELAYS; i++) {
        struct pair pair = unix_pair();
        start(relay, pair.near);
        start(relay, pair.far);
        put(pair.near, "x");
    }
    for (int i = 0; i < YIELDS; i++) {
        long before = passes;
        sched_yield();
        prompt += passes - before <= FEW;
    }
    EXPECT_GE(passes, YIELDS);
    EXPECT_GE(prompt, YIELDS / 2 + 1);
}

static long talk_to_self(long wake_fd) {
    struct pair own = unix_pair();
    put_byte(wake_fd);
    for (;; passes++)
        EXPECT(put_byte(own.far) == 1 && get_byte(own.near) == 'x');
    return 0;
}

static long passes_until_readable(long fd) {
    get_byte(fd);
    return passes;
}

TEST(a_thread_whose_answers_are_always_ready_lets_other_connections_in, .needs = has_one_p) {
    struct pair pair = unix_pair();
    struct task *reader = start_blocked(passes_until_readable, pair.near);
    start_all(1, talk_to_self, pair.far);
    EXPECT_LE(finish(reader), 64);
}

TEST(descriptors_and_timers_are_served_while_every_p_is_busy, .rows = 2) {
    struct pair pair = tcp_pair();
    struct task *reader = start_blocked(get_byte, pair.near);
    if (row)
        start_all(gomaxprocs(), spin, 0);
    else
        keep_every_queue_busy();
    nap(30);
    put(pair.far, "a");
    EXPECT_EQ(finish(reader), 'a');
}

enum { HOGS_PER_P = 16, MOST_HOGS = MOST_PS * HOGS_PER_P };

static pthread_barrier_t all_started;
static atomic_bool has_run[MOST_HOGS];

static long hog(long index) {
    pthread_barrier_wait(&all_started);
    for (;;)
        atomic_store_explicit(&has_run[index], true, memory_order_relaxed);
    return 0;
}

static long hogs_that_ran(long count) {
    long ran = 0;
    for (long i = 0; i < count; i++)
        ran += has_run[i];
    return ran;
}

// Counts turns, not time, so that other load does not matter.
TEST(a_woken_thread_does_not_wait_for_every_hog_and_no_hog_starves, .seconds = 60) {
    enum { NAPS = 11 };
    long count = gomaxprocs() * HOGS_PER_P, prompt = 0;
    EXPECT_LE(count, MOST_HOGS);
    OK(pthread_barrier_init(&all_started, NULL, count + 1));
    for (long i = 0; i < count; i++)
        start_all(1, hog, i);
    pthread_barrier_wait(&all_started);
    AWAIT(hogs_that_ran(count) == count);
    for (int i = 0; i < NAPS; i++) {
        for (long j = 0; j < count; j++)
            has_run[j] = false;
        nap(1);
        prompt += hogs_that_ran(count) <= count / 2;
    }
    EXPECT_GE(prompt, NAPS / 2 + 1);
}

static long switches(const char *status) {
    return field(status, "\nvoluntary_ctxt_switches:") + field(status, "nonvoluntary_ctxt_switches:");
}

static long poll_for_long(long fd) {
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, FOREVER_MS);
}

static long fall_idle(long ready) {
    start_all(CROWD, get_byte, tcp_pair().near);
    start_all(CROWD, poll_for_long, pipe_pair().near);
    start_all(CROWD, sleep_forever, 0);
    block(SIGTERM);
    burn(30);
    put(ready, "r");
    return pause();
}

static bool is_still_for_a_while(pid_t child) {
    clockid_t clock = 0;
    OK(clock_getcpuclockid(child, &clock));
    long time = now(clock), count = sum_over_kernel_threads(child, switches);
    nap(1200);
    return now(clock) == time && sum_over_kernel_threads(child, switches) == count;
}

TEST(an_idle_process_uses_no_cpu_and_never_switches) {
    struct pair ready = pipe_pair();
    pid_t child = start_child(fall_idle, ready.far);
    EXPECT_EQ(get_byte(ready.near), 'r');
    nap(100);
    AWAIT(is_still_for_a_while(child));
    OK(waitpid(child, NULL, WNOHANG));
}

TEST(surplus_kernel_threads_retire_but_never_the_leader, .seconds = 90) {
    struct pair file = locked_file();
    struct task *waiters = start_all(CROWD, take_shared_lock, file.near);
    AWAIT(kernel_threads() > CROWD);
    OK(flock(file.far, LOCK_UN));
    OK(finish_all(waiters, CROWD));
    while (kernel_threads() > gomaxprocs() + SPARE_THREADS)
        nap(100);
    reopen(file.far); // through /proc/self/fd
}

static long die_with_parent(long ready) {
    OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
    put(ready, "r");
    return sleep_forever(0);
}

enum { FORKERS = 3 };
static struct pair children_ready;

static long fork_once_unlocked(long fd) {
    OK(take_shared_lock(fd));
    start_child(die_with_parent, children_ready.far);
    return sleep_forever(0);
}

TEST(a_retiring_kernel_thread_takes_no_child_with_it, .seconds = 90) {
    struct pair file = locked_file();
    children_ready = pipe_pair();
    start_all(CROWD, take_shared_lock, file.near);
    start_all(FORKERS, fork_once_unlocked, file.near);
    AWAIT(kernel_threads() > CROWD + FORKERS);
    OK(flock(file.far, LOCK_UN));
    for (int i = 0; i < FORKERS; i++)
        EXPECT_EQ(get_byte(children_ready.near), 'r');
    while (kernel_threads() > gomaxprocs() + SPARE_THREADS + FORKERS)
        nap(100);
    nap(50);
    OK(waitpid(-1, NULL, WNOHANG));
}

TEST(a_server_that_drops_privileges_late_still_multiplexes, .needs = is_root, .seconds = 90) {
    start_all(CROWD, sleep_forever, 0);
    OK(setgid(NOBODY) || setuid(NOBODY));
    start_all(CROWD, get_byte, tcp_pair().near);
    settle();
    AWAIT(kernel_threads() <= gomaxprocs() + SPARE_THREADS);
}

static long be_nice_and_sleep(long unused) {
    OK(setpriority(PRIO_PROCESS, 0, NICEST));
    return sleep_forever(0);
}

TEST(threads_that_make_the_same_change_share_kernel_threads, .seconds = 90) {
    start_all(2 * CROWD, be_nice_and_sleep, 0);
    settle();
    AWAIT(kernel_threads() <= 2 * (gomaxprocs() + SPARE_THREADS));
}

static long belongs_to_root(const char *status) {
    return field(status, "Uid:") == 0;
}

TEST(setuid_waits_for_kernel_threads_that_were_already_ending, .rows = 20, .needs = is_root) {
    EXPECT_EQ(in_thread(run_nice_threads, 2), 2);
    OK(setuid(NOBODY));
    OK(sum_over_kernel_threads(getpid(), belongs_to_root));
}
