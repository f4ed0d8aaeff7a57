// Workloads that use the C++ standard library's threads.
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>

#include "test/bench/programs/take_turns.hpp"
#include "test/bench/programs/workloads.h"

static void future(long count) {
    for (long i = 0; i < count; i++)
        require(std::async(std::launch::async, [i] { return i; }).get() == i, "the future's value");
}

const struct workload standard_workloads[] = {
    {"std-condvar", "ns per hand-over through std::condition_variable",
     take_turns<std::thread, std::mutex, std::condition_variable>, nullptr, 0},
    {"future", "ns per std::async and std::future::get", future, nullptr, 0},
    {},
};
