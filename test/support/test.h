// Declares Check tests, and the assertions that they use. main.c runs each test in a process of its own.
#pragma once

#include <check.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#ifdef __cplusplus
// C++17 has no designated initialisers; g++ accepts them, but warns of the members that TEST leaves out.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
extern "C" {
#endif

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct test {
    TTest check;
    int rows;                     // a loop test: runs once for each `row` below this
    const char *(*row_name)(int); // names the row in a failure
    int signal;                   // the test passes only by dying of this signal
    int seconds;                  // the time limit, if the default is too short
    bool threadless;              // starts in a process that has never had a second thread
    bool (*needs)(void);          // the test is reported as skipped unless this holds
    struct test *next;
};

void test_register(struct test *test);

// TEST(name, .option = value, ...) { body }
#define TEST(name, ...)                                                                                      \
    static void name(int row);                                                                               \
    __attribute__((constructor)) static void register_##name(void) {                                         \
        static struct test test = {.check = {#name, name, __FILE__, __LINE__}, __VA_ARGS__};                 \
        test_register(&test);                                                                                \
    }                                                                                                        \
    static void name(__attribute__((unused)) int row)

// Check's own assertions lock and write a file even when they hold. These do nothing until they fail, so they
// keep errno, are no cancellation points, and work in any thread, signal handler or forked child.
__attribute__((noreturn, format(printf, 3, 4))) void test_fail(const char *file, int line, const char *format,
                                                               ...);

// A forked child that fails exits with this, which no test expects.
enum { CHILD_FAILED = 113 };

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define EXPECT(condition) ((condition) ? (void)0 : FAIL("expected %s (errno %d)", #condition, errno))

#define EXPECT_COMPARE(left, relation, right)                                                                \
    do {                                                                                                     \
        long left_ = (long)(left), right_ = (long)(right);                                                   \
        if (!(left_ relation right_))                                                                        \
            FAIL("expected %s %s %s, with %ld and %ld (errno %d)", #left, #relation, #right, left_, right_,  \
                 errno);                                                                                     \
    } while (0)
#define EXPECT_EQ(left, right) EXPECT_COMPARE(left, ==, right)
#define EXPECT_LE(left, right) EXPECT_COMPARE(left, <=, right)
#define EXPECT_GE(left, right) EXPECT_COMPARE(left, >=, right)
#define EXPECT_TEXT(got, wanted)                                                                             \
    (strcmp(got, wanted) == 0 ? (void)0 : FAIL("expected \"%s\", got \"%s\"", wanted, got))

// The call returns 0.
#define OK(call) EXPECT_EQ(call, 0)

// The call returns -1 and sets errno to `error`.
#define EXPECT_ERROR(call, error)                                                                            \
    do {                                                                                                     \
        long result_ = (long)(call);                                                                         \
        if (result_ != -1 || errno != (error))                                                               \
            FAIL("expected %s to give %s, got %ld (errno %d)", #call, #error, result_, errno);               \
    } while (0)

// The call's result, which must not be negative.
#define MUST(call) test_must((call), #call, __FILE__, __LINE__)
static inline long test_must(long result, const char *call, const char *file, int line) {
    if (result < 0)
        test_fail(file, line, "%s failed (errno %d)", call, errno);
    return result;
}

// Sleeps until the condition holds. The test's time limit is the only bound, so load cannot fail it.
#define AWAIT(condition)                                                                                     \
    while (!(condition))                                                                                     \
    nap(1)

// Sleeps for at least this long, whatever signals arrive.
void nap(long milliseconds);

#ifdef __cplusplus
}
#endif
