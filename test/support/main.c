// Runs the tests that an executable declares with TEST. CK_RUN_CASE=name picks one; CK_VERBOSITY=verbose
// lists those that pass.
#include "test/support/support.h"

#include <libgen.h>
#include <stdarg.h>

enum { DEFAULT_SECONDS = 20 };

static struct test *tests, **last = &tests;
static pid_t test_process;

void test_register(struct test *test) {
    *last = test;
    last = &test->next;
}

void test_fail(const char *file, int line, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    if (getpid() != test_process) {
        dprintf(STDERR_FILENO, "%s:%d: in a child: %s\n", file, line, message);
        _exit(CHILD_FAILED);
    }
    _ck_assert_failed(file, line, "failed", "%s", message);
    abort();
}

// Drops the handlers of Check's runner, and whatever was ignored or blocked by those who started it.
static void start_clean(void) {
    sigset_t none;
    test_process = getpid();
    sigemptyset(&none);
    OK(sigprocmask(SIG_SETMASK, &none, NULL));
    for (int number = 1; number <= SIGRTMAX; number++)
        signal(number, SIG_DFL);
    set_limit(RLIMIT_CORE, 0);
}

// A preloaded thread library takes over at the first thread.
static void have_a_thread(void) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, do_nothing, NULL));
    OK(pthread_join(thread, NULL));
}

static void add(Suite *suite, const struct test *test) {
    if (test->needs && !test->needs()) {
        printf("skipped, as this machine or user cannot run it: %s\n", test->check.name);
        return;
    }
    TCase *tcase = tcase_create(test->check.name);
    tcase_set_timeout(tcase, test->seconds ? test->seconds : DEFAULT_SECONDS);
    tcase_add_checked_fixture(tcase, start_clean, NULL);
    if (!test->threadless)
        tcase_add_checked_fixture(tcase, have_a_thread, NULL);
    tcase_add_loop_test_raise_signal(tcase, &test->check, test->signal, 0, test->rows ? test->rows : 1);
    suite_add_tcase(suite, tcase);
}

// Check reports a row by its number alone.
static void name_failed_rows(SRunner *runner) {
    TestResult **results = srunner_results(runner);
    for (const struct test *test = tests; test; test = test->next) {
        int row = 0;
        for (int i = 0; test->row_name && i < srunner_ntests_run(runner); i++) {
            if (strcmp(tr_tcname(results[i]), test->check.name) != 0)
                continue;
            if (tr_rtype(results[i]) != CK_PASS)
                printf("%s:%d is %s\n", test->check.name, row, test->row_name(row));
            row++;
        }
    }
    free(results);
}

int main(__attribute__((unused)) int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    Suite *suite = suite_create(basename(argv[0]));
    for (const struct test *test = tests; test; test = test->next)
        add(suite, test);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    name_failed_rows(runner);
    int failed = srunner_ntests_failed(runner), ran = srunner_ntests_run(runner);
    srunner_free(runner);
    enum { MESON_SKIPPED = 77 };
    return ran == 0 ? MESON_SKIPPED : failed != 0;
}
