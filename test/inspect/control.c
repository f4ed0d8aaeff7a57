// Starts the subject, talks to it and reaches into its memory.
#include "test/inspect/control.h"

#include <sys/uio.h>

struct subject launch(const char *command) {
    struct subject subject = {0};
    subject.pid = shell_converse(command, &subject.to, &subject.from);
    char line[32];
    EXPECT(fgets(line, sizeof line, subject.from));
    subject.root = strtoul(line, NULL, 16);
    return subject;
}

void await_blocked(const struct subject *subject) {
    for (;; nap(5)) {
        json_t *stat = stat_of(subject);
        EXPECT_TEXT(text_at(stat, "status"), "active");
        // The readers, the diver, the signalled thread and the one that obeys stdin.
        if (figure(stat, "parked_by_reason.read") >= READERS + 3 && figure(stat, "parked_by_reason.sleep") &&
            figure(stat, "parked_by_reason.futex") + figure(stat, "parked_by_reason.condvar") &&
            figure(stat, "blocked_by_call.flock") == LOCKERS)
            return;
    }
}

struct subject start_subject(const char *words) {
    char command[128];
    snprintf(command, sizeof command, "exec weft run --require --procs 2 -- \"$SUBJECT\" %d %s", READERS,
             words);
    struct subject subject = launch(command);
    await_blocked(&subject);
    return subject;
}

void tell(const struct subject *subject, char command) {
    EXPECT(fputc(command, subject->to) != EOF && fflush(subject->to) == 0);
}

void expect_running(const struct subject *subject) {
    tell(subject, '.');
    EXPECT_EQ(fgetc(subject->from), '.');
}

void freeze(const struct subject *subject) {
    OK(kill(subject->pid, SIGSTOP));
    EXPECT_EQ(waitpid(subject->pid, NULL, WUNTRACED), subject->pid);
}

unsigned long peek(const struct subject *subject, unsigned long address) {
    unsigned long value = 0;
    struct iovec local = {&value, sizeof value}, remote = {(void *)address, sizeof value};
    EXPECT_EQ(process_vm_readv(subject->pid, &local, 1, &remote, 1, 0), sizeof value);
    return value;
}

void poke(const struct subject *subject, unsigned long address, unsigned long value, size_t size) {
    struct iovec local = {&value, size}, remote = {(void *)address, size};
    EXPECT_EQ(process_vm_writev(subject->pid, &local, 1, &remote, 1, 0), size);
}

bool has_namespaces(void) {
    return is_root() && system("unshare --pid --mount --fork true 2>/dev/null") == 0; // NOLINT(cert-env33-c)
}

bool dumps_core_here(void) {
    struct rlimit limit;
    const char *pattern = slurp("/proc/sys/kernel/core_pattern");
    return pattern && strcmp(pattern, "core\n") == 0 && getrlimit(RLIMIT_CORE, &limit) == 0 &&
           limit.rlim_max == RLIM_INFINITY;
}

void make_core(void) {
    char command[160];
    snprintf(command, sizeof command,
             "ulimit -c unlimited; ulimit -s 1024; cp \"$SUBJECT\" .; exec weft run --require -- ./subject "
             "%d spinner",
             READERS);
    struct subject subject = launch(command);
    await_blocked(&subject);
    AWAIT(strstr(RUN(ANY_STATUS, "weft stacks %d", subject.pid), "spin_forever"));
    tell(&subject, 'c');
    EXPECT_EQ(finish_child(subject.pid), -SIGILL);
    RUN(0, "test -f core || mv core.* core");
}

json_t *stat_of(const struct subject *subject) {
    return parse(RUN(0, "weft stat %d --json", subject->pid));
}
