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

# FILE: fails the job, with the import's log, if the import that it waited for did not make this image.
slurmfs_check_import() {
  local id log=''
  if [[ -s $SLURMFS_JOB_DIR/.slurmfs/import ]]; then
    id=$(<"$SLURMFS_JOB_DIR/.slurmfs/import") log=$1.$id.log
  fi
  if [[ -s $1 ]] && { [[ ! -e $log ]] || grep -qx 'slurmfs: the image is ready' "$log"; }; then return; fi
  echo "slurmfs: the import of the container image failed (job ${id:-unknown}); its log follows" >&2
  [[ ! -e $log ]] || tail -n 100 "$log" >&2
  exit 1
}

# NAME...: makes these variables win over the image's own, without putting their values on a command line.
slurmfs_into_apptainer() {
  local slurmfs_name
  for slurmfs_name; do export "APPTAINERENV_$slurmfs_name=${!slurmfs_name-}"; done
}
