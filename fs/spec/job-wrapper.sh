#!/bin/bash
# The batch shell as a wrapper. It runs the batch script again as the program, in a process group of its own,
# so that a signal for the job reaches only the wrapper, which hands it on once. Descriptor 9 is the error log.
# The hooks slurmfs_on_* are defined, or not, by the parts that come before this one.

slurmfs_mark() {
  printf '%s %s %s %(%s)T %s\n' "$1" "${SLURM_ARRAY_TASK_ID:--}" "${SLURM_RESTART_COUNT:-0}" -1 "$2" \
    >>"$SLURMFS_JOB_DIR/.slurmfs/marks"
}

slurmfs_hook() { ! declare -F "slurmfs_on_$1" >/dev/null || "slurmfs_on_$1" "${@:2}"; }

slurmfs_alive() { kill -0 -- "$1" 2>/dev/null; }

# SIGNAL PID: sorts the processes from PID down, stopping at each that has a handler for SIGNAL. bash always
# catches INT, and with an EXIT trap everything (SYS, bit 30, gives that away); then its script must tell.
slurmfs_sort() {
  local number key mask name child children
  number=$(kill -l "$1") name=$(<"/proc/$2/comm") || return
  while read -r key mask && [[ $key != SigCgt: ]]; do :; done <"/proc/$2/status"
  if [[ $(readlink "/proc/$2/exe") == */bash ]] && ((number == 2 || 0x0$mask >> 30 & 1)); then
    grep -Eq "^([^#]*trap .*|[^#]*['\"])[ A-Z0-9]* ((SIG)?($1|${1,,})|$number)\\b" "/proc/$2/fd/255" || mask=0
  fi
  if [[ $name == srun ]]; then
    steps+=("$2")
  elif ((0x0$mask >> (number - 1) & 1)); then
    handlers+=("$2")
  elif children=$(pgrep -P "$2"); then
    for child in $children; do slurmfs_sort "$1" "$child"; done
  else
    others+=("$2")
  fi
}

# SIGNAL: srun hands on only USR1 and USR2, and kills its tasks for most others.
slurmfs_deliver() {
  local steps=() handlers=() others=()
  slurmfs_sort "$1" "$program"
  ((${#steps[@]} + ${#handlers[@]})) || handlers=("${others[@]}")
  if ((${#steps[@]})); then
    if [[ $1 == USR? ]]; then handlers+=("${steps[@]}"); else scancel --signal="$1" "$job"; fi
  fi
  kill -s "$1" "${handlers[@]}" 2>/dev/null
}

# The witness is an idle process in a third group. It dies only when Slurm signals every process to end the
# job, and then the program has the signal already. If the wrapper is killed, the witness kills the program.
slurmfs_signalled() {
  received=$1
  sleep 0.1
  slurmfs_alive "$witness" && slurmfs_hook signal "$1" && slurmfs_deliver "$1"
}

slurmfs_wrap() {
  local job=$SLURM_JOB_ID program witness notices signal status received='' deadline=''
  [[ -z $SLURM_ARRAY_TASK_ID ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
  # Only bash's notice tells a death by signal from `exit 137`.
  exec 9>&2
  notices=$(mktemp 2>/dev/null) && exec 2>"$notices" && rm "$notices"
  for signal in HUP INT QUIT USR1 USR2 ALRM TERM URG XCPU WINCH; do
    # shellcheck disable=SC2064
    trap "slurmfs_signalled $signal" "$signal"
  done
  slurmfs_mark start "${SLURMD_NODENAME:-$HOSTNAME}"
  slurmfs_hook start
  set -m
  "$BASH" --noprofile -l "$0" --program 2>&9 9>&- &
  program=$!
  { tail --pid=$$ -f /dev/null && kill -KILL -- "-$program"; } >/dev/null 2>&1 9>&- &
  witness=$!
  disown
  set +m
  unset "${!SQUEUE_@}" "${!SCANCEL_@}"
  while slurmfs_alive "$program"; do
    if [[ -n $deadline ]]; then slurmfs_hook wait; else wait "$program"; fi
  done
  wait "$program"
  status=$?
  slurmfs_hook status

  ((status <= 128)) || sleep 0.1
  if slurmfs_alive "$witness"; then
    slurmfs_hook exit "$status"
    slurmfs_mark exit "$status"
    slurmfs_hook end
  else
    # Slurm is ending the job. What the program started keeps its time to save.
    while slurmfs_alive "-$program"; do sleep 0.2; done
  fi
  kill -KILL -- "-$witness" 2>/dev/null
  if ((status > 128)) && signal=$(kill -l "$status") &&
    { [[ $signal == "$received" ]] || grep -q " $program " "/proc/$$/fd/2"; }; then
    ulimit -c 0
    trap - "$signal"
    kill -s "$signal" $$
  fi
  exit "$status"
}

[[ $1 == --program ]] || slurmfs_wrap
set --
