#!/bin/bash
# ripgrep: a Rust program, whose standard library locks with futex calls of its own.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
need ripgrep
mkdir tree
peer text 600000 | split -l 2000 - tree/

batch rg --no-config -j8 -n '\b\w*(12|34)+5\w* line \w*7\b' tree >output
grep -rnE '(12|34)5[0-9]* line [0-9]*7$' tree | sort | cmp -s - <(sort output) || fail "matches differ from grep's"
CONNECTIONS=0
pass
