// Starts and ends child processes.
#include "test/support/support.h"

pid_t start_child(job *run, long argument) {
    pid_t child = MUST(fork());
    if (child == 0)
        _exit((int)run(argument));
    return child;
}

int finish_child(pid_t child) {
    int status = 0;
    EXPECT_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == CHILD_FAILED)
        FAIL("a child failed; its message is on stderr");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

int in_child(job *run, long argument) {
    return finish_child(start_child(run, argument));
}
