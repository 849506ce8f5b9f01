#!/usr/bin/env bats
# Reading states from a controller that takes seconds to answer.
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
