# shellcheck shell=bash
# Shared by the suite scripts. A suite sets PACKAGES (and may set JOBS, TIMEOUT and EXCLUDE),
# defines the functions below, and ends with: suite_main "$@"
#
#   build          fills the current directory (the suite's cache) and prints the case names
#   run_case NAME  runs one case through `under_test`; status 0 means it ran and passed
#
# Arguments are case names or shell patterns; --list prints the cases that pass natively.
# UNDER_TEST is a command prefix for every case; with it, the cases in SUITE.except run only
# when named in full. SUITE_JOBS and SUITE_TIMEOUT (seconds)
# override the suite's own values; SUITE_CACHE is where builds and native results are kept.
set -uo pipefail
export LC_ALL=C.UTF-8
SUITE=$(basename "$0" .sh)
CACHE=$(realpath -m "${SUITE_CACHE:-${TMPDIR:-/tmp}/weft-outside-suites}/$SUITE")
JOBS=8 TIMEOUT=60 EXCLUDE=()

die() { echo "$SUITE: $*" >&2; exit 2; }
compile() { nice -n 19 "$@"; }

# matches NAME PATTERN...
matches() {
    local name=$1 pattern
    # shellcheck disable=SC2053 # the right side is meant as a pattern
    for pattern in "${@:2}"; do [[ $name == $pattern ]] && return; done
    return 1
}

install_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>&1) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    "${apt[@]}" update >&2 && "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
}

# Runs a command with the prefix and the time limit, in namespaces of its own: only loopback,
# no name server, no processes left behind, and no right to set the clock or to go real-time.
under_test() {
    local as_root=() words
    read -ra words <<<"$PREFIX"
    ((EUID == 0)) || as_root=(--map-root-user)
    unshare "${as_root[@]}" --net --ipc --pid --mount-proc --kill-child sh -ec '
        ip link set lo up
        mount -t tmpfs shm /dev/shm
        [ ! -e /etc/resolv.conf ] || mount --bind /dev/null /etc/resolv.conf
        setpriv --bounding-set -sys_time,-sys_nice --inh-caps -all "$@"; exit' sh \
        timeout -k 2 "${SUITE_TIMEOUT:-$TIMEOUT}" env --default-signal "${words[@]}" "$@" </dev/null
}

# run_all DIR NAME...: leaves each case's output in DIR/NAME.log and "status seconds" in DIR/NAME.
run_all() {
    local dir=$1 name running=0
    for name in "${@:2}"; do
        ((running++ < ${SUITE_JOBS:-$JOBS})) || wait -n
        (
            scratch=$(mktemp -d) && cd "$scratch" || exit
            ulimit -c 0
            SECONDS=0
            HOME=$scratch TMPDIR=$scratch run_case "$name" >"$dir/$name.log" 2>&1
            echo "$? $SECONDS" >"$dir/$name"
            rm -rf "$scratch"
        ) &
    done
    wait
}

status_of() { local status=missing; read -r status _ <"$1"; STATUS=$status; }

# Builds again whenever the script (apart from its EXCLUDE list) or one of its packages has changed.
prepare() {
    local stamp
    stamp=$({ sed '/^EXCLUDE=(/,/^)/d' "$0"; dpkg-query -W libc6 "${PACKAGES[@]}"; } | cksum)
    [[ -e $CACHE/stamp && $(<"$CACHE/stamp") == "$stamp" ]] && return
    echo "$SUITE: building in $CACHE" >&2
    rm -rf "$CACHE" && mkdir -p "$CACHE/native" || return
    (cd "$CACHE" && build >cases 2>build.log) && [[ -s $CACHE/cases ]] && echo "$stamp" >"$CACHE/stamp"
}

# is_excepted NAME ARGUMENT...: whether NAME is expected to differ under test, and was not asked for by name.
is_excepted() {
    [[ ${UNDER_TEST-} && " ${*:2} " != *" $1 "* ]] &&
        awk -v name="$1" '$1 == name { found = 1 } END { exit !found }' "${0%.sh}.except"
}

suite_main() {
    local list='' name pattern selected=() unknown=() cases=() failed=0 excepted=0 logs lock
    [[ ${1-} == --list ]] && list=1 && shift
    install_packages iproute2 "${PACKAGES[@]}" || die "cannot install ${PACKAGES[*]}"
    PREFIX='' under_test true || die "cannot make namespaces"

    { mkdir -p "${CACHE%/*}" && exec {lock}>"$CACHE.lock" && flock "$lock"; } || die "cannot lock $CACHE"
    prepare || die "build failed, see $CACHE/build.log"
    while read -r name; do
        matches "$name" "${@:-*}" || continue
        matches "$name" "${EXCLUDE[@]}" && continue
        is_excepted "$name" "$@" && ((++excepted)) && continue
        selected+=("$name")
        [[ -e $CACHE/native/$name ]] || unknown+=("$name")
    done <"$CACHE/cases"
    ((${#unknown[@]} == 0)) || echo "$SUITE: trying ${#unknown[@]} cases natively" >&2
    PREFIX='' SUITE_TIMEOUT='' run_all "$CACHE/native" "${unknown[@]}" {lock}>&-
    exec {lock}>&-

    for name in "${selected[@]}"; do
        status_of "$CACHE/native/$name"
        [[ $STATUS == 0 ]] && cases+=("$name")
    done
    for pattern in "${@:-*}"; do
        for name in "${cases[@]}"; do matches "$name" "$pattern" && continue 2; done
        die "no case that passes natively matches '$pattern'"
    done
    [[ $list ]] && { printf '%s\n' "${cases[@]}"; return; }

    logs=$(mktemp -d "$CACHE/run.XXXXXX")
    PREFIX=${UNDER_TEST-} run_all "$logs" "${cases[@]}"
    for name in "${cases[@]}"; do
        status_of "$logs/$name"
        [[ $STATUS == 0 ]] && continue
        [[ $STATUS == 124 ]] && STATUS="124, timed out"
        echo "FAIL $name (status $STATUS) $logs/$name.log"
        ((++failed))
    done
    ((failed)) || rm -rf "$logs"
    echo "$SUITE: $((${#selected[@]} - ${#cases[@]})) cases left out because they fail or skip natively"
    ((excepted == 0)) || echo "$SUITE: $excepted cases left out as listed in $SUITE.except"
    echo "$((${#cases[@]} - failed)) passed, $failed failed"
    ((failed == 0))
}
