# shellcheck shell=bash
# Shared by the tests in this directory: the checkout in $root, a scratch directory in $work, and assertions.
set -euo pipefail
root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() { echo "FAIL: $*" >&2 && exit 1; }

# expect_in TEXT PART
expect_in() { [[ $1 == *"$2"* ]] || fail "'$2' is missing from: $1"; }

# Neither of these reads --help, which is what the code under test does. Each fails if it finds nothing.
subcommands() { sed -n 's/^int \([a-z]*\)_main(.*/\1/p' "$root/tools/commands.h" | grep .; }
# options WEFT SUBCOMMAND
options() { "$1" "$2" --usage | grep -oP '\[\K--[a-z][a-z0-9-]*'; }
