// The clock, interruption and the progress line.
#include "tools/measure/watch.h"

#include "tools/text.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { BAR_WIDTH = 16, DEFAULT_COLUMNS = 80 };

static volatile sig_atomic_t interruption;
static char *task;

double watch_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void note_signal(int number) {
    interruption = number;
}

void watch_signals(void) {
    struct sigaction note = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    struct sigaction hangup;
    sigaction(SIGINT, &note, NULL);
    sigaction(SIGTERM, &note, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) // nohup
        sigaction(SIGHUP, &note, NULL);
    signal(SIGCHLD, SIG_DFL); // if it was inherited as ignored, children would leave no status
}

int watch_interrupted(void) {
    return interruption;
}

bool watch_wait(int fd, double seconds) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)(seconds * 1000)) > 0;
}

void watch_task(double fraction, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *name = text_vformat(format, arguments);
    va_end(arguments);
    int done = (int)(fraction * BAR_WIDTH);
    free(task);
    task = text_format("[%-*.*s] %s: ", BAR_WIDTH, done, "################", name);
    free(name);
}

void watch_step(const char *format, ...) {
    if (!text_is_terminal(stderr))
        return;
    va_list arguments;
    va_start(arguments, format);
    char *step = text_vformat(format, arguments);
    va_end(arguments);
    char *line = text_format("%s%s", task ? task : "", step);
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    // A line that wrapped could not be erased.
    fprintf(stderr, "%s%.*s", text_erase_line(stderr), (size.ws_col ? size.ws_col : DEFAULT_COLUMNS) - 1,
            line);
    free(line);
    free(step);
}

void watch_clear(void) {
    fputs(text_erase_line(stderr), stderr);
}
