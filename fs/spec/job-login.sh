#!/bin/bash
# The last part of what a batch script sources: the login profile, without its noise. It follows login-sums.sh.
# The profile may not replace or end this shell, nor undo what Slurm, a prolog or sbatch's options have set.
# shellcheck disable=SC1090,SC1091,SC2119,SC2120,SC2317

# Prints commands that put back each variable that is not as it was in the login, and all of Slurm's own.
slurmfs_list_kept() {
  local -A slurmfs_login=()
  local slurmfs_name slurmfs_sum
  while read -r slurmfs_name slurmfs_sum; do
    slurmfs_login[$slurmfs_name]=$slurmfs_sum
    [[ $slurmfs_name != @(SLURM_*|*_VISIBLE_DEVICES) || -n ${!slurmfs_name+set} ]] || echo "unset $slurmfs_name"
  done <"$SLURMFS_JOB_DIR/.slurmfs/login"
  slurmfs_sums | while read -r slurmfs_name slurmfs_sum; do
    if [[ -n ${!slurmfs_name+set} && ($slurmfs_name == SLURM* || ${slurmfs_login[$slurmfs_name]} != "$slurmfs_sum") ]]; then
      printf 'export %s=%q\n' "$slurmfs_name" "${!slurmfs_name}"
    fi
  done
}

slurmfs_after_profile() {
  trap - EXIT DEBUG
  set +euT
  unset -f exec
  # Debian's profile starts PATH afresh, which would lose what a login shell other than bash had added.
  [[ $PATH == *"$slurmfs_path"* ]] || PATH=$PATH:$slurmfs_path
  eval "$slurmfs_kept"
  # With this, the job's own scancel and scontrol would reach whichever job has its id on another cluster.
  unset SLURM_CLUSTERS
  builtin cd "$slurmfs_start" || return
}

# A profile may exit because it finds no terminal. The job then starts again, with what has been exported so far.
slurmfs_without_profile() {
  slurmfs_after_profile
  exec </dev/null >&7 2>&8 7>&- 8>&-
  echo 'slurmfs: the login profile ended the shell, so the job runs without the rest of it' >&2
  SLURMFS_PROFILE=ended exec "$BASH" --noprofile -l "$0" --program
}

set --
if [[ -z $SLURMFS_PROFILE ]]; then
  slurmfs_start=$PWD slurmfs_path=$PATH
  exec 7>&1 8>&2
  {
    slurmfs_kept=$(slurmfs_list_kept)
    trap slurmfs_without_profile EXIT
    exec() { if ((BASH_SUBSHELL)); then builtin exec "$@"; fi; }
    # Under `set -u`, reading $PS1 or any other unset variable ends this shell, though not an interactive one.
    set -T
    trap 'set +eu' DEBUG
    [[ ! -r /etc/profile ]] || . /etc/profile
    for slurmfs_profile in ~/.bash_profile ~/.bash_login ~/.profile; do
      if [[ -r $slurmfs_profile ]]; then
        . "$slurmfs_profile"
        break
      fi
    done
    slurmfs_after_profile || exit
  } </dev/null >/dev/null 2>&1
  exec 7>&- 8>&-
fi
unset SLURMFS_PROFILE
