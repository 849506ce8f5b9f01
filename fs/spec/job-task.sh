#!/bin/sh
# The first process of each task under srun: task.sh -c TEXT, or task.sh -- PROGRAM [ARGUMENT]...
# It follows job-signals.sh, and hands each signal on once. slurmfs_ranks is set for `distributed`, to
# ntasks_per_node or 0, and slurmfs_save_signal for `checkpoint`. It leaves these notes:
#
#   failed      holds the exit status of the first rank that failed, since srun reports that of those it ended
#   terminated  TERM cut the command short
#   signalled   the checkpoint's signal came; also `handled` or `unhandled`, where that is known
#
# shellcheck disable=SC2013,SC2016,SC2034,SC2086,SC2154,SC3043

# dash starts a background command with INT and QUIT ignored, and cannot undo that.
[ -n "${BASH_VERSION-}" ] || ! command -v bash >/dev/null || exec bash -p "$0" "$@"

# Starts the witness, an idle process that ends with 1 at any signal.
slurmfs_start_witness() {
  (
    earlier=$!
    trap '[ "$!" = "$earlier" ] || kill -s KILL $!; exit 1' $slurmfs_signals
    trap '[ "$!" = "$earlier" ] || kill -s KILL $!; exit 0' PWR
    sleep 2147483647 &
    wait
    exit 1
  ) </dev/null >/dev/null 2>&1 &
  witness=$!
}

# Whether the latest signal went to every process. The witness answers PWR after any earlier signal, so
# a busy node cannot change the answer.
slurmfs_witnessed() {
  kill -s PWR "$witness"
  slurmfs_reap "$witness"
  set -- $?
  slurmfs_start_witness
  [ "$1" != 0 ] && [ "$1" != 158 ]
}

# Sets `handlers` when Slurm has signalled every process: a parent may be dead, so the environment tells who is ours.
slurmfs_find_handlers() { # SIGNAL
  local pid
  steps='' handlers='' others=''
  for pid in $(grep -lsF "SLURMFS_TASK=$SLURM_JOB_ID.$$." /proc/[0-9]*/environ); do
    pid=${pid#/proc/} pid=${pid%/*}
    ! slurmfs_handles "$pid" "$1" "$(slurmfs_number "$1")" || handlers="$handlers $pid"
  done
}

# SIGNAL: at a time limit Slurm sends a step TERM twice in a row.
slurmfs_is_repeat() {
  local now
  [ "$1" = TERM ] && IFS=. read -r now _ </proc/uptime || return 1
  [ "$now" -gt $((${terminated:--9} + 2)) ] || return 0
  terminated=$now
  return 1
}

slurmfs_relay() { # SIGNAL WITNESSED
  local steps handlers parents others
  if [ -n "$2" ]; then
    slurmfs_find_handlers "$1"
  elif [ "$1" = TERM ]; then
    slurmfs_survey TERM deep
  else
    slurmfs_survey "$1"
  fi
  if [ "$1" = "${slurmfs_save_signal-}" ]; then
    true >"$(slurmfs_note signalled)"
    [ -z "$handlers" ] || true >"$(slurmfs_note handled)"
    ! slurmfs_is_fatal "$1" || true >"$(slurmfs_note unhandled)"
  fi
  if [ "$1" = TERM ]; then
    true >"$(slurmfs_note terminated)"
    saving="$saving$handlers"
    [ -n "$2" ] || slurmfs_terminate
  elif [ -z "$2" ]; then
    kill -s "$1" ${handlers:-$others}
  fi
}

slurmfs_attend() {
  local signal witnessed=''
  sleep 0.1
  set -- $slurmfs_pending
  slurmfs_pending=''
  ! slurmfs_witnessed || witnessed=yes
  for signal; do slurmfs_is_repeat "$signal" || slurmfs_relay "$signal" "$witnessed"; done
}

slurmfs_supervise() {
  local program=$! witness status terminated='' saving=''
  slurmfs_start_witness
  while slurmfs_alive "$program"; do
    if [ -n "$slurmfs_pending" ]; then slurmfs_attend; else wait "$program"; fi
  done
  slurmfs_reap "$program"
  status=$?
  [ -z "$slurmfs_pending" ] || slurmfs_attend
  while slurmfs_alive $saving; do sleep 0.2; done
  kill -s PWR "$witness"
  # The 143 is then a shell's. At a failure srun would kill the other ranks while they save.
  [ -z "$saving" ] || [ "$status" != 143 ] || status=0
  if [ "$status" != 0 ] && [ -n "${slurmfs_ranks-}" ]; then (set -C && echo "$status" >"$(slurmfs_note failed)"); fi
  exit "$status"
}

slurmfs_text=''
for slurmfs_signal in $slurmfs_signals; do
  # shellcheck disable=SC2064
  trap "slurmfs_caught $slurmfs_signal" "$slurmfs_signal"
done
# Where every process is signalled, the command's shell must outlive that for its program to answer.
slurmfs_traps="trap : USR1 USR2 ${slurmfs_save_signal-}; trap exit TERM;"
# In the batch script SLURM_NODEID is 0: only a task knows its node.
[ -z "${slurmfs_ranks-}" ] || export NODE_RANK="$SLURM_NODEID"
[ "${slurmfs_ranks:-0}" = 0 ] || export RANK="$SLURM_PROCID" LOCAL_RANK="$SLURM_LOCALID" LOCAL_WORLD_SIZE="$slurmfs_ranks"
# torchrun takes these for the flags that it is not given.
if [ "${slurmfs_ranks:-2}" -le 1 ]; then
  export PET_NNODES="${PET_NNODES-$NNODES}" PET_NODE_RANK="$NODE_RANK" PET_MASTER_ADDR="$MASTER_ADDR" \
    PET_MASTER_PORT="$MASTER_PORT" PET_NPROC_PER_NODE="${PET_NPROC_PER_NODE-$((NUM_GPU_PER_NODE > 0 ? NUM_GPU_PER_NODE : 1))}"
fi

# The batch script samples the first node's GPUs. A task may see only its own.
if command -v slurmfs_sample_gpus >/dev/null; then
  case $SLURM_NODEID:$SLURM_LOCALID:${SLURM_GPUS_PER_TASK-} in 0:*) ;; *:0:* | *:*:?*) slurmfs_sample_gpus "$SLURM_LOCALID" ;; esac
fi

if [ "$1" = -- ]; then
  shift
elif slurmfs_text=$2 && [ -n "${BASH_VERSION-}" ]; then
  set -- bash -eo pipefail -c "$slurmfs_traps"' . "$SLURMFS_JOB_DIR/.slurmfs/errors.sh"; slurmfs_name_errors; '"$2"
else
  set -- /bin/sh -ec "$slurmfs_traps $2"
fi

# A background command's input must come by way of another descriptor. MPI's launcher may be using any of them.
for slurmfs_spare in 3 4 5 6 7 8 9; do [ -e "/proc/$$/fd/$slurmfs_spare" ] || break; done
eval "exec $slurmfs_spare<&0"
(
  trap - INT QUIT
  eval "exec <&$slurmfs_spare $slurmfs_spare<&-"
  export SLURMFS_TASK="$SLURM_JOB_ID.$$."
  exec "$@"
) &
slurmfs_supervise 2>/dev/null
