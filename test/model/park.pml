// Parking and waking (sched/park.c).
//
// A G waits until two wakers have each left word, while a stale timer may wake it for no reason. Each time
// it either leaves its M or sleeps on it, and either of two Ms may run it next. It must finish, and never be
// queued twice or mounted twice. A waker's word stays in its store buffer until its next locked instruction.

#define AWAKE 0
#define NOTIFIED 1
#define PARKED 2
#define SLEEPING 3

byte park = AWAKE;
bool word[2];
bool queued = true, mounted, done;
bool in_futex; // its M is asleep in the kernel

inline g_wake() {
    old = PARKED;
    do
    :: atomic {
        if
        :: park == old ->
#ifdef NO_TOKEN
            park = AWAKE;
#else
            park = (old >= PARKED -> AWAKE : NOTIFIED);
#endif
            break
        :: else -> old = park
        fi
    }
    od;
    if
    :: old == PARKED -> atomic { assert(!queued); queued = true }
    :: old == SLEEPING -> in_futex = false
    :: else
    fi
}

inline commit(state) {
    d_step { committed = park == AWAKE; park = (committed -> state : park) };
    if :: !committed -> park = AWAKE :: else fi
}

active [2] proctype waker() {
    byte old;
#ifdef UNLOCKED_SHORTCUT
    if :: park == NOTIFIED -> word[_pid] = true; goto out :: else fi;
#endif
    word[_pid] = true;
    g_wake();
out:
}

active proctype timer() {
    byte old;
    if :: g_wake() :: skip fi
}

// A real signal, or the deadline, ends a sleep without touching the word.
active proctype interruption() {
    if :: in_futex = false :: skip fi
}

active [2] proctype m() {
    bool committed;
next:
    atomic { if :: queued -> queued = false :: done -> goto out fi };
mount:
    atomic { assert(!mounted); mounted = true };
try_call:
    if :: word[0] -> if :: word[1] -> done = true; goto out :: else fi :: else fi;
    if
    :: // sched_park
#ifdef COMMIT_BEFORE_UNMOUNT
        commit(PARKED);
        mounted = false;
#else
        mounted = false;
        commit(PARKED);
#endif
        if :: committed -> goto next :: else -> goto mount fi
    :: // sleep_on_m
        commit(SLEEPING);
        if
        :: committed -> in_futex = park == SLEEPING; !in_futex; park = AWAKE
        :: else
        fi;
        goto try_call
    fi;
out:
}
