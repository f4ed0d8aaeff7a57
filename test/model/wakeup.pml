// Waking idle Ps: sched_wake_p and sched_poll (sched/ready.c) against the search (sched/find.c).
//
// One P's G makes two others runnable, and never parks. Each of two more Ps starts out free or searching.
// When nothing more can happen, no G may be queued while a P is idle, and `spinning` must be exact.
//
// The monitor's rescue of stranded work is left out, so that the protocol has to stand without it. So are
// `runnext`, which once offered is like the ring, and failing to get an M. Every shared word but the ring's
// tail changes by a locked instruction or under a lock, so only that store has a buffer (x86-TSO).

#define PS 3

byte ring; // Gs in the waker's ring
byte queued, spinning, polling, free;
byte given;     // free Ps on their way to an M, which starts out spinning
bool signalled; // the eventfd's edge
bool readable;  // a socket's edge

// `buffered`: this thread has put a G in the ring by a store that others cannot see yet.
inline drain_stores() {
    if :: buffered -> d_step { ring++; buffered = false } :: else fi
}

inline wake_p() {
    do
    ::
#ifndef NO_FENCE
        drain_stores();
#endif
        if :: spinning -> break :: else fi;
        if :: polling :: else -> if :: free :: else -> break fi fi;
#ifdef NO_FENCE
        drain_stores();
#endif
        atomic { if :: spinning -> break :: else -> spinning = 1 fi };
        if :: polling -> signalled = true; break :: else fi;
        atomic { if :: free -> free--; given++; break :: else fi };
        spinning--;
#ifdef NO_RETRY
        break
#else
        if :: polling :: else -> break fi
#endif
    od;
    skip
}

inline collect() {
    d_step { signal = signalled; found = readable; signalled = false; readable = false }
}

inline pass_signal_on() {
    if :: signal -> signal = false; spinning--; wake_p() :: else fi
}

inline start_spinning() {
    if
    :: !spins && 2 * spinning < PS - polling - free -> spins = true; spinning++
    :: else
    fi
}

proctype waker() {
    byte left = 2;
    bool buffered;
    do
    :: left ->
        left--;
        if :: buffered = true :: queued++ fi;
        wake_p();
        drain_stores()
    :: else -> break
    od
}

proctype m(bool starts_free) {
    bool spins, spun, stole, signal, found, buffered;
    if
    :: starts_free ->
end_free:
        atomic { given -> given--; spins = true; starts_free = false }
    :: else
    fi;
search:
    atomic { if :: queued -> queued--; goto run_g :: else fi };
    if
    :: stole -> stole = false; start_spinning() // linger, for any length of time
    :: stole = false                            // what it stole was not a `runnext`
    fi;
    if
    :: ring -> // take_distant
        if
        :: !polling -> collect(); pass_signal_on(); if :: found -> goto run_g :: else fi
        :: skip // another M polls, or no G has used the poller
        fi;
        start_spinning();
        atomic { if :: spins && ring -> ring--; stole = true; goto run_g :: else fi }
    :: else
    fi;

    polling++; // wait_for_work
    if :: spins -> d_step { spins = false; spun = true; spinning-- } :: else fi;
#ifndef NO_LAST_LOOK
    if :: queued -> goto stay_awake :: else fi;
    if :: spinning :: else -> if :: ring -> goto stay_awake :: else fi fi;
#endif
    spun = false;
end_epoll:
    atomic { signalled || readable -> collect() };
stay_awake:
    polling--;
    d_step { spins = signal; signal = false };
#ifndef NO_SPINNING_AGAIN
    if :: spun -> d_step { spins = true; spun = false; spinning++ } :: else fi;
#endif
    if :: found :: else -> goto search fi;

run_g: // the end of find_runnable
    found = false;
    if
    :: spins ->
        spins = false;
        spinning--;
#ifndef NO_SUCCESSOR
        if :: queued || ring -> wake_p() :: else fi
#endif
    :: else
    fi;
    if
    :: goto search // the G parks
    :: skip        // or computes for ever
    fi
}

proctype network() {
    readable = true
}

// A signal whose M left epoll without it would otherwise count as a spinner for ever.
proctype monitor() {
    bool signal, buffered;
end:
    do
    :: !polling && signalled ->
        d_step { signal = signalled; signalled = false };
        pass_signal_on()
    od
}

init {
    bool stranded;
    atomic {
        if :: free = 0 :: free = 1 :: free = 2 fi;
        run waker();
        run m(free > 0);
        run m(free > 1);
        if :: run network() :: skip fi;
#ifndef NO_MONITOR_POLL
        run monitor()
#endif
    };
    atomic {
        timeout;
        stranded = (ring || queued) && (polling || free);
        assert(!stranded);
        assert(spinning == signalled)
    }
}
