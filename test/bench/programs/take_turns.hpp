// The condition variable ping-pong, for any library with the standard's interface.
#pragma once

#include <mutex>

template <class Thread, class Mutex, class Condition>
void take_turns(long handovers) {
    Mutex mutex;
    Condition turn_changed;
    int turn = 0;
    auto player = [&](int side) {
        for (long i = 0; i < (handovers + 1) / 2; i++) {
            std::unique_lock<Mutex> held(mutex);
            turn_changed.wait(held, [&] { return turn == side; });
            turn = 1 - side;
            turn_changed.notify_one();
        }
    };
    Thread first(player, 0), second(player, 1);
    first.join();
    second.join();
}
