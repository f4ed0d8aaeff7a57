// The workloads on Boost.Fiber, with its default scheduler, which runs on one core.
#include <boost/fiber/all.hpp>
#include <memory>

#include "test/bench/harness.h"
#include "test/bench/programs/take_turns.hpp"

namespace fibers = boost::fibers;

static void create_join(long count) {
    fibers::pooled_fixedsize_stack stacks;
    for (long i = 0; i < count; i++)
        fibers::fiber(std::allocator_arg, stacks, [] {}).join();
}

static void future(long count) {
    for (long i = 0; i < count; i++)
        require(fibers::async([i] { return i; }).get() == i, "the future's value");
}

int main(int argc, char **argv) {
    static const workload workloads[] = {
        {"condvar", "ns per hand-over through a mutex and a condition variable",
         take_turns<fibers::fiber, fibers::mutex, fibers::condition_variable>, nullptr, 0},
        {"create-join", "ns to create and join a fiber", create_join, nullptr, 0},
        {"future", "ns per async and get", future, nullptr, 0},
        {},
    };
    const workload *tables[] = {workloads, nullptr};
    return harness_main(argc, argv, tables);
}
