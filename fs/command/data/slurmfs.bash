# bash completion for slurmfs(1)
# shellcheck shell=bash

_slurmfs_match() { # PREFIX WORD: completes WORD from the lines of the input, which are never expanded
  local name
  while read -r name; do
    [[ $name != "$2"* ]] || COMPREPLY+=("$1$name")
  done
}

_slurmfs() {
  local word=$2 before=$3 line=" ${COMP_WORDS[*]:1:COMP_CWORD-1} " head=
  COMPREPLY=()
  [[ $word != *,* ]] || head=${word%,*},

  if [[ ${COMP_LINE:0:COMP_POINT} =~ link=[a-z0-9]*$ ]]; then
    _slurmfs_match '' "${word##*=}" < <(printf '%s\n' auto libssh2 openssh)
  elif [[ $before == -o ]]; then
    _slurmfs_match "$head" "${word##*,}" < <(
      printf '%s\n' poll= poll_floor= timeout= max_sbatch= keep= link= cluster= state= cache_size= ssh_config= confirm ro
    )
    compopt -o nospace 2>/dev/null || :
  elif [[ $before == -F ]]; then
    compopt -o default 2>/dev/null || :
  elif [[ $word == -* ]]; then
    _slurmfs_match '' "$word" < <(printf '%s\n' --all --check --init --login --schema --skill --help --version -f -d -F -o)
  else
    if [[ $line != *' --'@(all|login)' '* && ($before == -* || $COMP_CWORD == 1) ]]; then
      _slurmfs_match '' "$word" < <("$1" --clusters 2>/dev/null)
    fi
    [[ $line == *' --'@(check|init)' '* ]] || compopt -o plusdirs 2>/dev/null || :
  fi
}

complete -F _slurmfs slurmfs
