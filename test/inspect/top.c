// `weft top`, in a terminal that tmux provides.
#include "test/inspect/control.h"

#define TMUX "tmux -u -S tmux.socket -f /dev/null "

// The session ends with the subject, so that a failed test leaves no server behind.
static void open_top(const struct subject *subject) {
    RUN(0,
        TMUX "new-session -d -x 100 -y 40 'weft top %d --every 0.1; echo status $?; "
             "tail --pid %d -s 0.1 -f /dev/null'",
        subject->pid, getpid());
}

static const char *await_screen(const char *pattern) {
    for (;; nap(20)) {
        if (matches(RUN(0, TMUX "capture-pane -p"), pattern))
            return out;
    }
}

TEST(top_shows_the_busiest_thread_first) {
    struct subject subject = start_subject("spinner");
    open_top(&subject);
    await_screen("NAME .*\n +[0-9]+ spinner +[1-9][0-9]* .* running");
    await_screen("P[0-9]+\\.[01] +\\[\\|+ *\\] +[1-9][0-9]*%");
    const char *screen = await_screen("reader .* parked .* read fd 100 pipe:");
    EXPECT_IN(screen, "29 threads: ");
    await_screen("locker .* in-kernel .* flock");
    await_screen("waiter .* (futex|condvar) 0x");
    await_screen("\\\\x1b\\[2J\"\\\\\\\\x0a.* parked .* sleep");

    RUN(0, TMUX "resize-window -x 30 -y 12 \\; send-keys Down");
    await_screen("NAME.*\n +[0-9]+ ([^s]|s[^p]).*\n");
    RUN(0, TMUX "send-keys q");
    await_screen("^status 0$");
}

TEST(top_leaves_its_message_on_the_screen_when_the_process_exits) {
    struct subject subject = start_subject("");
    open_top(&subject);
    await_screen("28 threads");
    OK(fclose(subject.to));
    EXPECT_IN(await_screen("^status 1$"), "has exited");
}

TEST(top_needs_a_terminal) {
    struct subject subject = start_subject("");
    RUN(1, "weft top %d", subject.pid);
    EXPECT_IN(errors, "needs a terminal");
}
