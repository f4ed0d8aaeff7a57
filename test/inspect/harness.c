// Processes, files and JSON for the inspection tests.
#include "test/inspect/harness.h"

#include <ftw.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

static char scratch[] = "/tmp/weft-inspect-XXXXXX";
static pid_t runner;

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *status,
                        __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *walk) {
    return remove(path);
}

__attribute__((constructor)) static void make_scratch(void) {
    runner = getpid();
    if (!mkdtemp(scratch) || chmod(scratch, 0755) != 0)
        abort();
}

__attribute__((destructor)) static void remove_scratch(void) {
    if (getpid() == runner)
        nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void enter_directory(void) {
    static char directory[sizeof scratch + 8];
    if (*directory)
        return;
    snprintf(directory, sizeof directory, "%s/XXXXXX", scratch);
    EXPECT(mkdtemp(directory));
    OK(chmod(directory, 0755));
    OK(chdir(directory));
    char *path = NULL;
    MUST(asprintf(&path, "%s:%s", BUILD_ROOT "/tools", getenv("PATH")));
    OK(setenv("PATH", path, 1));
    OK(setenv("LIBRARY", BUILD_ROOT "/libweft.so", 1));
    OK(setenv("SUBJECT", BUILD_ROOT "/test/inspect/subject", 1));
    OK(setenv("LC_ALL", "C.UTF-8", 1));
    OK(unsetenv("DEBUGINFOD_URLS"));
    free(path);
}

static pid_t spawn(const char *command, int in, int out, int err) {
    enter_directory();
    pid_t child = MUST(fork());
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // Yama lets only ancestors trace by default
        dup2(in, STDIN_FILENO);
        dup2(out, STDOUT_FILENO);
        dup2(err, STDERR_FILENO);
        execl("/bin/sh", "sh", "-c", command, NULL);
        _exit(EXIT_FAILURE);
    }
    return child;
}

static char *contents(int fd) {
    size_t size = MUST(lseek(fd, 0, SEEK_END));
    char *text = calloc(1, size + 1);
    EXPECT_EQ(pread(fd, text, size, 0), size);
    OK(close(fd));
    return text;
}

struct result shell(const char *format, ...) {
    char *command = NULL;
    va_list arguments;
    va_start(arguments, format);
    MUST(vasprintf(&command, format, arguments));
    va_end(arguments);
    int in = MUST(open("/dev/null", O_RDONLY | O_CLOEXEC));
    int out = MUST(memfd_create("out", MFD_CLOEXEC)), err = MUST(memfd_create("err", MFD_CLOEXEC));
    int status = finish_child(spawn(command, in, out, err));
    OK(close(in));
    free(command);
    return (struct result){status, contents(out), contents(err)};
}

struct subject launch(const char *command) {
    int in[2], out[2];
    OK(pipe2(in, O_CLOEXEC));
    OK(pipe2(out, O_CLOEXEC));
    struct subject subject = {.pid = spawn(command, in[0], out[1], STDERR_FILENO),
                              .to = fdopen(in[1], "w"),
                              .from = fdopen(out[0], "r")};
    OK(close(in[0]));
    OK(close(out[1]));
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
        if (figure(stat, "parked_by_reason", "read") >= READERS + 3 &&
            figure(stat, "parked_by_reason", "sleep") &&
            figure(stat, "parked_by_reason", "futex") + figure(stat, "parked_by_reason", "condvar") &&
            figure(stat, "blocked_by_call", "flock") == LOCKERS)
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
    AWAIT(strstr(shell("weft stacks %d", subject.pid).out, "spin_forever"));
    tell(&subject, 'c');
    EXPECT_EQ(finish_child(subject.pid), -SIGILL);
    OK(shell("test -f core || mv core.* core").status);
}

json_t *parse(struct result result) {
    json_error_t error;
    json_t *value = json_loads(result.out, JSON_REJECT_DUPLICATES, &error);
    if (result.status != 0 || !value)
        FAIL("status %d, %s: %.500s%.500s", result.status, error.text, result.err, result.out);
    return value;
}

json_t *stat_of(const struct subject *subject) {
    return parse(shell("weft stat %d --json", subject->pid));
}

long figure(json_t *object, const char *key, const char *part) {
    json_t *value = json_object_get(object, key);
    return json_integer_value(part ? json_object_get(value, part) : value);
}

const char *text_at(json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

void expect_in(const char *file, int line, const char *text, const char *part) {
    if (!strstr(text, part))
        test_fail(file, line, "expected \"%s\" in: %.1500s", part, text);
}
