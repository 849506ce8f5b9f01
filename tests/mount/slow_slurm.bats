#!/usr/bin/env bats
# A controller that takes seconds to answer.
# shellcheck disable=SC2016
load ../harness/harness

@test "one slow squeue serves every job, and connection and --check say how long it took" {
  for name in a b c; do remote sbatch --hold -J "$name" --wrap true; done
  wrap squeue <<<'sleep 3; exec "$REAL" "$@"'
  mount_cluster poll=1
  assert_equal "$(within sh -c 'cat jobs/*/status jobs/*/status' | sort | uniq -c | xargs)" '6 PENDING'
  assert_equal "$(connection_field squeue_calls)" 1
  assert_matches "$(connection_field squeue_took)" '^([3-9]|[1-9][0-9])\.[0-9]+ s$'
  assert_matches "$(within slurmfs --check -F "$SSH_CONFIG" "$HOST")" 'squeue took ([3-9]|[1-9][0-9])\.'
}

@test "a slow squeue and slow sbatches hold up no cancel, only max_sbatch run, and singletons keep their order" {
  mount_cluster max_sbatch=2
  submit victim <<<$'command: "true"\nhold: true'
  await_status victim PENDING
  id=$(job_id victim)
  wrap sbatch <<<'echo "$@" >>~/started; until [ -e ~/go ]; do sleep 0.1; done; exec "$REAL" "$@"'
  for name in first second; do submit "$name" <<<$'command: "true"\nhold: true\nname: same\ndependency: singleton'; done
  for name in a b c d; do submit "$name" <<<$'command: "true"\nhold: true'; done
  await_output 2 remote grep -c '' started
  wrap squeue <<<': >~/polled; until [ -e ~/go ]; do sleep 0.1; done; exec "$REAL" "$@"'
  within tee ctl <<<refresh &>/dev/null 3>&- &
  await remote test -e polled

  within tee jobs/victim/ctl <<<cancel
  assert_equal "$(slurm_state "$id") $(remote grep -c '' started)" 'CANCELLED 2'
  assert_equal "$(remote grep -c same started)" 1
  remote touch go
  (($(job_id first) < $(job_id second)))
  assert_equal "$(within cat jobs/{a,b,c,d}/id | sort -u | wc -l) $(slurm_jobs | wc -l)" '4 7'
}

@test "a job that squeue lists before its sbatch has answered shows once, even if the site submits a copy" {
  wrap sbatch <<'END'
for word; do shift; case $word in */job.sh) cp "$word" ~/copy; word=~/copy ;; esac; set -- "$@" "$word"; done
"$REAL" "$@" && touch ~/queued && until [ -e ~/go ]; do sleep 0.1; done
END
  mount_cluster
  submit job <<<$'command: "true"\nhold: true'
  await remote test -e queued
  within tee ctl <<<refresh
  remote touch go
  assert_equal "$(job_id job) $(within ls jobs)" "$(slurm_jobs) job"
}
