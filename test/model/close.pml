// Closing a descriptor that calls wait on: netpoll/file.c, netpoll/wait.c and io_run (shim/io.c).
//
// Two Gs read one number while a third closes it and opens a new file there. Each file becomes readable once
// and stays so. A call that holds a file must touch no other, every call must end, and the hidden numbers
// must be closed afterwards.
//
// A locked section is one step, except the move, whose stages the unlocked lookup can see. Parking is left
// to park.pml. Running out of descriptors and the reuse of records are left out.

#define NONE 0
#define OLD 1 // files
#define NEW 2
#define NUMBER 0 // the program's descriptor; 1 and 2 are for hiding
#define NO_HAZARD 3
#define READERS 2

typedef file_record {
    bool locked, is_hidden, closing, registered;
    byte fd, generation, events, users
};
file_record record[5]; // from 1
byte records = 1;
byte slot = 1; // NUMBER's record

byte file_at[3]; // the kernel's table
bool ready[3];   // by file
bool edge[3];    // by descriptor, as is the epoll data:
byte watcher[3], watched_generation[3];

byte listed_on[READERS], hazard[READERS] = NO_HAZARD;
byte finished;

#define R record[r]

inline file_get() {
    if :: !slot -> records++; slot = records :: else fi;
    r = slot
}

inline watch() {
    R.registered = true;
    watcher[R.fd] = r;
    watched_generation[R.fd] = R.generation;
    edge[R.fd] = ready[file_at[R.fd]]
}

inline wake_one() {
    if
    :: listed_on[0] == r -> listed_on[0] = NONE
    :: listed_on[1] == r -> listed_on[1] = NONE
    :: else
    fi
}

inline reset(is_closing) {
    R.closing = is_closing;
    R.generation++;
    R.registered = false;
    wake_one();
    wake_one()
}

inline unwatch(number) {
    watcher[number] = NONE;
    watched_generation[number] = 0;
    edge[number] = false
}

inline kernel_close(number) {
    file_at[number] = NONE;
    unwatch(number)
}

proctype reader(byte me) {
    byte r, fd, generation, events, tried, held;
again:
    if
    :: held -> atomic { !R.locked -> fd = R.fd; hazard[me] = fd } // file_resume
    :: else ->
        atomic { if :: slot || file_at[NUMBER] -> file_get() :: else -> goto out fi };
        if :: R.is_hidden -> goto out :: else fi
    fi;
    d_step { generation = R.generation; events = R.events };
    if :: R.closing && !held -> goto out :: else fi; // the kernel makes the whole call
    atomic {
        tried = file_at[fd];
        assert(!held || tried == held);
        if :: !tried || ready[tried] -> goto out :: else fi
    };

    hazard[me] = NO_HAZARD; // file_await
    atomic {
        !R.locked;
        if
        :: held
        :: !held && R.generation == generation && !R.is_hidden && !R.closing -> held = tried; R.users++
        :: else -> goto again
        fi;
#ifndef NO_VERSION_CHECK
        if :: R.generation != generation || R.events != events -> goto again :: else fi;
#endif
        if :: !R.registered -> watch() :: else fi;
        listed_on[me] = r;
        generation = 0; events = 0; tried = 0
    };
    !listed_on[me];
    goto again;

out:
    hazard[me] = NO_HAZARD;
    if
    :: held -> // file_release
        atomic {
            !R.locked;
#ifndef NO_RELAY
            wake_one();
#endif
            R.users--;
            held = R.users == 0 && R.is_hidden
        };
        if // hidden_close, after which nobody waits on the record: its kind is unknown
        :: held -> atomic { R.is_hidden = false; reset(true) }; atomic { kernel_close(R.fd) }
        :: else
        fi
    :: else
    fi;
    atomic { finished++; r = 0; fd = 0; generation = 0; events = 0; tried = 0; held = 0 }
}

proctype closer() {
    byte r, token;
#ifndef CLOSE_WITHOUT_RECORD
    atomic { file_get() };
#endif
    do // file_closing
    :: atomic {
            r = slot;
            if
            :: !r -> break
            :: r && !R.users -> reset(true); token = R.generation; break
            :: else -> R.locked = true
            fi
        };
        d_step { unwatch(NUMBER) }; // detach_unlock
        d_step { R.is_hidden = true; R.fd = (file_at[1] -> 2 : 1); file_at[R.fd] = OLD };
        slot = NONE;
        R.generation++;
#ifndef NO_REREGISTER
        atomic { if :: R.registered -> watch() :: else fi };
#endif
        R.locked = false;
#ifndef NO_HAZARD_WAIT
        hazard[0] != NUMBER;
        hazard[1] != NUMBER;
#endif
        atomic { file_get() }
    od;
    atomic { kernel_close(NUMBER) };
    atomic { // file_closed
        r = slot;
        if :: r && (!token || R.generation == token) -> reset(false) :: else fi
    };
    file_at[NUMBER] = NEW;
    atomic { file_get(); reset(false) }; // file_opened_lock
    finished++
}

proctype peer(byte file) {
    byte fd;
    d_step {
        ready[file] = true;
        for (fd : 0 .. 2) { edge[fd] = edge[fd] || watcher[fd] && file_at[fd] == file };
        fd = 0
    }
}

proctype poller() {
    byte r, generation, fd;
end:
    do
    :: atomic {
            if :: edge[0] -> fd = 0 :: edge[1] -> fd = 1 :: edge[2] -> fd = 2 fi;
            edge[fd] = false;
            r = watcher[fd];
            generation = watched_generation[fd]
        };
        atomic { // file_notify
            !R.locked;
            if :: R.generation == generation -> R.events++; wake_one() :: else fi;
            r = 0; generation = 0; fd = 0
        }
    od
}

init {
    atomic {
        file_at[NUMBER] = OLD;
        if :: slot = NONE :: skip fi;
        run reader(0);
        run reader(1);
        run closer();
        run peer(OLD);
        run peer(NEW);
        run poller()
    };
    finished == READERS + 1;
    assert(!file_at[1] && !file_at[2])
}
