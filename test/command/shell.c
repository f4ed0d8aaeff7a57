// The shell, the scratch directory and JSON for the command's tests.
#include "test/command/shell.h"

#include <arpa/inet.h>
#include <ftw.h>
#include <stdarg.h>
#include <sys/prctl.h>

char out[OUTPUT_LIMIT], errors[OUTPUT_LIMIT];

static char directory[] = "/tmp/weft-test-XXXXXX";
static int port_socket = -1;
static int running;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_directory(void) {
    nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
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

int shell_port_socket(void) {
    if (port_socket >= 0)
        return port_socket;
    const char *weft = getenv("WEFT_COMMAND");
    if (!weft)
        FAIL("run this through `meson test`");
    char *path = NULL;
    MUST(asprintf(&path, "%.*s:%s", (int)(strrchr(weft, '/') - weft), weft, getenv("PATH")));
    setenv("PATH", path, 1);
    free(path);
    EXPECT(mkdtemp(directory));
    atexit(remove_directory);
    OK(chdir(directory));
    OK(prctl(PR_SET_CHILD_SUBREAPER, 1)); // whatever a command leaves behind becomes this process's child
    reserve_port();
    return port_socket;
}

static pid_t spawn(const char *prefix, const char *command) {
    shell_port_socket();
    char *script = NULL;
    MUST(asprintf(&script, "%s%s", prefix, command));
    pid_t pid = MUST(fork());
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execlp("sh", "sh", "-c", script, NULL);
        _exit(CHILD_FAILED);
    }
    free(script);
    running++;
    return pid;
}

static void read_all(const char *path, char *text) {
    FILE *file = fopen(path, "re");
    EXPECT(file);
    text[fread(text, 1, OUTPUT_LIMIT - 1, file)] = '\0';
    fclose(file);
}

// Each process writes to files named after it.
static const char REDIRECT[] = "exec </dev/null >.$$.out 2>.$$.errors; ";

pid_t shell_start(const char *command) {
    char prefix[sizeof REDIRECT + sizeof "exec "];
    snprintf(prefix, sizeof prefix, "%sexec ", REDIRECT);
    return spawn(prefix, command);
}

int shell_finish(pid_t pid) {
    int status = finish_child(pid);
    running--;
    char path[32];
    snprintf(path, sizeof path, ".%d.out", pid);
    read_all(path, out);
    snprintf(path, sizeof path, ".%d.errors", pid);
    read_all(path, errors);
    if (running == 0 && status != -SIGKILL && waitpid(-1, NULL, WNOHANG) != -1)
        FAIL("a process was left behind");
    return status;
}

void shell_run(const char *file, int line, int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *command = NULL;
    MUST(vasprintf(&command, format, arguments));
    va_end(arguments);
    int got = shell_finish(spawn(REDIRECT, command));
    if (got != status)
        test_fail(file, line, "status %d, not %d: %.700s %.1500s", got, status, errors, out);
    free(command);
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

json_t *parse(const char *text) {
    json_error_t error;
    json_t *root = json_loads(text, 0, &error);
    if (!root)
        FAIL("%s in: %.500s", error.text, text);
    return root;
}

json_t *parse_file(const char *path) {
    static char text[OUTPUT_LIMIT];
    read_all(path, text);
    return parse(text);
}

json_t *at(json_t *root, const char *path) {
    for (const char *step = path; *step; step += *step == '.') {
        size_t length = strcspn(step, ".");
        root = json_is_array(root) ? json_array_get(root, strtoul(step, NULL, 10))
                                   : json_object_getn(root, step, length);
        if (!root)
            FAIL("the JSON has no %s", path);
        step += length;
    }
    return root;
}

double number_at(json_t *root, const char *path) {
    json_t *value = at(root, path);
    if (!json_is_number(value))
        FAIL("%s is not a number", path);
    return json_number_value(value);
}

const char *string_at(json_t *root, const char *path) {
    const char *text = json_string_value(at(root, path));
    if (!text)
        FAIL("%s is not a string", path);
    return text;
}
