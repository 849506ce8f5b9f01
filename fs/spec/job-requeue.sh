#!/bin/bash
# `retry` and `checkpoint`: hooks of job-wrapper.sh, whose variables they share. The marks count the attempts.
# shellcheck disable=SC2034,SC2154

slurmfs_count() {
  grep -c "^$1 ${SLURM_ARRAY_TASK_ID:--} " "$SLURMFS_JOB_DIR/.slurmfs/marks"
}

# KIND CAUSE: returns only if the job was not requeued. A job that is being cancelled must not be revived.
slurmfs_requeue() {
  local try state marked=''
  for try in 1 2 3 4 5 6; do
    if state=$(squeue -ah -j "$job" -o %T); then
      [[ $state == RUNNING* ]] || { [[ -n $marked ]] && break; } || return 0
      if [[ -z $marked ]]; then
        slurmfs_mark "$1" "$2"
        echo "slurmfs: requeueing ($1 $(slurmfs_count "$1")): $2" >&9
        marked=yes
      fi
      scontrol requeue "$job" 2>&9 && break
    fi
    if ((try == 6)); then
      echo "slurmfs: Slurm did not requeue this job" >&9
      return 0
    fi
    sleep "$try"
  done
  # Slurm now ends this attempt. Ending first could be taken for the end of the job.
  for ((try = 0; try < 600; try++)); do
    slurmfs_alive "$witness" || break
    sleep 0.2
  done
  while slurmfs_alive "-$program"; do sleep 0.2; done
  exit 1
}

slurmfs_on_start() {
  slurmfs_logged=([1]=$(stat -Lc %s "/proc/$$/fd/1") [9]=$(stat -Lc %s "/proc/$$/fd/9"))
}

# Prints the fault of the machine that this attempt's last lines show, if they show none of the program's.
slurmfs_fault() {
  local fd lines pattern cause
  lines=$(for fd in 1 9; do
    [[ ! -f /proc/$$/fd/$fd ]] || tail -c "+$((slurmfs_logged[fd] + 1))" "/proc/$$/fd/$fd" | tail -c 4000000 |
      tail -n 500
  done | tr -d '\0')
  grep -aEiq 'out of memory|OutOfMemoryError|device-side assert|oom[-_ ]kill|exceeded (job |step )?memory limit' \
    <<<"$lines" && return 1
  while IFS=';' read -r cause pattern; do
    [[ $cause != *allocated || -n $SLURM_JOB_GPUS$SLURM_GPUS_ON_NODE ]] || continue
    if grep -aEiq "$pattern" <<<"$lines"; then
      echo "$cause"
      return 0
    fi
  done <<'END'
the GPU driver is too old;driver version is insufficient|driver (on your system )?is too old
a GPU fell off the bus;fallen off the bus|GPU is lost
an uncorrectable ECC error;uncorrectable ECC|ECC uncorrectable|cudaErrorECCUncorrectable
a GPU reported an Xid error;NVRM: Xid|\bXid( error)?[ :]+[0-9(]
no CUDA device although GPUs were allocated;no CUDA-capable device|No CUDA GPUs are available|CUDA_ERROR_NO_DEVICE|cudaErrorNoDevice|no CUDA devices? (found|available|detected)
CUDA did not start although GPUs were allocated;CUDA (driver )?initiali[sz]ation (failed|error|failure)|CUDA error: initialization error|failed to initiali[sz]e (CUDA|NVML)|CUDA unknown error|failed call to cuInit
an InfiniBand or RDMA error;NET/IB.*(completion with error|completion from peer|async (fatal )?event)|ibv_[a-z_]+(\(\))? failed|IBV_WC_[A-Z_]*ERR|\b(InfiniBand|RDMA)\b.{0,40}\b(error|failure|failed)\b
an NCCL system or network error;nccl(System|Remote)Error|NCCL.*(system error|network error)
END
  return 1
}

slurmfs_on_signal() {
  [[ $1 == "$slurmfs_warning" ]] || return 0
  if (($(slurmfs_count checkpoint) + 0 < slurmfs_checkpoints)); then
    deadline=${deadline:-$((SECONDS + slurmfs_before * 9 / 10))}
  else
    slurmfs_unfinished=yes
    echo "slurmfs: no requeue follows this checkpoint: the limit of $slurmfs_checkpoints is reached" >&9
  fi
  if [[ $1 == "$slurmfs_save_signal" ]]; then return 0; fi
  slurmfs_deliver "$slurmfs_save_signal"
  return 1
}

# A program may save and carry on. It is then stopped by the requeue, shortly before the limit.
slurmfs_on_wait() {
  sleep 0.2
  if ((SECONDS > deadline)); then
    deadline=''
    slurmfs_requeue checkpoint "the time limit is near"
  fi
}

slurmfs_on_exit() {
  local cause
  if [[ -n $deadline ]]; then
    slurmfs_requeue checkpoint "the time limit is near"
  elif (($1 == 0)) && [[ -n $slurmfs_unfinished ]]; then
    # Having saved is not having finished: what waits for this job to succeed must not start.
    status=75
    echo "slurmfs: the program stopped at its last checkpoint, so the job fails; raise max under checkpoint" >&9
  elif (($1 != 0 && ${slurmfs_retries:-0} > 0)) && cause=$(slurmfs_fault); then
    if (($(slurmfs_count retry) + 0 < slurmfs_retries)); then
      slurmfs_requeue retry "$cause on ${SLURM_JOB_NODELIST:-$HOSTNAME} (exit status $1)"
    else
      echo "slurmfs: no retry is left after $slurmfs_retries: $cause" >&9
    fi
  fi
}
