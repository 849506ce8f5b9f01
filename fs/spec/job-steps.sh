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

slurmfs_port_is_used() { # PORT
  grep -qs "^ *[0-9]*: [0-9A-F]*:$(printf %04X "$1") " /proc/net/tcp /proc/net/tcp6
}

# Sets MASTER_PORT. Jobs that start together would all find 29500 free, so it goes to the one that holds a lock.
# That is on /dev/full, which every user's job sees even where each has a /tmp of its own. The other ports lie
# below those that Linux gives to outgoing connections.
slurmfs_choose_port() {
  local slurmfs_lock
  MASTER_PORT=29500
  exec {slurmfs_lock}</dev/full
  if ! flock -n "$slurmfs_lock" 2>/dev/null || slurmfs_port_is_used "$MASTER_PORT"; then
    exec {slurmfs_lock}<&-
    MASTER_PORT=$((20000 + SLURM_JOB_ID % 1000 * 9))
    while slurmfs_port_is_used "$MASTER_PORT"; do MASTER_PORT=$((MASTER_PORT + 1)); done
  fi
}

# A hook of job-wrapper.sh, which reads the notes of job-task.sh.
slurmfs_on_status() {
  local first
  if ((status > 128)) && read -r first <"$(slurmfs_note failed)"; then
    status=$first
  elif ((status == 0)) && [[ -e $(slurmfs_note terminated) ]]; then
    # A program that ended with 0 was not killed, which job-requeue.sh must know.
    # shellcheck disable=SC2034
    status=143 slurmfs_answer=handled
  fi
}
