#!/bin/bash
# What a command under srun needs from the batch script.

# Slurm's name for a node need not be one that resolves.
slurmfs_first_host() {
  local host address
  host=$(scontrol show hostnames "$SLURM_JOB_NODELIST") || return
  host=${host%%$'\n'*}
  if ! getent hosts "$host" >/dev/null && address=$(scontrol show node "$host" | grep -o 'NodeAddr=[^ ]*'); then
    host=${address#*=}
  fi
  echo "$host"
}

# Each task of a distributed job starts as this sh. In the batch script SLURM_NODEID is 0: only a task knows its
# node. srun ends the others when one fails and then reports their signal, so the first failure is noted.
# shellcheck disable=SC2016,SC2034
slurmfs_each_node='export NODE_RANK="$SLURM_NODEID"
trap : HUP INT QUIT USR1 USR2 ALRM TERM XCPU
"$@" && exit
status=$?
(set -C && echo $status >"$SLURMFS_JOB_DIR/.slurmfs/failed.$SLURM_JOB_ID.${SLURM_RESTART_COUNT:-0}") 2>/dev/null
exit $status'

# A hook of job-wrapper.sh.
slurmfs_on_status() {
  local first
  if ((status > 128)) && read -r first <"$SLURMFS_JOB_DIR/.slurmfs/failed.$SLURM_JOB_ID.${SLURM_RESTART_COUNT:-0}"; then
    status=$first
  fi
}
