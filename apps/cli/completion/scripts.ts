/**
 * What each shell loads. A script knows no command or flag: it hands the line to `berth __complete`, as one argument
 * that nothing evaluates. The first line of the answer is `words`, `files` or `folders`. Each further line has a
 * word, a tab and what the word means. No script expands either.
 */
export const SCRIPTS = {
  bash: `_berth() {
  local kind word _meaning
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\\t' read -r word _meaning; do COMPREPLY+=("$word"); done
  } < <("\${1/#\\~/$HOME}" __complete -- "\${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null </dev/null)
  case $kind in
    files) compopt -o default 2>/dev/null ;;
    folders) compopt -o dirnames 2>/dev/null ;;
  esac
  return 0
}
complete -F _berth berth`,

  zsh: `#compdef berth
_berth() {
  local -a lines offers
  local line
  lines=("\${(@f)$("\${\${(Q)words[1]}/#\\~/$HOME}" __complete -- "\${(j: :)words[1,CURRENT-1]} $PREFIX" 2>/dev/null </dev/null)}")
  case $lines[1] in
    files) compset -P '--[^=]#='; _files ;;
    folders) compset -P '--[^=]#='; _files -/ ;;
    *)
      for line in "\${(@)lines[2,-1]}"; do
        offers+=("\${\${line%%$'\\t'*}//:/\\\\:}:\${line#*$'\\t'}")
      done
      _describe berth offers
      ;;
  esac
}
if [[ $funcstack[1] == _berth ]]; then _berth "$@"; else compdef _berth berth; fi`,

  fish: `function __berth_complete
    set -l program (commandline -opc)[1]
    type -q -- $program; or set program berth
    set -l lines ($program __complete -- (commandline -cp | string collect) 2>/dev/null </dev/null)
    switch "$lines[1]"
        case files folders
            # What fish offers for a command that it knows nothing of.
            complete -C "__berth_files "(commandline -ct | string collect --allow-empty)
        case words
            string join -- \\n $lines[2..]
    end
end
complete -c berth -f -a '(__berth_complete)'`,
};
