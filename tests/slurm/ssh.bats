#!/usr/bin/env bats
# What differs when the cluster is at the far end of a connection.
# shellcheck disable=SC2016,SC2034
load ../harness/harness
load driver

setup() {
  cd || return
  STAGE=$REMOTE_HOME/stage
  job_script true
  relay_start
  far=(--ssh-config "$SSH_CONFIG" --host "$HOST")
}

@test "sbatch and its receipt survive a cut connection" {
  wrap sbatch <<<'touch "$HOME/waiting"; until [ -e "$HOME/go" ]; do sleep 0.1; done; exec "$REAL" "$@"'
  submit_gives later "${far[@]}" &
  submitter=$!
  await remote test -e waiting
  relay_cut
  wait "$submitter"
  remote touch go
  await remote grep -q accepted stage/.slurmfs/claim.1
  relay_start
  submit_gives accepted "${far[@]}" --first-sent "$EPOCHSECONDS"
  the_only_job_is_the_reply
}

@test "rows cross the link, and a failure after the last of them is still an error" {
  id=$(remote sbatch --parsable --hold --wrap true)
  gives '.records[].target' "$id" "${far[@]}" queue
  await gives '.records[].target' "$id" "${far[@]}" ids "$id"
  wrap squeue <<<'"$REAL" "$@"; exit 1'
  gives .error EIO "${far[@]}" queue
}
