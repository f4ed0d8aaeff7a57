#!/bin/bash
# xz: compress and decompress with worker threads.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
need xz-utils
peer text 300000 >input

batch xz -T4 -1 --block-size=512KiB <input >packed
xz -T1 -d <packed | cmp -s - input || fail "compressed data is wrong"
batch xz -T4 -d <packed >output
cmp -s input output || fail "decompressed data is wrong"
CONNECTIONS=0
pass
