// Runs programs and matches their output, for the tests that only make sense under Weft.
#include "test/behaviour/launch.h"

#include <regex.h>

static int out, err;

static long execute(long argument) {
    static const char *const names[] = {"GOMAXPROCS", "WEFT",       "WEFT_REQUIRE",
                                        "WEFT_ONLY",  "WEFT_DEBUG", "WEFT_MAXTHREADS"};
    const struct launch *how = (const struct launch *)argument;
    for (size_t i = 0; i < COUNT(names); i++)
        OK(unsetenv(names[i]));
    OK(setenv("GOMAXPROCS", "2", true)); // so that counts of kernel threads do not depend on the machine
    for (size_t i = 0; i < COUNT(how->settings) && how->settings[i]; i++)
        OK(putenv((char *)how->settings[i]));
    if (how->prepare)
        how->prepare();
    MUST(dup2(out, STDOUT_FILENO));
    MUST(dup2(err, STDERR_FILENO));
    return MUST(execvp(how->command[0], (char *const *)how->command));
}

static const char *contents(int fd) {
    const char *text = slurp("/proc/self/fd/%d", fd);
    EXPECT(text);
    return strdup(text);
}

struct outcome launch(struct launch how) {
    if (!how.command[0])
        how.command[0] = SUBJECT;
    out = temporary_file();
    err = temporary_file();
    int status = in_child(execute, (long)&how);
    return (struct outcome){status, contents(out), contents(err)};
}

static bool find(const char *text, const char *pattern, int flags, regmatch_t *match) {
    regex_t expression;
    OK(regcomp(&expression, pattern, REG_EXTENDED | flags));
    bool found = regexec(&expression, text, 1, match, 0) == 0;
    regfree(&expression);
    return found;
}

void expect_match(const char *text, const char *pattern) {
    regmatch_t match;
    if (!find(text, pattern, 0, &match) || match.rm_so != 0 || text[match.rm_eo] != '\0')
        FAIL("expected /%s/, got \"%s\"", pattern, text);
}

void expect_line(const char *text, const char *pattern) {
    if (!find(text, pattern, REG_NEWLINE, &(regmatch_t){0}))
        FAIL("expected a line with /%s/, got \"%s\"", pattern, text);
}

void expect_outcome(struct outcome outcome, const char *line, const char *errors) {
    char pattern[64];
    if (outcome.status != 0)
        FAIL("the program ended with %d: %s", outcome.status, outcome.err);
    snprintf(pattern, sizeof pattern, "%s\n", line);
    expect_match(outcome.out, pattern);
    expect_match(outcome.err, errors);
}
