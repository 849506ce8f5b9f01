#!/bin/bash
# `retry` and `checkpoint`: hooks of job-wrapper.sh, whose variables they share. The marks count the attempts.
# shellcheck disable=SC2034,SC2154

slurmfs_count() {
  grep -c "^$1 ${SLURM_ARRAY_TASK_ID:--} " "$SLURMFS_JOB_DIR/.slurmfs/marks"
}

# KIND CAUSE: returns only if Slurm would not requeue the job. One that is being cancelled must not be revived.
slurmfs_requeue() {
  local try row marked=''
  for try in 1 2 3 4 5 6; do
    if row=$(squeue -ah -j "$job" -O State:20,Requeue:1); then
      [[ $row == RUNNING* ]] || break
      if [[ $row == RUNNING*0 ]]; then
        echo "slurmfs: Slurm did not requeue this job: requeueing is switched off for it" >&9
        return
      fi
      if [[ -z $marked ]]; then
        slurmfs_mark "$1" "$2"
        echo "slurmfs: requeueing ($1 $(slurmfs_count "$1")): $2" >&9
        marked=yes
      fi
      scontrol requeue "$job" 2>&9 && break
    fi
    [[ -z $slurmfs_ending ]] || break
    if ((try == 6)); then
      echo "slurmfs: Slurm did not requeue this job" >&9
      return
    fi
    sleep "$try"
  done
  # Slurm now ends this attempt. Ending first could be taken for the end of the job.
  for ((try = 0; try < 600; try++)); do
    [[ -z $slurmfs_ending ]] || break
    slurmfs_nap
  done
  slurmfs_end
}

slurmfs_on_start() {
  slurmfs_logged=([1]=$(stat -Lc %s "/proc/$$/fd/1") [9]=$(stat -Lc %s "/proc/$$/fd/9"))
}

# Prints the fault of the machine that this attempt's last lines show, if they show none of the program's.
slurmfs_fault() {
  local fd lines pattern cause
  if [[ ${slurmfs_rule-} == stall ]]; then
    echo 'the logs were silent for too long'
    return 0
  fi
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

# Sets `deadline` if a requeue is to follow, else slurmfs_unfinished.
slurmfs_begin_checkpoint() {
  if (($(slurmfs_count checkpoint) + 0 < slurmfs_checkpoints)); then
    deadline=${deadline:-$((SECONDS + slurmfs_before * 9 / 10))}
  else
    slurmfs_unfinished='raise max under checkpoint'
    echo "slurmfs: no requeue follows this checkpoint: the limit of $slurmfs_checkpoints is reached" >&9
  fi
}

slurmfs_finish_checkpoint() {
  deadline=''
  slurmfs_requeue checkpoint "the time limit is near"
  slurmfs_unfinished='it was not requeued, so resubmit it'
}

# [STATUS]: whether the signal killed the program. What handles it may still end by it, so the status comes last.
slurmfs_was_killed() {
  [[ $slurmfs_answer != unhandled && ! -e $(slurmfs_note unhandled) ]] || return 0
  [[ -z $slurmfs_answer && ! -e $(slurmfs_note handled) && $1 == $((128 + $(slurmfs_number "$slurmfs_save_signal"))) ]]
}

slurmfs_on_signal() {
  [[ $1 == "$slurmfs_warning" ]] || return 0
  slurmfs_begin_checkpoint
  slurmfs_deliver "$slurmfs_save_signal"
  slurmfs_answer=${slurmfs_answer:-$answer}
  return 1
}

# A program may save and carry on. It is then stopped by the requeue, shortly before the limit.
slurmfs_on_wait() {
  slurmfs_nap
  ((SECONDS > deadline)) || return 0
  if slurmfs_was_killed; then
    deadline='' slurmfs_unfinished=killed
  else
    slurmfs_finish_checkpoint
  fi
}

# STATUS: whether the program ended without a failure of its own. With TERM to save, job-steps.sh makes its 0 a 143.
slurmfs_has_stopped() { (($1 == 0)) || [[ $1 == 143 && $slurmfs_save_signal == TERM ]]; }

slurmfs_on_exit() {
  local cause
  [[ ${slurmfs_rule-} != stop_on ]] || return 0
  # `scancel --signal` without --batch or --full reaches only the steps.
  if [[ -z $deadline$slurmfs_unfinished && $slurmfs_warning == "${slurmfs_save_signal-none}" ]]; then
    [[ ! -e $(slurmfs_note signalled) ]] || slurmfs_begin_checkpoint
  fi
  if [[ -n $deadline$slurmfs_unfinished ]] && slurmfs_was_killed "$1"; then
    ((status)) || status=$((128 + $(slurmfs_number "$slurmfs_save_signal")))
    echo "slurmfs: the program does not handle $slurmfs_save_signal and was killed by it, so the job is not requeued" >&9
  elif [[ -n $deadline ]] || { [[ -n $slurmfs_unfinished ]] && slurmfs_has_stopped "$1"; }; then
    [[ -z $deadline ]] || slurmfs_finish_checkpoint
    # Having saved is not having finished: what waits for this job to succeed must not start.
    status=75
    echo "slurmfs: the program stopped at its last checkpoint, so the job fails; $slurmfs_unfinished" >&9
  elif (($1 != 0 && ${slurmfs_retries:-0} > 0)) && cause=$(slurmfs_fault); then
    if (($(slurmfs_count retry) + 0 < slurmfs_retries)); then
      slurmfs_requeue retry "$cause on ${SLURM_JOB_NODELIST:-$HOSTNAME} (exit status $1)"
    else
      echo "slurmfs: no retry is left after $slurmfs_retries: $cause" >&9
    fi
  fi
}
