// Taking a P from its M: sched/handoff.c, m_kick (sched/m.c), the monitor and the handler (preempt/).
//
// A G computes, makes calls and takes page faults. A call or fault may last until another G has run, which
// needs the only P. The G must finish, the P must never have two holders, and no kick may land in a call
// unless it was meant to. Any time may pass between two looks of the monitor.
//
// `moved` stands for the sequence number, which is only ever compared with the monitor's last reading.

#define ROUNDS 3
#define OTHER_RAN (holder == NOBODY)

mtype = { THIS_M, IN_TRANSIT, OTHER_M, NOBODY };
mtype holder = THIS_M;
bool has_p = true;            // m->pub.p
bool in_call, retaken, moved; // m->call_state
bool in_runtime, kick_lock, kicked;
bool pending; // SIGURG, in the kernel
bool meant;   // someone has asked to interrupt a call
bool done;

inline advance(flag) {
    d_step { lost = retaken; retaken = false; in_call = flag; moved = true }
}

inline handler() {
    pending = false;
    kicked = false;
#ifndef NO_ANSWER
    if
    :: !in_call -> advance(false); if :: lost -> has_p = false :: else fi
    :: else
    fi
#endif
}

inline take_signal() {
    if :: pending -> handler() :: else fi
}

inline m_kick(interrupt_call) {
    atomic { !kick_lock -> kick_lock = true };
    d_step { was_kicked = kicked; kicked = true };
    if
    :: !was_kicked -> if :: !interrupt_call && in_call -> kicked = false :: else -> pending = true fi
    :: else
    fi;
    d_step { kick_lock = false; was_kicked = false }
}

inline take_p() {
    assert(holder == THIS_M);
    holder = IN_TRANSIT
}

active proctype m() {
    byte round;
    bool lost;
    do
    :: round < ROUNDS ->
        d_step { round++; in_runtime = false };
        if
        :: true -> OTHER_RAN // asleep in a page fault, deaf to signals
        :: skip
        fi;
        // A signal that has been sent is taken before the program's next instruction.
        if
        :: pending -> handler(); in_runtime = true; take_signal() // as sigreturn unblocks it
        :: atomic { !pending -> in_runtime = true }
        fi;
        assert(!has_p || holder == THIS_M); // the runtime uses the P's queue
        take_signal();
        if
        :: has_p -> // kernel_call
            if
            :: has_p = false; d_step { take_p() }; holder = OTHER_M // handoff_try
            :: skip
            fi;
            advance(true);
#ifndef NO_WAIT_FOR_KICK
            do :: kicked -> if :: pending -> handler() :: !kicked fi :: else -> break od;
#endif
            if :: OTHER_RAN || pending :: skip fi;
            assert(!pending || meant);
            take_signal();
            advance(false);
            if :: lost -> has_p = false :: else fi
        :: skip
        fi;
        if // sched_place
        :: !has_p -> atomic { holder == NOBODY -> holder = THIS_M }; has_p = true
        :: else
        fi
    :: else -> break
    od;
    done = true
}

active proctype other_m() {
    do
    :: holder == OTHER_M -> holder = NOBODY
    od
}

active proctype alerter() {
    bool was_kicked;
    if :: meant = true; m_kick(true) :: m_kick(false) :: skip fi
}

active proctype monitor() {
    bool seen_in_call, seen_retaken, kicked_at, was_kicked;
look:
    holder == THIS_M && !done;
    d_step { // watch_running_p
        seen_in_call = in_call;
        seen_retaken = retaken;
        kicked_at = kicked_at && !moved;
        moved = false
    };
#ifndef NO_OWNER_CHECK
    if :: !has_p -> goto look :: else fi;
#endif
    if :: moved -> goto look :: else fi;
    if
    :: seen_in_call
    :: else -> // watch_program
        if
        :: kicked ->
#ifndef UNTIMED_KICK
            if :: !kicked_at -> m_kick(false); kicked_at = true; goto look :: else fi;
#endif
            if :: kicked_at && !in_runtime :: else -> goto look fi
        :: else -> kicked_at = true; m_kick(false); goto look
        fi
    fi;
    atomic { // handoff_retake
        if
#ifdef NO_SEQUENCE
        :: !seen_retaken && !retaken && in_call == seen_in_call ->
#else
        :: !seen_retaken && !moved ->
#endif
            retaken = true;
            moved = true;
            take_p()
        :: else -> goto look
        fi
    };
    holder = OTHER_M;
    goto look
}

ltl finishes { <> done }
