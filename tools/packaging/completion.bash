# Bash completion for weft. Commands and options come from its --help, so they are always the installed ones.

# Prints each long option of a subcommand, with a trailing = if it takes a value.
_weft_options() {
    "$1" help "$2" 2>/dev/null | sed -nE 's/^(  -., |      )(--[a-z][a-z0-9-]*=?).*/\2/p'
}

_weft() {
    local cur prev words cword
    _init_completion -s || return
    local weft=${words[0]/#\~/$HOME} choices at

    if ((cword == 1)) || [[ $cword == 2 && $prev == help ]]; then
        choices=$("$weft" --help 2>/dev/null | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p')
        mapfile -t COMPREPLY < <(compgen -W "$choices help --help --version" -- "$cur")
        return
    fi
    for ((at = 2; at < COMP_CWORD; at++)); do
        if [[ ${COMP_WORDS[at]} == -- ]]; then
            _command_offset $((at + 1))
            return
        fi
    done

    choices=$(_weft_options "$weft" "${words[1]}")
    if grep -qxF -- "$prev=" <<<"$choices" || [[ $prev == -[a-z] ]]; then
        _filedir
    elif [[ $cur == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "${choices//=/}" -- "$cur")
    else
        case $("$weft" help "${words[1]}" 2>/dev/null | sed -n 1p) in
        *PID*) _pids ;;
        *COMMAND*) mapfile -t COMPREPLY < <(compgen -c -- "$cur") ;;
        *) _filedir ;;
        esac
    fi
}

complete -F _weft weft
