# shellcheck shell=bash
# Shared by the checks in this directory. Only the program under test is run
# through the command prefix $UNDER_TEST, which must exec it (keep its pid).
set -u
NAME=$(basename "$0" .sh)
HERE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
PYTHON=/usr/bin/python3
export CONNECTIONS=${CONNECTIONS:-100} LC_ALL=C PATH=$PATH:/usr/sbin
WORK=$(mktemp -d) && chmod 755 "$WORK" && cd "$WORK" || exit 1
LIMIT=${LIMIT:-22} THREADS=0 VERDICT="FAIL: script ended early"
declare -A LIVE=()
read -ra PREFIX <<<"${UNDER_TEST-}"
exec 8>&1 # the verdict goes here even if a redirected step fails

fail() { VERDICT="FAIL: $*"; exit 1; }
pass() { VERDICT="ok connections=$CONNECTIONS kernel_threads=$THREADS"; exit 0; }
family() { local kid; echo "$1"; for kid in $(pgrep -P "$1"); do family "$kid"; done; }
alive() { local stat; { read -r stat <"/proc/$1/stat"; } 2>/dev/null && [[ ${stat##*) } != Z* ]]; }
tick() { ((SECONDS < LIMIT)) || fail "timed out $1"; sleep 0.05; }

finish() {
    local pid
    for pid in "${!LIVE[@]}"; do family "$pid" | xargs kill -KILL; wait "$pid"; done 2>/dev/null
    [[ $VERDICT == ok* ]] || tail -n 8 "$WORK"/*.log 2>/dev/null
    cd / && rm -rf "$WORK"
    echo "$NAME $VERDICT"
}
trap 'finish >&8' EXIT
trap 'fail interrupted' INT TERM

# need PACKAGE...: install what is missing; the clock starts afterwards.
need() {
    if [[ $(dpkg-query -Wf '${db:Status-Status}\n' python3 procps "$@" 2>&1 | sort -u) != installed ]]; then
        # The policy file keeps packages from starting their services.
        [[ -e /usr/sbin/policy-rc.d ]] || fail "install by hand (no policy-rc.d): $*"
        DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -y \
            --no-install-recommends --no-upgrade python3 procps "$@" >apt.log 2>&1 || fail "cannot install $*"
    fi
    SECONDS=0
}

peer() { $PYTHON -B "$HERE/peer.py" "$@"; }
choose_port() { PORT=$(peer port); export PORT; }
listening() { grep -q "0100007F:$(printf %04X "$1") 00000000:0000 0A" /proc/net/tcp; }
spawn() { setsid "$@" <&0 8>&- & LIVE[$!]=1; }
reap() { wait "$1" 2>/dev/null; STATUS=$?; unset "LIVE[$1]"; }

# watch PID WHAT: wait for PID to end, keeping the peak "Threads:" of $SUBJECT.
watch() {
    local key n
    while alive "$1"; do
        while read -r key n; do
            [[ $key == Threads: ]] && ((n > THREADS)) && THREADS=$n
        done 2>/dev/null <"/proc/$SUBJECT/status"
        tick "waiting for $2"
    done
    reap "$1"
    ((STATUS == 0)) || fail "$2 exited with status $STATUS"
}

# backend: start a native HTTP origin server on the loopback port $BACKEND.
backend() {
    BACKEND=$(peer port)
    export BACKEND
    spawn $PYTHON -B "$HERE/peer.py" backend >backend.log 2>&1
    until listening "$BACKEND"; do tick "starting the backend"; done
}

# serve COMMAND...: start the server under test and wait until it listens on $PORT.
serve() {
    spawn "${PREFIX[@]}" "$@" </dev/null >server.log 2>&1
    SERVER=$! SUBJECT=$!
    until listening "$PORT"; do
        alive "$SERVER" || fail "server exited during startup"
        tick "starting the server"
    done
}

# follow_child: for servers whose threads live in a forked child.
follow_child() {
    until SUBJECT=$(pgrep -n -P "$SERVER"); do tick "waiting for the child process"; done
    LIVE[$SUBJECT]=1
}

# load COMMAND...: run a native client. client: the same for Python on stdin.
load() { spawn "$@" >client.log 2>&1; watch $! client; }
client() { load env PYTHONPATH="$HERE" $PYTHON -B -; }

# idle_connection: leave a silent client connected, so shutdown meets a blocked thread.
idle_connection() { exec 9<>"/dev/tcp/127.0.0.1/$PORT" || fail "server stopped listening"; sleep 0.2; }

# stopped STATUS: the server must be gone within 8 s. stop STATUS: SIGTERM it first.
stopped() {
    ((LIMIT = SECONDS + 8 < LIMIT ? SECONDS + 8 : LIMIT))
    while alive "$SERVER" || alive "$SUBJECT"; do tick "waiting for the server to exit"; done 2>/dev/null
    unset "LIVE[$SUBJECT]"
    reap "$SERVER"
    ((STATUS == $1)) || fail "server exited with status $STATUS, expected $1"
}
stop() { alive "$SERVER" || fail "server died"; kill -TERM "$SERVER"; stopped "$1"; }

# batch COMMAND...: run a non-server program under test to completion.
batch() { spawn "${PREFIX[@]}" "$@" 2>>program.log; SUBJECT=$!; watch $! "$1"; }
