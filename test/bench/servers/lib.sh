# shellcheck shell=bash
# Shared by the launchers, each of which is `NAME PORT`: it prepares a server on loopback and execs it, so
# that the server keeps the launcher's pid and preload.
#   BUILD        the meson build directory (build/ in the source tree)
#   ORIGIN_PORT  where a proxy's origin listens (PORT + 1)
set -euo pipefail
export LC_ALL=C PATH=$PATH:/usr/sbin
NAME=${0##*/}

fail() {
    echo "$NAME: $*" >&2
    exit 2
}

[[ $# == 1 && $1 =~ ^[1-9][0-9]{0,4}$ && $1 -le 65535 ]] || fail "usage: $NAME PORT"
HERE=$(realpath -- "$(dirname "${BASH_SOURCE[0]}")")
PROGRAMS=$(realpath -m -- "${BUILD:-$HERE/../../../build}/test/bench")
[[ -d $PROGRAMS ]] || fail "$PROGRAMS is missing; build first, or set BUILD"
export PORT=$1 ORIGIN_PORT=${ORIGIN_PORT:-$(($1 + 1))} HERE

# Nothing is left to clean up after an exec, so files live in the build tree and are used again.
mkdir -p "$PROGRAMS/state/$NAME"
cd "$PROGRAMS/state/$NAME"
ulimit -n "$(ulimit -Hn)"

need() {
    command -v "$1" >/dev/null || fail "$1 is missing; run tools/setup bench, then meson setup --reconfigure"
}
