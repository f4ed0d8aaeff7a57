// Parking under a wait queue's lock (sched/park.c).
//
// A G waits on a queue until a waker takes it off or a signal is due, and then does so once more, while a mover
// may make its park an ordinary one. It must finish, and never be queued twice or while it is mounted.

#define AWAKE 0
#define NOTIFIED 1
#define PARKED 2

#define NONE 0
#define NAMED 1
#define GUARDED 2

byte park = AWAKE, guard = NONE;
byte round; // how many waits have ended
bool held, listed, woken, signalled;
bool queued = true, mounted;

inline acquire() {
    atomic { !held -> held = true }
}

inline ready() {
    atomic { assert(!queued && !mounted); queued = true }
}

inline g_wake() {
    d_step { old = park; park = (old == PARKED -> AWAKE : NOTIFIED) };
    if :: old == PARKED -> ready() :: else fi
}

inline commit() {
    d_step { done = park == AWAKE; park = (done -> PARKED : park) };
    if :: !done -> park = AWAKE :: else fi
}

inline claim() {
    if :: guard == GUARDED -> guard = NONE; done = true :: else -> done = false fi
}

active proctype g() {
    bool done;
    atomic { queued = false; mounted = true };
    do
    :: round == 2 -> break
    :: else ->
        if :: round == 0 && signalled -> goto over :: else fi;
#ifdef NAMED_LATE
        acquire();
        listed = true;
        done = park == AWAKE;
        guard = NAMED;
#else
        guard = NAMED;
        acquire();
        listed = true;
#ifdef NO_TOKEN_CHECK
        done = true;
#else
        done = park == AWAKE;
#endif
#endif
        mounted = false;
        guard = (done -> GUARDED : NONE);
        held = false;
        if :: !done -> commit() :: else fi;
resume: if :: done -> atomic { queued -> queued = false } :: else fi;
        mounted = true;
        if
        :: (round == 0 -> signalled : woken)
        :: else -> mounted = false; commit(); goto resume
        fi;
over:   acquire(); listed = false; round++; held = false
    od
}

active proctype signaller() {
    bool done;
    byte old;
    signalled = true;
    g_wake();
    if
    :: guard != NONE -> acquire(); claim(); held = false; if :: done -> ready() :: else fi
    :: else
    fi
}

// It comes only for the second wait, so that the first depends on the signal alone.
active proctype waker() {
    bool done;
    byte old;
    atomic { round == 1 && listed && !held -> held = true };
    listed = false;
    woken = true;
    claim();
    if :: done -> ready() :: else -> g_wake() fi;
    held = false
}

active proctype mover() {
    bool done;
    acquire();
    claim();
    if
    :: done ->
        commit();
#ifndef MOVER_IGNORES_TOKEN
        if :: !done -> ready() :: else fi
#endif
    :: else
    fi;
    held = false
}
