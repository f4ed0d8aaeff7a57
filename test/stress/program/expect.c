// Judges outcomes, and ends the program at the first that is not allowed.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test/stress/program/program.h"

// It takes no lock, because it may be called from a handler or a forked child.
void fail(const char *file, int line, const char *format, ...) {
    int error = errno;
    char message[256], report[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(report, sizeof report, "%s:%d: in %s: %s (errno %d)\n", file, line, self.activity, message,
             error);
    if (write(STDERR_FILENO, report, strlen(report)) < 0)
        abort();
    _exit(1);
}

void expect_equal(const char *file, int line, const char *expression, long got, long wanted) {
    if (got != wanted)
        fail(file, line, "%s is %ld, not %ld", expression, got, wanted);
}

bool eintr_is_allowed(enum eintr_rule rule, const struct self *before) {
    return rule == UNEXPLAINED || self.interruptions != before->interruptions ||
           (rule == NEVER_RESTARTS && self.handlers_run != before->handlers_run);
}
