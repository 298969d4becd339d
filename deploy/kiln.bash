# Bash completion for kiln and kilnd. It reads their --help, so it never goes out of date.
_kiln() {
  local program=$1 word=$2 commands command='' typed choices
  commands=$("$program" --help 2>/dev/null |
    sed -n '/ commands:$/,/^$/ s/^  \([a-z][a-z-]*\) .*/\1/p')
  for typed in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ -z $command ]] && grep -qxF -- "$typed" <<<"$commands"; then command=$typed; fi
  done

  if [[ $word == -* ]]; then
    choices=$("$program" ${command:+"$command"} --help 2>/dev/null |
      sed -n 's/^ \{2,8\}\(-[a-z], *\)\{0,1\}\(--[a-z-]*\).*/\2/p')
  elif [[ -z $command && ( $3 != --* || $3 == --json ) ]]; then
    choices=$commands
  fi
  mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$word")
}
complete -o default -F _kiln kiln kilnd
