// The shell and the scratch directory for the tests of the weft command.
#include "test/command/shell.h"

#include <arpa/inet.h>
#include <ftw.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/stat.h>

char *out, *errors;

static char scratch[] = "/tmp/weft-test-XXXXXX";
static pid_t runner;
static int port_socket = -1;
static int running;

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *status,
                        __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *walk) {
    return remove(path);
}

// The runner owns the directory, so that a test that is killed leaves no files. Other users may enter it.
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
    char directory[sizeof scratch + sizeof "/XXXXXX"];
    snprintf(directory, sizeof directory, "%s/XXXXXX", scratch);
    EXPECT(mkdtemp(directory));
    OK(chmod(directory, 0755));
    OK(chdir(directory));
}

// With SO_REUSEADDR a server can share the port with a socket that does not listen, and the kernel gives it
// to nobody else.
static void reserve_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    port_socket = MUST(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    set_option(port_socket, SOL_SOCKET, SO_REUSEADDR, 1);
    OK(bind(port_socket, (struct sockaddr *)&address, sizeof address));
    OK(getsockname(port_socket, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    char port[8];
    snprintf(port, sizeof port, "%d", ntohs(address.sin_port));
    setenv("PORT", port, 1);
}

void shell_prepare(void) {
    if (port_socket >= 0)
        return;
    const char *weft = getenv("WEFT_COMMAND");
    if (!weft)
        FAIL("run this through `meson test`");
    char *path = NULL;
    MUST(asprintf(&path, "%.*s:%s", (int)(strrchr(weft, '/') - weft), weft, getenv("PATH")));
    setenv("PATH", path, 1);
    free(path);
    OK(unsetenv("DEBUGINFOD_URLS"));
    enter_directory();
    OK(prctl(PR_SET_CHILD_SUBREAPER, 1)); // whatever a command leaves behind becomes this process's child
    reserve_port();
}

int shell_port_socket(void) {
    shell_prepare();
    return port_socket;
}

static pid_t spawn(const char *prefix, const char *command, int input, int output) {
    shell_prepare();
    char *script = NULL;
    MUST(asprintf(&script, "%s%s", prefix, command));
    pid_t pid = MUST(fork());
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // Yama lets only ancestors trace by default
        dup2(input, STDIN_FILENO);
        dup2(output, STDOUT_FILENO);
        execlp("sh", "sh", "-c", script, NULL);
        _exit(CHILD_FAILED);
    }
    free(script);
    running++;
    return pid;
}

// Each process writes to files named after it.
#define REDIRECT "exec </dev/null >.$$.out 2>.$$.errors; "

static char *read_stream(pid_t pid, const char *stream) {
    char path[32];
    snprintf(path, sizeof path, ".%d.%s", pid, stream);
    int fd = MUST(open(path, O_RDONLY | O_CLOEXEC));
    size_t size = MUST(lseek(fd, 0, SEEK_END));
    char *text = calloc(1, size + 1);
    EXPECT_EQ(pread(fd, text, size, 0), size);
    OK(close(fd));
    return text;
}

pid_t shell_start(const char *command) {
    return spawn(REDIRECT "exec ", command, STDIN_FILENO, STDOUT_FILENO);
}

int shell_finish(pid_t pid) {
    int status = finish_child(pid);
    running--;
    out = read_stream(pid, "out");
    errors = read_stream(pid, "errors");
    if (running == 0 && status != -SIGKILL && waitpid(-1, NULL, WNOHANG) != -1)
        FAIL("a process was left behind");
    return status;
}

char *shell_run(const char *file, int line, int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *command = NULL;
    MUST(vasprintf(&command, format, arguments));
    va_end(arguments);
    int got = shell_finish(spawn(REDIRECT, command, STDIN_FILENO, STDOUT_FILENO));
    if (got != status && status != ANY_STATUS)
        test_fail(file, line, "status %d, not %d: %.700s %.1500s", got, status, errors, out);
    free(command);
    return out;
}

pid_t shell_converse(const char *command, FILE **to, FILE **from) {
    int input[2], output[2];
    OK(pipe2(input, O_CLOEXEC));
    OK(pipe2(output, O_CLOEXEC));
    pid_t pid = spawn("", command, input[0], output[1]);
    OK(close(input[0]));
    OK(close(output[1]));
    *to = fdopen(input[1], "w");
    *from = fdopen(output[0], "r");
    return pid;
}

static bool accepts(void) {
    struct sockaddr_in address;
    OK(getsockname(port_socket, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    bool connected = connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
    close(fd);
    return connected;
}

pid_t shell_serve(const char *command) {
    pid_t pid = shell_start(command);
    while (!accepts()) {
        if (waitpid(pid, NULL, WNOHANG) != 0)
            FAIL("the server ended: %s", command);
        nap(5);
    }
    return pid;
}
