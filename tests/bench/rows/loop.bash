# Editing a project and running it.
# shellcheck shell=bash

make_project() { # NAME FOLDERS: each with 100 files of 1,900 bytes
  local i
  PROJECT=$HOME/$1
  [[ ! -d $PROJECT ]] || return 0
  for ((i = 0; i < $2; i++)); do
    mkdir -p "$PROJECT/d$i"
    head -c 142500 /dev/urandom | base64 -w 0 | split -b 1900 - "$PROJECT/d$i/"
  done
  printf '#!/bin/sh\ncat version\nsleep 0.5\n' >"$PROJECT/train.sh"
  git -C "$PROJECT" init -q
  git -C "$PROJECT" add .
  git -C "$PROJECT" -c user.name=bench -c user.email=bench@example.org commit -qm one
}

edit() {
  EDIT=$EPOCHREALTIME
  echo "$EDIT" >"$PROJECT/version"
}

rsync_and_sbatch() { # OPTION...
  rsync -a --exclude .git -e "ssh -F $SSH_CONFIG -S $XDG_RUNTIME_DIR/master" "$PROJECT" "$HOST:"
  master "cd ${PROJECT##*/} && sbatch --parsable $* train.sh"
}

save_with_sync() { # NAME
  mkdir "jobs/$1"
  echo "{sync: $PROJECT, command: sh train.sh, hold: true}" >"jobs/$1/spec.yaml"
  cat "jobs/$1/id"
}

row_sync() { # FOLDERS [MOST]
  local i
  make_project "large$1" "$1"
  mount_settled
  edit
  rsync_and_sbatch --hold >/dev/null
  save_with_sync "first-$LINK-$1" >/dev/null
  for i in {1..7}; do
    edit
    timed ssh rsync_and_sbatch --hold
    timed ours save_with_sync "synced-$LINK-$1-$i"
  done
  compare "one edit in $(($1 * 100)) files, save, cat id" ours 'rsync, sbatch' ssh "${2:-}"
}

# Waits for the first line, and leaves the rest to the background.
first_line() { # COMMAND...
  local line
  read -r line < <("$@" 2>/dev/null </dev/null)
  assert_equal "$line" "$EDIT"
}

# The log is made first, or tail would look for it only once a second.
run_by_hand() {
  local log
  log=${PROJECT##*/}/slurm-$(rsync_and_sbatch).out
  master "touch $log; timeout 4 tail -f $log"
}

no_job_runs() {
  assert_no_output remote squeue -h --me -t running,completing
}

# No tool can be quicker than this: one ssh call, which sends nothing but the line.
run_without_sync() {
  master "cd small && echo $EDIT >version && log=slurm-\$(sbatch --parsable train.sh).out && touch \$log && timeout 4 tail -f \$log"
}

# Prints the microseconds from each submission to its job's start, as slurmctld logs them.
watch_waits() {
  local line submitted
  as_root timeout 600 tail -n 0 -f --pid=$$ "$CLUSTER_DIR/log/slurmctld.log" | while read -r line; do
    case $line in
      *submit_batch_job*) submitted=${EPOCHREALTIME/./} ;;
      *'Allocate JobId'* | *'Started JobId'*) echo $((${EPOCHREALTIME/./} - submitted)) ;;
    esac
  done
}

# Slurm starts jobs about once a second, whoever submitted them, and that wait would drown the differences. So the
# samples begin at evenly spread moments of a second, and each one's wait is replaced by the mean of all.
row_loop() {
  local i way wait waits
  make_project small 3
  mount_settled
  exec {waits}< <(watch_waits)
  for i in {0..30}; do
    for way in ssh least ours; do
      await no_job_runs
      sleep "$(awk "BEGIN { print ($i / 30 - $EPOCHREALTIME % 1 + 1) % 1 }")"
      edit
      case $way in
        ssh) timed ssh first_line run_by_hand ;;
        least) timed least first_line run_without_sync ;;
        ours) timed ours first_line ./run "sync=$PROJECT" -- sh train.sh ;;
      esac
      read -r -t 10 -u "$waits" wait
      sample "$way-wait" "$wait"
      sample wait "$wait"
    done
    ((i)) || forget '@(ssh|least|ours|wait)*'
  done
  exec {waits}<&-
  report_ratio "an edit, then the job's first line" "$(evened ours)" 'rsync, sbatch, tail' "$(evened ssh)" 0.6
  report_ratio 'the same by one ssh call, without a sync' "$(evened least)" 'rsync, sbatch, tail' "$(evened ssh)" ''
  report_ratio "of each, Slurm's wait" "$(mean wait)" 'rsync, sbatch, tail' "$(evened ssh)" ''
}

evened() { # NAME
  echo $(($(mean "$1") - $(mean "$1-wait") + $(mean wait)))
}

main() {
  measure sync 30
  measure sync 300 1
  measure loop
}
