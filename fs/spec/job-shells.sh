#!/bin/bash
# What the batch script does for the shells that join the job. Their side is fs/tree/shell-enter.sh.
# shellcheck disable=SC2154
slurmfs_own_path=$PATH

# COMMAND...: starts it where neither the program's `wait` nor a signal for the job finds it.
slurmfs_detach() (
  set +eux -m
  trap - ERR
  trap '' HUP INT QUIT USR1 USR2 ALRM TERM XCPU
  "$@" </dev/null >/dev/null &
)

# command|script: leaves an idle process whose variables a shell reads from /proc, so that none of them is on a disk.
slurmfs_keep_variables() {
  local slurmfs_words=''
  [[ -z ${slurmfs_container-} ]] || printf -v slurmfs_words '%q ' "${slurmfs_container[@]}"
  SLURMFS_KEPT=$SLURM_JOB_ID SLURMFS_KEPT_FOR=$1 SLURMFS_KEPT_CONTAINER=$slurmfs_words \
    slurmfs_detach "$(PATH=$slurmfs_own_path && type -P tail)" --pid=$$ -f /dev/null 2>/dev/null
}

# SECONDS PERIOD. Each shell touches the file once in a period. The nodes' clocks may differ, so only a change counts.
# Opening the file makes NFS ask for its time.
slurmfs_await_idle() {
  local file=$SLURMFS_JOB_DIR/.slurmfs/attached.$SLURM_JOB_ID job=$SLURM_JOB_ID now seen='' since=$SECONDS
  [[ -z $SLURM_ARRAY_TASK_ID ]] || job=${SLURM_ARRAY_JOB_ID}_${SLURMFS_SLOT-$SLURM_ARRAY_TASK_ID}
  PATH=$slurmfs_own_path
  unset "${!SCANCEL_@}" SLURM_CLUSTERS
  touch "$file"
  while kill -0 $$ 2>/dev/null; do
    if ! now=$(stat -c %y - <"$file") || [[ $now != "$seen" ]]; then
      seen=$now since=$SECONDS
    elif ((SECONDS - since > $1 + $2)); then
      echo "slurmfs: no shell has been attached for the time that \`idle\` allows, so the job ends" >&2
      ! scancel "$job" || return 0
    fi
    sleep "$2"
  done
}
