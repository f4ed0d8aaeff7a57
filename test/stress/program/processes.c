// Steps that start processes from a worker, while the others carry on. A child holds copies of their
// descriptors, which may delay the end of a stream, but it never waits for a step other than its own.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/stress/program/program.h"

static void expect_exit(pid_t child, int code) {
    int status = -1;
    EXPECT_EQ(RETRY(RESTARTS, waitpid(child, &status, 0)), child);
    EXPECT_EQ(status, W_EXITCODE(code, 0));
}

static void *answer_parent(void *argument) {
    int fd = *(int *)argument;
    locks_exercise_shared();
    put_byte(fd, (char)(get_byte(fd) + 1));
    return NULL;
}

static void be_child(struct identity identity, int fd) {
    identity.tid = getpid();
    identity_verify(&identity);
    sigset_t pending;
    EXPECT(sigpending(&pending) == 0 && sigisemptyset(&pending));
    if (choose(2))
        join(spawn(answer_parent, &fd));
    else
        answer_parent(&fd);
}

static void fork_child(struct part *part) {
    int ends[2], code = 2 + roll(&part->agreed, 100);
    channel_open(CHANNEL_UNIX, ends);
    struct identity identity = identity_now();
    pid_t child = fork();
    EXPECT(child >= 0);
    if (child == 0) {
        be_child(identity, ends[1]);
        _exit(code);
    }
    EXPECT_OK(close(ends[1]));
    locks_exercise_shared();
    put_byte(ends[0], (char)code);
    EXPECT_EQ(get_byte(ends[0]), code + 1);
    EXPECT_OK(close(ends[0]));
    expect_exit(child, code);
}

static void spawn_child(struct part *part) {
    bool exists = roll(&part->agreed, 3) == 0;
    char *argv[] = {exists ? "/bin/false" : "/dev/null/missing", NULL};
    pid_t child;
    EXPECT_EQ(posix_spawn(&child, argv[0], NULL, NULL, argv, environ), exists ? 0 : ENOTDIR);
    if (exists)
        expect_exit(child, 1);
}

const struct step_kind process_steps[] = {
    {"fork", fork_child, 1, 1, 0, 1},
    {"posix-spawn", spawn_child, 1, 1, 0, 1},
    {0},
};
