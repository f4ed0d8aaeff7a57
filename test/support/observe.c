// Reads the kernel's view of the process in /proc.
#include "test/support/support.h"

#include <dirent.h>
#include <stdarg.h>
#include <sys/utsname.h>

const char *slurp(const char *format, ...) {
    // On the heap: as TLS it would add to the size of every thread.
    static _Thread_local char *text;
    enum { SIZE = 4 * PAGE };
    if (!text)
        text = malloc(SIZE);
    EXPECT(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, SIZE, format, arguments);
    va_end(arguments);

    int fd = open(text, O_RDONLY);
    if (fd < 0)
        return NULL;
    long size = read(fd, text, SIZE - 1);
    OK(close(fd));
    if (size < 0)
        return NULL;
    text[size] = '\0';
    return text;
}

long field(const char *text, const char *key) {
    const char *found = text ? strstr(text, key) : NULL;
    if (!found)
        FAIL("no \"%s\" in \"%s\"", key, text ? text : "(unreadable)");
    return strtol(found + strlen(key), NULL, 10);
}

long own_status(const char *key) {
    return field(slurp("/proc/self/status"), key);
}

long mapping_limit(void) {
    return field(slurp("/proc/sys/vm/max_map_count"), "");
}

long kernel_threads(void) {
    return own_status("Threads:");
}

long sum_over_kernel_threads(pid_t process, long (*measure)(const char *status)) {
    long sum = 0;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", process);
    DIR *directory = opendir(path);
    EXPECT(directory);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *status = entry->d_name[0] == '.' ? NULL : slurp("%s/%s/status", path, entry->d_name);
        if (status) // or the thread has just ended
            sum += measure(status);
    }
    closedir(directory);
    return sum;
}

static long is_running(const char *status) {
    return strstr(status, "State:\tR") || strstr(status, "State:\tD");
}

long running_kernel_threads(void) {
    return sum_over_kernel_threads(getpid(), is_running);
}

bool kernel_is_at_least(int major, int minor) {
    struct utsname system;
    char wanted[32];
    snprintf(wanted, sizeof wanted, "%d.%d", major, minor);
    return uname(&system) == 0 && strverscmp(system.release, wanted) >= 0;
}
