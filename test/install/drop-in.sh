#!/bin/bash
# systemd accepts the example drop-in. Usage: drop-in.sh FILE
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

printf '[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/true\nMemoryDenyWriteExecute=yes\n' \
    >"$work/example.service"
mkdir "$work/example.service.d"
copy=$work/example.service.d/weft.conf

# A bad line is only a warning to systemd, so the output counts as well as the status.
verify() { SYSTEMD_UNIT_PATH=$work systemd-analyze verify --man=no "$work/example.service" 2>&1; }

sed 's/^#Environment/Environment/' "$1" >"$copy"
said=$(verify) || fail "$said"
[[ $said != *weft.conf* ]] || fail "$said"

unit=$(SYSTEMD_LOG_LEVEL=debug verify)
expect_in "$unit" "MemoryDenyWriteExecute: no"
expect_in "$unit" "LimitNOFILE: 262144"
expect_in "$unit" "Environment: LD_PRELOAD=/"
expect_in "$unit" "Environment: WEFT_REQUIRE=1"

echo LimitNOFILE=many >>"$copy"
expect_in "$(verify)" weft.conf
