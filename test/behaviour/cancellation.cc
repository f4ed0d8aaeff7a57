// Unwinding a thread's stack: cancellation, pthread_exit and exceptions.
#include "test/support/support.h"

#include <atomic>
#include <cxxabi.h>
#include <future>
#include <stdexcept>
#include <thread>
#include <vector>

namespace {

std::atomic<int> destroyed;
std::atomic<bool> ready, proceed;

struct Witness {
    ~Witness() {
        nap(1); // destructors may block, even while the thread is being cancelled
        destroyed++;
    }
};

long read_with_witnesses(long fd) {
    thread_local Witness of_thread;
    Witness of_frame;
    return get_byte(fd);
}

TEST(cancelling_a_blocked_call_runs_destructors) {
    cancel(start_blocked(read_with_witnesses, tcp_pair().near));
    EXPECT_EQ(destroyed, 2);
}

TEST(a_cancelled_read_consumes_nothing) {
    struct pair pair = tcp_pair();
    cancel(start_blocked(get_byte, pair.near));
    put(pair.far, "a");
    EXPECT_EQ(get_byte(pair.near), 'a');
}

long spin_cancellably(long) {
    Witness witness;
    OK(pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr));
    // Unwinding finds the destructor only from within a call that may throw.
    long (*volatile loop)(long) = [](long) {
        ready = true;
        return spin(0);
    };
    return loop(0);
}

TEST(asynchronous_cancellation_ends_a_loop_and_runs_destructors) {
    struct task *task = start(spin_cancellably, 0);
    AWAIT(ready);
    cancel(task);
    EXPECT_EQ(destroyed, 1);
}

long put_off_cancellation(long) {
    OK(pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr));
    ready = true;
    AWAIT(proceed);
    OK(pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr));
    pthread_testcancel();
    return 0;
}

TEST(cancellation_waits_until_it_is_enabled) {
    struct task *task = start(put_off_cancellation, 0);
    void *result = nullptr;
    AWAIT(ready);
    OK(pthread_cancel(task->thread));
    nap(10);
    EXPECT_EQ(pthread_tryjoin_np(task->thread, nullptr), EBUSY);
    proceed = true;
    OK(pthread_join(task->thread, &result));
    EXPECT(result == PTHREAD_CANCELED);
}

TEST(a_thread_can_be_cancelled_before_it_runs) {
    for (int i = 0; i < 200; i++) {
        pthread_t thread;
        void *result = nullptr;
        auto body = [](void *) { return reinterpret_cast<void *>(sleep_forever(0)); };
        OK(pthread_create(&thread, nullptr, body, nullptr));
        OK(pthread_cancel(thread));
        OK(pthread_join(thread, &result));
        EXPECT(result == PTHREAD_CANCELED);
    }
}

long catch_cancellation(long) {
    try {
        return sleep_forever(0);
    } catch (abi::__forced_unwind &) {
        proceed = true;
        throw;
    }
}

TEST(cancellation_can_be_caught_and_thrown_again) {
    cancel(start_blocked(catch_cancellation, 0));
    EXPECT(proceed);
}

pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

long wait_on_condition(long) {
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    struct Unlocker {
        ~Unlocker() {
            OK(pthread_mutex_unlock(&mutex));
        }
    } unlocker;
    OK(pthread_mutex_lock(&mutex));
    for (;;)
        pthread_cond_wait(&never, &mutex);
}

TEST(a_cancelled_condition_wait_takes_its_mutex_back) {
    cancel(start_blocked(wait_on_condition, 0));
    OK(pthread_mutex_trylock(&mutex));
}

TEST(cancelling_a_joiner_leaves_its_target_joinable) {
    struct task *target = start(sleep_forever, 0);
    cancel(start_blocked([](long thread) -> long { return pthread_join(thread, nullptr); }, target->thread));
    cancel(target);
}

TEST(pthread_exit_runs_destructors) {
    std::thread([] {
        Witness witness;
        pthread_exit(nullptr);
    }).join();
    EXPECT_EQ(destroyed, 1);
}

long rethrow_after_sleeping(long value) {
    try {
        try {
            Witness witness;
            throw std::runtime_error(std::to_string(value));
        } catch (...) {
            nap(1);
            throw;
        }
    } catch (const std::runtime_error &error) {
        return std::stol(error.what());
    }
}

TEST(an_exception_in_flight_belongs_to_its_thread) {
    std::vector<std::future<long>> results(20);
    for (size_t i = 0; i < results.size(); i++)
        results[i] = std::async(std::launch::async, rethrow_after_sleeping, i);
    for (size_t i = 0; i < results.size(); i++)
        EXPECT_EQ(results[i].get(), i);
}

} // namespace
