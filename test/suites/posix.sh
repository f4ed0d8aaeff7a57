#!/bin/bash
# The Open POSIX Test Suite: threads, semaphores, signals, sleeps, timers and fork.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
PACKAGES=(gcc libc6-dev dpkg-dev)
JOBS=16 TIMEOUT=90
EXCLUDE=(
    '*-buildonly' # not meant to be run
    pthread_barrier_destroy.2-1 fork.11-1 timer_settime.5-3 # hang natively
    pthread_detach.4-3 pthread_equal.2-1 # sometimes hang natively: signals race with thread exit
    pthread_mutex_lock.3-1 pthread_mutex_init.5-3 pthread_cond_init.4-2 # a signal can come before its handler is set
    pthread_cond_signal.1-1 pthread_cond_init.1-3 # pass or fail natively by timing
    timer_gettime.1-3 # allows only 3 ms of delay
)

# Debian's binary package holds only a report; the tests are in its source package.
get_source() {
    local mirror release
    read -r mirror release < <(apt-get indextargets --format "\$(REPO_URI) \$(CODENAME)" 'Label: Debian')
    local apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/apt/list" -o Dir::Etc::SourceParts=/dev/null
        -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt")
    mkdir -p apt/lists/partial
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $release main" >apt/list
    "${apt[@]}" update && "${apt[@]}" source posixtestsuite && mv posixtestsuite-*/ src && rm -r apt posixtestsuite_*
}

build() {
    local file name
    get_source >&2 && mkdir bin && cd src/conformance/interfaces || return
    for file in {pthread_*,sem_*,sig*,raise,kill,fork,sched_yield,nanosleep,clock_nanosleep,timer_*}/[0-9]*-*.c; do
        grep -q clock_settime "$file" && continue # would set the machine's clock
        name=${file%.c} name=${name/\//.}
        compile gcc -w -O1 -std=gnu99 -D_GNU_SOURCE -I../../include "$file" -pthread -o "$CACHE/bin/$name" && echo "$name"
    done
    return 0
}

run_case() { under_test "$CACHE/bin/$1"; }

suite_main "$@"
