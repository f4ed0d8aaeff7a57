// The C++ library's own use of futexes.
#include "test/support/support.h"

#include <atomic>
#include <future>
#include <thread>

namespace {

TEST(a_future_times_out_and_then_delivers) {
    std::promise<int> promise;
    std::future<int> future = promise.get_future();
    EXPECT(future.wait_for(std::chrono::milliseconds(5)) == std::future_status::timeout);
    std::thread setter([&] {
        nap(5);
        promise.set_value(9);
    });
    EXPECT_EQ(future.get(), 9);
    setter.join();
}

std::atomic<int> initialisations;

long use_slow_static(long) {
    static int value = (nap(20), ++initialisations);
    return value;
}

TEST(a_static_is_initialised_once_while_others_wait) {
    struct task *first = start(use_slow_static, 0), *second = start(use_slow_static, 0);
    EXPECT_EQ(use_slow_static(0) + finish(first) + finish(second), 3);
}

} // namespace
