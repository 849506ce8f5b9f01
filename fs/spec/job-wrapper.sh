#!/bin/bash
# The batch shell as a wrapper. It runs the batch script again as the program, in a process group of its own,
# so that a signal for the job reaches only the wrapper, which hands it on once. Descriptor 9 is the error log.
# It follows job-signals.sh. The hooks slurmfs_on_* are defined, or not, by the parts that come before this one.
# shellcheck disable=SC2034,SC2086,SC2154

slurmfs_mark() {
  printf '%s %s %s %(%s)T %s\n' "$1" "${slurmfs_marked_as-${SLURM_ARRAY_TASK_ID:--}}" "${SLURM_RESTART_COUNT:-0}" \
    -1 "$2" >>"$SLURMFS_JOB_DIR/.slurmfs/marks"
}

slurmfs_hook() { ! declare -F "slurmfs_on_$1" >/dev/null || "slurmfs_on_$1" "${@:2}"; }

# This shell never blocks in `wait`: if two signals interrupt that together, bash loses one, and Slurm sends CONT just
# before both its warning and its TERM. `read` loses none, and unlike a plain sleep it lets a trap run at once.
# After a CONT alone, squeue tells whether the job is ending.
slurmfs_nap() {
  read -r _ < <(sleep 0.2)
  [[ -n $slurmfs_paused && -z $slurmfs_ending ]] || return 0
  slurmfs_paused=''
  if [[ $(squeue -ah -j "$job" -o %T) == COMPLETING* ]]; then slurmfs_ending=yes; fi
  [[ -n $slurmfs_ending ]] || kill -CONT "$program"
}

# Prints ten lines a second, without starting a process for each.
slurmfs_tick() {
  local silent
  exec {silent}<> <(:) || return
  while kill -0 $$ && echo; do read -r -t 0.1 -u "$silent" _; done
}

# The guard kills the program if the wrapper is killed. Being in a third process group, it gets a signal only
# when Slurm signals every process.
slurmfs_start_guard() {
  set -m
  { tail --pid=$$ -f /dev/null && kill -KILL -- "-$program"; } >/dev/null 2>&1 9>&- &
  guard=$!
  set +m
}

slurmfs_was_continued() { ((SECONDS - slurmfs_continued < 5)); }

# SIGNAL. Slurm ends a job, for whatever cause, with CONT and then TERM. The steps have those already, so the
# program is stopped until it gets its TERM: otherwise the line after an srun could start.
slurmfs_notice() {
  if [[ $1 != CONT ]]; then
    slurmfs_caught "$1"
  elif [[ -z $slurmfs_ending ]]; then
    slurmfs_continued=$SECONDS slurmfs_paused=yes
    kill -STOP "$program"
  fi
  if [[ -z $slurmfs_ending && $slurmfs_pending == *TERM* ]] && slurmfs_was_continued; then
    slurmfs_ending=yes
    kill -STOP "$program"
  fi
}

# SIGNAL: sets `answer` to handled or unhandled, unless only the steps can tell.
slurmfs_deliver() {
  local steps handlers parents others
  slurmfs_survey "$1"
  answer=${handlers:+handled}
  ! slurmfs_is_fatal "$1" || answer=unhandled
  [[ -n $steps$handlers ]] || handlers=$others
  if [[ -n $steps ]]; then
    # srun hands on only USR1 and USR2, and kills its tasks for most others.
    if [[ $1 == USR? ]]; then handlers+=$steps; else scancel --signal="$1" "$job"; fi
  fi
  [[ -z $handlers ]] || kill -s "$1" $handlers
}

# Ends the wrapper with `status`, or by the signal that killed the program.
slurmfs_leave() {
  local signal
  disown -a
  kill -KILL -- "-$guard"
  if ((status > 128)) && signal=$(kill -l "$status") &&
    { [[ $signal == "$received" ]] || grep -q " $program " "/proc/$$/fd/2"; }; then
    ulimit -c 0
    trap - "$signal"
    kill -s "$signal" $$
  fi
  exit "$status"
}

# Slurm is ending the job. What the program started keeps its time to save, and no exit is marked.
slurmfs_end() {
  local steps='' handlers='' parents others
  kill -PWR -- "-$guard"
  slurmfs_reap "$guard"
  status=$?
  slurmfs_start_guard
  if ((status != 143)); then
    slurmfs_survey TERM deep
    slurmfs_terminate
  fi
  kill -CONT "$program"
  if ((status != 143)); then
    while slurmfs_alive $handlers $steps; do sleep 0.2; done
    ! slurmfs_alive "-$program" || sleep 0.2
    kill -TERM -- "-$program"
  fi
  while slurmfs_alive "-$program"; do sleep 0.2; done
  slurmfs_reap "$program"
  status=$? received=TERM
  # A 0 is passed on, as under sbatch, only if Slurm can no longer take it for a completed job.
  ((status)) || [[ $(squeue -ah -j "$job" -o %T) == COMPLETING* ]] || status=143
  slurmfs_leave
}

# Acts on the signals that have come. Slurm has sent them to no step, not even for `scancel --full`.
slurmfs_attend() {
  local signal
  [[ -n $slurmfs_pending$slurmfs_ending ]] || return 0
  sleep 0.1
  [[ -z $slurmfs_ending ]] || slurmfs_end
  set -- $slurmfs_pending
  slurmfs_pending=''
  for signal; do
    received=$signal
    ! slurmfs_hook signal "$signal" || slurmfs_deliver "$signal"
  done
}

slurmfs_supervise() {
  local program=$! job=$SLURM_JOB_ID guard ticks status answer received='' deadline=''
  [[ -z $SLURM_ARRAY_TASK_ID ]] || job=${SLURM_ARRAY_JOB_ID}_${SLURMFS_SLOT-$SLURM_ARRAY_TASK_ID}
  slurmfs_start_guard
  rm -f -- "$slurmfs_notices"
  unset "${!SQUEUE_@}" "${!SCANCEL_@}" SLURM_CLUSTERS TMOUT
  slurmfs_hook started
  exec {ticks}< <(slurmfs_tick 9>&-)
  while slurmfs_alive "$program"; do
    if [[ -n $slurmfs_pending$slurmfs_ending ]]; then
      slurmfs_attend
    elif [[ -n $deadline ]]; then
      slurmfs_hook wait
    elif [[ -n $slurmfs_paused ]]; then
      slurmfs_nap
    else
      read -r -u "$ticks" _ || slurmfs_nap
    fi
  done
  slurmfs_reap "$program"
  status=$?
  slurmfs_hook status
  slurmfs_hook rules

  # The signal that ended the program may still be on its way here.
  if ((status > 128)) || slurmfs_was_continued; then slurmfs_nap; fi
  slurmfs_attend
  slurmfs_hook exit "$status"
  slurmfs_attend
  slurmfs_mark exit "$status"
  slurmfs_hook end
  slurmfs_leave
}

# Until the program has started, every variable has the prefix: another might be one of the job's.
if [[ $1 != --program ]]; then
  # Only bash's notice tells a death by signal from `exit 137`.
  exec 9>&2 2>/dev/null
  slurmfs_notices=$(mktemp) && exec 2>"$slurmfs_notices"
  slurmfs_ending='' slurmfs_paused='' slurmfs_continued=-9
  for slurmfs_signal in $slurmfs_signals CONT; do
    # shellcheck disable=SC2064
    trap "slurmfs_notice $slurmfs_signal" "$slurmfs_signal"
  done
  slurmfs_mark start "${SLURMD_NODENAME:-$HOSTNAME}" 2>&9
  slurmfs_hook start
  slurmfs_hook logs
  set -m
  "$BASH" --noprofile -l "$0" --program 2>&9 9>&- &
  slurmfs_supervise
fi
set --
