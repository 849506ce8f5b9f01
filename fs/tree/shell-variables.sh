# Finds a job's variables in /proc. It comes before shell-enter.sh, and also runs by itself on the job's first node.
# shellcheck shell=bash disable=SC2046,SC2086

# PID...: prints "START PID PARENT GROUP" for each, the oldest first.
slurmfs_by_age() {
  local pid line
  for pid; do
    read -r line <"/proc/$pid/stat" || continue
    set -- ${line##*) }
    echo "${20} $pid $2 $3"
  done 2>/dev/null | sort -k1,1n -k2,2n
}

# -l|-L PATTERN PID...: prints those that have, or lack, such a variable.
slurmfs_with() {
  local option=$1 pattern=$2
  shift 2
  (($# == 0)) || (cd /proc && grep "$option" -sxz -e "$pattern" -- "${@/%//environ}") | cut -d/ -f1
}

slurmfs_all_with() { # PATTERN
  slurmfs_with -l "$1" $(cd /proc && echo [0-9]*)
}

# JOB: a batch script sets its variables as it goes, so this prints the program that it has started last. A child
# that leads a process group is the script itself, below job-wrapper.sh. In Slurm 26.05 a script has a step id
# too, a negative one.
slurmfs_program_of_script() {
  local table pid child
  table=$(slurmfs_by_age $(slurmfs_with -L 'SLURM_STEP_ID=[0-9].*' $(slurmfs_all_with "SLURM_JOB_ID=$1")))
  read -r _ child _ <<<"$table"
  while [[ $child ]]; do
    pid=$child
    [[ $(readlink "/proc/$pid/exe") =~ /(ba|da|z|k|tc|c)?sh$ ]] || break
    child=$(awk -v parent="$pid" '$3 == parent && !leads { child = $2; leads = $2 == $4 } END { print child }' <<<"$table")
  done
  echo "$pid"
}

# WHAT COMMAND...: repeats it until it prints something.
slurmfs_await() {
  local tries=0
  until "${@:2}" | grep .; do
    ((++tries != 10)) || printf 'shell: waiting for %s; `shell --plain` does not wait\n' "$1" >&2
    sleep 0.2
  done
}

# PID: its variables, after a NUL that parts them from whatever a prolog has printed.
slurmfs_print_variables() {
  printf '\0'
  cat "/proc/$1/environ" 2>/dev/null
}

# JOB KEEPS: KEEPS says that the job runs slurmfs_keep_variables. A program may end before it is read.
slurmfs_print_job_variables() {
  local kept='' pid
  [[ -z $2 ]] || kept=$(slurmfs_await "the job's \`setup\` to end" slurmfs_all_with "SLURMFS_KEPT=$1" | head -n 1)
  if [[ $(slurmfs_with -l SLURMFS_KEPT_FOR=command $kept) ]]; then
    slurmfs_print_variables "$kept"
  else
    for _ in 1 2 3; do
      pid=$(slurmfs_program_of_script "$1") && [[ $pid ]] && slurmfs_print_variables "$pid" && break
    done
  fi
}
