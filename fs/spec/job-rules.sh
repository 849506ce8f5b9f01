#!/bin/bash
# `stall` and `stop_on`: hooks of job-wrapper.sh, whose variables they share. fs/views/rules.c knows the wording.
# The script sets slurmfs_stall to seconds, and slurmfs_stop_on to grep's options.
# shellcheck disable=SC2034,SC2154

# STATUS TEXT: the first rule that applies decides.
slurmfs_apply_rule() {
  (set -C && echo "$1 $2" >"$(slurmfs_note rule)") || return
  local steps handlers parents others
  slurmfs_survey TERM deep
  # srun answers TERM by killing its tasks, so they get theirs from Slurm. Shells must not go on to the next line.
  [[ -z $steps ]] || { kill -STOP "$program" && scancel --signal=TERM "$job"; }
  slurmfs_terminate
  kill -CONT "$program"
  for _ in {1..150}; do
    slurmfs_alive "-$program" || return 0
    sleep 0.2
  done
  kill -KILL -- "-$program"
}

# Pauses are counted, not the clock, since a job that Slurm has suspended writes nothing either.
slurmfs_await_stall() {
  local pause=$((slurmfs_stall < 100 ? 1 : 10)) silent=0 now seen=''
  while slurmfs_alive "$program"; do
    # Opening a file makes NFS ask for its size.
    now=$(for log in "${slurmfs_logs[@]}"; do stat -c '%s %y' - <"$log"; done)
    if [[ $now != "$seen" ]]; then
      seen=$now silent=0
    elif (((silent += pause) >= slurmfs_stall)); then
      slurmfs_apply_rule 76 "stall: the logs were silent for $slurmfs_stall seconds, so the job was ended"
      return
    fi
    sleep "$pause"
  done
}

# LOG OFFSET. tail reads once more after the program has ended, so its last line counts too.
slurmfs_await_line() {
  local line LC_ALL=C
  line=$(LC_ALL=C grep -aE -m 1 "${slurmfs_stop_on[@]}" < <(
    tail -c "+$(($2 + 1))" -f -s 0.3 --pid="$program" "$1" | stdbuf -oL tr '\r\0' '\n\n'
  )) || return 0
  slurmfs_apply_rule 77 "stop_on: the job was ended at this line: ${line:0:300}"
}

# An attempt may append to the logs of an earlier one.
slurmfs_on_logs() {
  local fd
  slurmfs_logs=() slurmfs_offsets=()
  for fd in 1 9; do
    [[ -f /proc/$$/fd/$fd && ! /proc/$$/fd/$fd -ef ${slurmfs_logs[0]-} ]] || continue
    slurmfs_logs+=("/proc/$$/fd/$fd") slurmfs_offsets+=("$(stat -Lc %s "/proc/$$/fd/$fd")")
  done
  ((${#slurmfs_logs[@]})) || echo "slurmfs: the job has no log file, so \`stall\` and \`stop_on\` do nothing" >&9
}

slurmfs_on_started() {
  local n
  ((${#slurmfs_logs[@]})) || return 0
  [[ -z ${slurmfs_stall-} ]] || (trap '' USR1 USR2 HUP INT ALRM XCPU && slurmfs_await_stall &) >/dev/null 9>&-
  slurmfs_readers=()
  for n in ${slurmfs_stop_on+"${!slurmfs_logs[@]}"}; do
    (trap '' USR1 USR2 HUP INT ALRM XCPU && slurmfs_await_line "${slurmfs_logs[n]}" "${slurmfs_offsets[n]}") >/dev/null 9>&- &
    slurmfs_readers+=($!)
  done
}

# Sets `status`, and slurmfs_rule for job-requeue.sh.
slurmfs_on_rules() {
  local words
  while slurmfs_alive "${slurmfs_readers[@]}"; do sleep 0.05; done
  [[ -s $(slurmfs_note rule) ]] && read -r status words <"$(slurmfs_note rule)" || return 0
  # What the program started keeps its time to save.
  while slurmfs_alive "-$program"; do sleep 0.2; done
  slurmfs_rule=${words%%:*}
  printf '\nslurmfs: %s\n' "$words" >&9
}
