# Looking at one job, and submitting.
# shellcheck shell=bash

ssh_sbatch() { # COUNT
  local i
  for ((i = 0; i < $1; i++)); do master sbatch --parsable --hold train.sh; done
}

row_status() {
  local id
  mount_settled
  id=$(save_and_read_id "status-$LINK")
  echo PENDING >"$TMPFS/status"
  for _ in {1..301}; do
    timed local cat "$TMPFS/status"
    timed ours cat "jobs/status-$LINK/status"
  done
  assert_equal "$(<"$OUT")" PENDING
  timed_peer peer-squeue 11 master squeue -h -o %T -j "$id"
  compare 'cat status' ours 'local cat' local 1.3
  compare 'cat status' ours 'ssh squeue' peer-squeue
}

row_submit() {
  local i
  mount_settled
  for i in {1..15}; do
    timed ssh ssh_sbatch 1
    timed ours save_and_read_id "one-$LINK-$i"
  done
  compare 'mkdir, save, cat id' ours 'ssh sbatch' ssh 0.8
}

row_saves() { # COUNT [MOST]
  local i
  mount_settled
  timed_peer "peer-sbatch-$1" 1 ssh_sbatch "$1"
  for i in {1..3}; do
    timed ours save_many "many-$LINK-$1-$i" "$1"
    assert_equal "$(sort -u "$OUT" | wc -l)" "$1"
  done
  compare "$1 saves, then all ids" ours 'ssh sbatch' "peer-sbatch-$1" "${2:-}"
}

main() {
  remote_write train.sh <<<$'#!/bin/sh\npython train.py'
  measure status
  measure submit
  measure saves 10
  measure saves 100 0.12
}
