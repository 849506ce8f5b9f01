#!/bin/sh
# Handing a signal on to the right processes, for job-wrapper.sh and job-task.sh. proctrack/cgroup signals only
# the first process of a batch script or task, and proctrack/linuxproc signals every process. This also runs in
# containers, which may have no bash and no pgrep. The functions share the variables of their caller.
# shellcheck disable=SC2034,SC2086,SC2154,SC3013,SC3043,SC3045
slurmfs_signals='HUP INT QUIT USR1 USR2 ALRM TERM URG XCPU WINCH' slurmfs_pending='' slurmfs_latest=TERM

slurmfs_number() { # SIGNAL
  local numbers='HUP=1 INT=2 QUIT=3 USR1=10 USR2=12 ALRM=14 TERM=15 URG=23 XCPU=24 WINCH=28'
  numbers=${numbers#*"$1="}
  echo "${numbers%% *}"
}

# PID...: whether any of them is.
slurmfs_alive() {
  local pid
  for pid; do ! kill -s 0 -- "$pid" 2>/dev/null || return 0; done
  return 1
}

# KIND: prints the path of a file by which this attempt's tasks tell the batch script something.
slurmfs_note() { echo "$SLURMFS_JOB_DIR/.slurmfs/$1.$SLURM_JOB_ID.${SLURM_RESTART_COUNT:-0}"; }

# SIGNAL: what the traps call.
slurmfs_caught() {
  slurmfs_latest=$1
  case "$slurmfs_pending " in *" $1 "*) ;; *) slurmfs_pending="$slurmfs_pending $1" ;; esac
}

# PID: returns the status of a child that is ending. When a trapped signal interrupts bash's `wait` just as a child
# dies, bash loses that status and would wait for ever. Such a child counts as killed by the signal.
slurmfs_reap() {
  local pid
  while slurmfs_alive "$1"; do sleep 0.02; done
  if [ -n "${BASH_VERSION-}" ]; then
    for pid in $(jobs -rp); do [ "$pid" != "$1" ] || return $((128 + $(slurmfs_number "$slurmfs_latest"))); done
  fi
  wait "$1"
  set -- "$1" $?
  [ "$2" -gt 128 ] || return "$2"
  # bash's `wait` may report a signal that was trapped earlier. In POSIX mode a child is known only once.
  wait "$1"
  set -- "$2" $?
  [ "$2" = 127 ] || shift
  return "$1"
}

# PID MASK NUMBER. bash's `read` seeks after each line, and so tears the lines of a /proc file that is changing.
slurmfs_has() {
  local mask
  mask=$(cat "/proc/$1/status") || return
  mask=${mask#*"$2:"?????????}
  mask=${mask%%[!0-9a-f]*}
  return $((!(0x0$mask >> ($3 - 1) & 1)))
}

slurmfs_is_shell() { # PID
  case $(readlink "/proc/$1/exe") in */sh | */[bd]ash | */ksh* | */zsh* | */tcsh | */busybox) ;; *) return 1 ;; esac
}

slurmfs_sets_trap() { # SIGNAL NUMBER <SCRIPT
  grep -Eiq "^([^#]*trap .*['\"]|[^#]*trap +[^ ]+|[^#]*['\"])[ A-Z0-9]* ((SIG)?$1|$2)( [ A-Z0-9]*)?([;&|)}#].*)?\$"
}

# PID SIGNAL NUMBER. bash always catches INT, and with an EXIT trap everything (SYS, 31, gives that away). The shell
# of a task's `text` has traps of ours. In these cases only the script tells. A program may also wait for a signal.
slurmfs_handles() {
  local waits=''
  if [ "$1" = "$program" ] && [ -n "${slurmfs_text-}" ] && slurmfs_is_shell "$1"; then
    printf '%s\n' "$slurmfs_text" | slurmfs_sets_trap "$2" "$3"
  elif ! slurmfs_is_shell "$1"; then
    read -r waits <"/proc/$1/wchan"
    slurmfs_has "$1" SigCgt "$3" || slurmfs_has "$1" SigBlk "$3" || [ "${waits#*sigtimedwait}" != "$waits" ]
  elif [ "$3" = 2 ] || slurmfs_has "$1" SigCgt 31; then
    slurmfs_has "$1" SigCgt "$3" && cat "/proc/$1/fd/255" "/proc/$1/fd/10" | slurmfs_sets_trap "$2" "$3"
  else
    slurmfs_has "$1" SigCgt "$3"
  fi
}

# PID SIGNAL NUMBER [DEEP]: see slurmfs_survey.
slurmfs_sort() {
  local name pair children=''
  read -r name <"/proc/$1/comm" || return 0
  for pair in $family; do [ "${pair%:*}" != "$1" ] || children="$children ${pair#*:}"; done
  if [ "$name" = srun ]; then
    steps="$steps $1"
  elif slurmfs_handles "$@"; then
    handlers="$handlers $1"
    [ -n "$4" ] && slurmfs_is_shell "$1" || return 0
    # A shell runs its trap only after the command in the foreground. Those in the background ignore QUIT.
    for name in $children; do slurmfs_has "$name" SigIgn 3 || slurmfs_sort "$name" "$2" "$3" "$4"; done
  elif [ -n "$children" ]; then
    parents="$parents $1"
    for name in $children; do slurmfs_sort "$name" "$2" "$3" "$4"; done
  else
    others="$others $1"
  fi
}

# SIGNAL [DEEP]: sorts the processes from `program` down into `steps` (srun), `handlers`, and the `parents` and
# childless `others` that have no handler. What is below a handler is its own affair, unless DEEP and it is a shell.
slurmfs_survey() {
  local folder line family=''
  for folder in /proc/[0-9]*; do
    if [ -O "$folder" ] && read -r line <"$folder/stat"; then
      line=${line##*) ? }
      family="$family ${line%% *}:${folder#/proc/}"
    fi
  done
  steps='' handlers='' parents='' others=''
  slurmfs_sort "$program" "$1" "$(slurmfs_number "$1")" "${2-}"
}

# SIGNAL: after a survey, whether it finds nobody to handle it and so kills a process.
slurmfs_is_fatal() {
  local pid
  [ -z "$steps$handlers" ] && [ "$1" != URG ] && [ "$1" != WINCH ] || return 1
  for pid in $others; do slurmfs_has "$pid" SigIgn "$(slurmfs_number "$1")" || return 0; done
  return 1
}

# After a deep survey for TERM, sends it. Shells get it first, so that no later line runs. The reader of a pipe,
# such as tee, is left to end with its input: killing it would break the pipe of a program that is saving.
slurmfs_terminate() {
  local pid rest=''
  for pid in $others; do
    [ -p "/proc/$pid/fd/0" ] && ! [ "/proc/$pid/fd/0" -ef "/proc/$$/fd/0" ] || rest="$rest $pid"
  done
  kill -s TERM $parents $handlers $rest
}
