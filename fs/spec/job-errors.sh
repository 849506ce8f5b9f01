#!/bin/bash
# Bash's -e and pipefail end a shell without a word, so this says where. fs/views/rules.c knows the wording.
# slurmfs_first is the number of the line at which `command` starts.

# FROM COMMAND, with `lines`: whether the failed COMMAND is the last, so that the shell would have ended anyway.
slurmfs_is_last() {
  local line rest=("${lines[@]:$1-1}") unfinished='(\\|\||&&) *$'
  for line in "${rest[@]:0:${#rest[@]}-1}"; do [[ $line =~ $unfinished ]] || return; done
  [[ ${rest[*]} != *\;* || ${rest[*]} == *"$2" ]]
}

# STATUS COMMAND PIPESTATUS...
slurmfs_explain() {
  local lines line number place="a line of \`setup\`" first=${slurmfs_first-}
  [[ $- == *e* ]] || return 0
  # In a sourced file, the outermost line is the user's own.
  for line in "${BASH_LINENO[@]}"; do ((line == 0)) || number=$line; done
  if [[ -n ${BASH_EXECUTION_STRING-} ]]; then
    mapfile -t lines <<<"${BASH_EXECUTION_STRING#*slurmfs_name_errors; }"
    first=1
    [[ -n ${lines[*]: -1} ]] || unset "lines[${#lines[@]}-1]"
  else
    mapfile -t lines <"$0"
    # The last line ends the loop over packed tasks.
    [[ -z ${slurmfs_ends-} ]] || unset "lines[${#lines[@]}-1]"
  fi
  [[ -z $first ]] || place="line $((number - first + 1)) of \`command\`"
  line=${lines[number - 1]-$2}
  line=${line#"${line%%[![:space:]]*}"}
  if (($# > 3 && ${!#} == 0)); then
    echo "slurmfs: pipefail ended $place, whose pipeline gave the statuses ${*:3}: ${line:0:200}" >&2
  elif [[ -z $first ]] || ! slurmfs_is_last "$number" "$2"; then
    echo "slurmfs: -e stopped at $place, which gave the status $1: ${line:0:200}" >&2
  fi
}

slurmfs_name_errors() {
  trap 'slurmfs_explain $? "$BASH_COMMAND" "${PIPESTATUS[@]}" || :' ERR
}
