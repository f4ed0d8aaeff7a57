#!/bin/bash
# The manual pages format cleanly and name every command, option and setting. Usage: manuals.sh WEFT PAGE1 PAGE7
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

format() { groff -man -ww -Tascii -P-cbou "$1" 2>>"$work/warnings"; }
command_page=$(format "$2")
overview_page=$(format "$3")
[[ ! -s $work/warnings ]] || fail "$(<"$work/warnings")"

names=$(subcommands)
for name in $names; do
    section=$(sed -n "/^   weft $name\$/,/^ \{0,3\}[^ ]/p" <<<"$command_page")
    expect_in "$section" Example
    accepted=$(options "$1" "$name")
    for option in $accepted; do
        [[ $option != --@(help|usage|version) ]] || continue
        grep -qE -- "^ {1,7}(-., )?$option\b" <<<"$section" || fail "weft(1) lacks $name $option"
    done
done

settings=$(grep -oP '\{"\K[A-Z_]+(?=", parse_)|is_word\(key, "\K\w+' "$root/sched/settings.c")
for setting in $settings; do
    expect_in "$overview_page" "$setting"
    expect_in "$(<"$root/docs/settings.md")" "\`$setting"
done
