// Every blocking call, under each thing that can happen to it: release, signals, a jump, cancellation.
#include "test/behaviour/calls.h"

#include <setjmp.h>

static void expect_still_blocked(struct task *task) {
    settle();
    if (is_done(task))
        FAIL("the call ended early with %ld (errno %d)", task->result, task->error);
}

static void let_go(struct scene *scene, struct task *task) {
    if (!scene->call->release) {
        cancel(task);
        return;
    }
    scene->call->release(scene);
    EXPECT_EQ(finish(task), 1);
}

static void signal_blocked_call(int row, int number, int flags, bool resumes) {
    record(number, flags);
    struct scene *scene = set_scene(row);
    struct task *task = start_blocked(play, (long)scene);
    pid_t id = task->id;
    if (resumes) {
        OK(pthread_kill(task->thread, number));
        AWAIT(deliveries(number));
        expect_still_blocked(task);
        let_go(scene, task);
    } else {
        interrupt(task, number);
        EXPECT_ERROR(finish(task), EINTR);
    }
    EXPECT_EQ(last_taker(number), id);
}

TEST(a_call_blocks_until_it_is_released, EVERY_CALL) {
    struct scene *scene = set_scene(row);
    let_go(scene, start_blocked(play, (long)scene));
}

TEST(a_handler_interrupts_a_call, EVERY_CALL) {
    signal_blocked_call(row, SIGUSR1, 0, calls[row].flags & PERSISTS);
}

TEST(sa_restart_resumes_only_the_calls_that_restart, EVERY_CALL) {
    signal_blocked_call(row, SIGUSR1, SA_RESTART, calls[row].flags & (PERSISTS | RESTARTS));
}

TEST(ignored_and_blocked_signals_do_not_interrupt, EVERY_CALL) {
    static const int numbers[] = {SIGUSR1, SIGUSR2, SIGURG, SIGWINCH};
    signal(SIGUSR1, SIG_IGN);
    record(SIGUSR2, 0);
    block(SIGUSR2);
    struct scene *scene = set_scene(row);
    struct task *task = start_blocked(play, (long)scene);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        OK(pthread_kill(task->thread, numbers[i]));
        OK(kill(getpid(), numbers[i]));
    }
    expect_still_blocked(task);
    let_go(scene, task);
    EXPECT_EQ(deliveries(SIGUSR2), 0);
}

static sigjmp_buf escape;

static void jump_out(int number, siginfo_t *info, void *context) {
    siglongjmp(escape, 1);
}

static long play_until_jump(long scene) {
    if (sigsetjmp(escape, true) == 0)
        FAIL("the call gave %ld", play(scene));
    EXPECT(!is_blocked(SIGUSR1));
    nap(1); // nothing of the abandoned wait may disturb the next
    return 0;
}

TEST(a_handler_can_jump_out_of_a_call, EVERY_CALL) {
    handle(SIGUSR1, jump_out, SA_RESTART);
    struct scene *scene = set_scene(row);
    struct task *task = start_blocked(play_until_jump, (long)scene);
    OK(pthread_kill(task->thread, SIGUSR1));
    OK(finish(task));
    if (scene->call->release && !(calls[row].flags & PERSISTS)) // glibc's own objects do not survive a jump
        scene->call->release(scene);
    nap(1);
}

static atomic_int cleanups;

static void count_cleanup(void *unused) {
    cleanups++;
}

static long play_with_cleanup(long scene) {
    static long result;
    pthread_cleanup_push(count_cleanup, NULL);
    result = play(scene);
    pthread_cleanup_pop(false);
    return result;
}

TEST(deferred_cancellation_acts_only_at_cancellation_points, EVERY_CALL) {
    struct scene *scene = set_scene(row);
    struct task *task = start_blocked(play_with_cleanup, (long)scene);
    if (calls[row].flags & CANCELS) {
        cancel(task);
        EXPECT_EQ(cleanups, 1);
        return;
    }
    OK(pthread_cancel(task->thread));
    settle();
    // Newer glibc signals the thread in any case, which ends the calls that never restart.
    if (is_done(task) && !(calls[row].flags & (RESTARTS | PERSISTS)))
        EXPECT_ERROR(finish(task), EINTR);
    else
        let_go(scene, task);
    EXPECT_EQ(cleanups, 0);
}

static long play_cancellable_anywhere(long scene) {
    OK(pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL));
    return play_with_cleanup(scene);
}

TEST(asynchronous_cancellation_ends_any_call, EVERY_CALL) {
    cancel(start_blocked(play_cancellable_anywhere, (long)set_scene(row)));
    EXPECT_EQ(cleanups, 1);
}
