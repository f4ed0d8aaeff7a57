// Checks the bound on kernel threads.
#include "test/behaviour/few_threads.h"

#include "test/support/support.h"

long gomaxprocs(void) {
    return field(getenv("GOMAXPROCS"), "");
}

void expect_few_kernel_threads(void) {
    EXPECT_LE(kernel_threads(), gomaxprocs() + SPARE_THREADS);
}
