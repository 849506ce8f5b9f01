#!/bin/bash
# The last part of what a batch script sources: the login profile, without its noise. The profile may neither
# replace this shell (`exec zsh`) nor end it unnoticed, or a job that ran nothing would count as completed.
# shellcheck disable=SC1090,SC1091,SC2119,SC2120,SC2317
mkdir -p "$SLURMFS_OUT"
slurmfs_start=$PWD slurmfs_path=$PATH
exec 8>&2
{
  trap 'echo "slurmfs: the login profile ended the shell; remove its exit" >&8; builtin exit 1' EXIT
  exec() { if ((BASH_SUBSHELL)); then builtin exec "$@"; fi; }
  [[ ! -r /etc/profile ]] || . /etc/profile
  for slurmfs_profile in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [[ -r $slurmfs_profile ]]; then
      . "$slurmfs_profile"
      break
    fi
  done
  set +eu
  unset -f exec
  trap - EXIT
} </dev/null >/dev/null 2>&1
exec 8>&-
# Debian's profile starts PATH afresh, which would lose what a login shell other than bash had added.
[[ $PATH == *"$slurmfs_path"* ]] || PATH=$PATH:$slurmfs_path
# With this, the job's own scancel and scontrol would reach whichever job has its id on another cluster.
unset SLURM_CLUSTERS
builtin cd "$slurmfs_start" || exit
