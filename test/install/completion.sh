#!/bin/bash
# Bash completion offers every command and option, and what follows them. Usage: completion.sh WEFT SCRIPT
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
weft=$(readlink -f "$1") script=$(readlink -f "$2")

# offers WANTED WORD...: a tab after `weft WORD...` offers each word of WANTED.
offers() {
    local offered word
    offered=$(
        set +euo pipefail
        # shellcheck source=/dev/null
        . /usr/share/bash-completion/bash_completion && . "$script"
        COMP_WORDS=("$weft" "${@:2}") COMP_CWORD=$(($# - 1))
        COMP_LINE=${COMP_WORDS[*]}
        COMP_POINT=${#COMP_LINE}
        _weft
        printf ' %s ' "${COMPREPLY[@]}"
    )
    for word in $1; do expect_in "$offered" " $word "; done
}

cd "$work"
touch result.json
names=$(subcommands)
offers "$names" ""
offers run help r
for name in $names; do
    accepted=$(options "$weft" "$name")
    offers "$accepted" "$name" --
done
offers result.json ab --json res
offers printenv run --procs 2 -- printe
offers $$ stat ""
