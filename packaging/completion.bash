# Completion for clsel. Commands and options come from its own help.
_clsel() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words='' command=("${COMP_WORDS[1]}")
  [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]] || return 0
  [[ ${command[0]} != lease ]] || command+=("${COMP_WORDS[2]-}")
  if ((COMP_CWORD == 1)); then
    words=$("${COMP_WORDS[0]}" --help | sed -n 's/^  \([a-z]*\) .*/\1/p')
  elif [[ $previous == lease ]]; then
    words='list acquire release'
  elif [[ $previous == --rule ]]; then
    words='iscalc iscalc-strict gain all'
  elif [[ $previous == --scheduler ]]; then
    words='adaptive greedy even learned'
  elif [[ $current == -* ]]; then
    words=$("${COMP_WORDS[0]}" "${command[@]}" --help 2>/dev/null | sed -n 's/^  \(-. \[ \)\?\(--[a-z0-9-]*\).*/\2/p')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _clsel clsel
