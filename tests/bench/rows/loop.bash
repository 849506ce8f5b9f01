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
  printf '#!/bin/sh\ncat version\nsleep 2\n' >"$PROJECT/train.sh"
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

# Slurm starts jobs at intervals, so each sample begins at a random moment.
row_loop() {
  local i
  make_project small 3
  mount_settled
  for i in {0..11}; do
    for way in ssh ours; do
      await no_job_runs
      sleep "$((RANDOM % 3)).$((RANDOM % 10))"
      edit
      if [[ $way == ssh ]]; then
        timed "$way" first_line run_by_hand
      else
        timed "$way" first_line ./run "sync=$PROJECT" -- sh train.sh
      fi
    done
    ((i)) || forget '@(ssh|ours)'
  done
  compare "an edit, then the job's first line" ours 'rsync, sbatch, tail' ssh 0.6
}

main() {
  measure sync 30
  measure sync 300 1
  measure loop
}
