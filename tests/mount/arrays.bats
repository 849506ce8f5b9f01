#!/usr/bin/env bats
# Arrays, sweeps and heterogeneous jobs.
# shellcheck disable=SC2016
load ../harness/harness
load slurm

@test "a sweep's tasks have their own values, states and logs, and only the failed ones are resubmitted" {
  mount_cluster
  submit grid <<'END'
command: echo "[LLM] $LR/$SEED"; test "$SEED" = 1 || test -e ~/mended || exit 3
sweep: {LR: [0.1, 0.01], SEED: [1, 2]}
parallel: 2
END
  first=$(job_id grid)
  assert_ends jobs/grid FAILED
  assert_equal "$(within cut -f 1-5,7 jobs/grid/tasks.tsv | tr '\t' ' ')" 'task LR SEED state exit_code highlight
0 0.1 1 COMPLETED 0 [LLM] 0.1/1
1 0.1 2 FAILED 3 [LLM] 0.1/2
2 0.01 1 COMPLETED 0 [LLM] 0.01/1
3 0.01 2 FAILED 3 [LLM] 0.01/2'
  assert_equal "$(fact jobs/grid '.tasks | [.COMPLETED, .FAILED] | join(" ")')" '2 2'
  assert_equal "$(within cat jobs/grid/tasks/2/{id,stdout})" "${first}_2"$'\n[LLM] 0.01/1'
  raw=$(slurm_field "${first}_1" %A)
  assert_equal "$(within readlink "by-id/${first}_1" "by-id/$raw" | uniq)" ../jobs/grid/tasks/1
  assert_absent "by-id/${first}_4" "by-id/$first+1"

  remote touch mended
  tell jobs/grid 'resubmit failed'
  assert_ends jobs/grid COMPLETED
  assert_equal "$(within sh -c 'cat jobs/grid/tasks/*/stdout')" $'[LLM] 0.1/1\n[LLM] 0.1/2\n[LLM] 0.01/1\n[LLM] 0.01/2'
  assert_equal "$(within cat "by-id/${first}_0/stdout")" '[LLM] 0.1/1'
  assert_refused jobs/grid 'resubmit failed' 'not permitted' 'no task has failed'
}

@test "an array's status sums up its tasks, and removing or requeuing one touches no other" {
  mount_cluster
  submit steps <<END
command: $(until_there 'go$SLURM_ARRAY_TASK_ID')
array: 1-7:2,10%1
END
  id=$(job_id steps)
  assert_equal "$(within ls -v jobs/steps/tasks/ | xargs)" '1 3 5 7 10'
  await_status steps/tasks/1 RUNNING
  assert_equal "$(within cat jobs/steps/{,tasks/3/}status | xargs)" 'RUNNING PENDING'

  within rm -r jobs/steps/tasks/5
  remote scancel "${id}_7"
  await_status steps/tasks/7 CANCELLED
  remote touch go1
  assert_ends jobs/steps/tasks/1 COMPLETED
  await_status steps/tasks/3 RUNNING
  tell jobs/steps/tasks/10 hold
  within rm -r jobs/steps/tasks/3
  await_output CANCELLED slurm_state "${id}_3"
  assert_equal "$(within cut -f 2 jobs/steps/tasks.tsv | xargs)" 'state COMPLETED CANCELLED CANCELLED CANCELLED PENDING'
  assert_equal "$(within cat jobs/steps/status)" PENDING

  tell jobs/steps/tasks/1 requeue
  assert_equal "$(fact jobs/steps/tasks/1 '[.state, .attempts[0].cause] | join(" ")')" 'PENDING COMPLETED'
  assert_equal "$(fact jobs/steps/tasks/10 '.attempts | length')" 1
  remount_cluster
  tell jobs/steps cancel
  assert_ends jobs/steps CANCELLED
}

# bats test_tags=site:large_arrays
@test "10,000 waiting tasks are one row of the journal, and one scancel removes them" {
  count_calls
  mount_cluster "state=$HOME/state"
  submit big <<<$'command: "true"\narray: 0-9999\nhold: true'
  id=$(job_id big)
  polls_pass 1
  assert_equal "$(within ls -U jobs/big/tasks/ | wc -l) $(fact jobs/big .tasks.PENDING)" '10000 10000'
  assert_equal "$(within cat jobs/big/tasks/9999/status)" PENDING
  within rm -r jobs/big
  assert_equal "$(calls scancel) $(slurm_state "$id")" '1 CANCELLED'
  assert_ends "by-id/$id" CANCELLED
  assert_equal "$(fact "by-id/$id" .tasks.CANCELLED)" 10000
  unmount_cluster
  assert_matches "$(cat ~/state/* | grep -ao '"state":' | wc -l)" '^[1-9][0-9]?$'
}

@test "a heterogeneous job is one directory, with its components as tasks" {
  mount_cluster
  id=$(sbatch_elsewhere -J mixed -w n1 : -w n2 --mem=100M --wrap 'echo begun; sleep 600')
  await_output RUNNING within cat "by-id/$id+1/status"
  assert_equal "$(within ls jobs)" "mixed-$id"
  assert_equal "$(fact "jobs/mixed-$id/tasks/1" '.id + " " + .nodes')" "$id+1 n2"
  await_output begun within cat "jobs/mixed-$id/stdout"
  within rm -r "jobs/mixed-$id"
  await_output $'CANCELLED\nCANCELLED' slurm_state "$id"

  printf '%s\n' '#!/bin/sh' '#SBATCH -w n1' '#SBATCH hetjob' '#SBATCH -w n2' 'srun --het-group=1 hostname' 'exit 4' >~/two.sh
  submit two <<<'script: ~/two.sh'
  assert_ends jobs/two FAILED
  assert_equal "$(within ls jobs/two/tasks/ | xargs) $(within cat jobs/two/stdout)" '0 1 n2'
}

@test "a task that is requeued on the cluster waits again, though squeue folds it into the array's row" {
  mount_cluster
  submit steps <<<$'command: sleep 600\narray: 0-9%1'
  id=$(job_id steps)
  await_status steps/tasks/0 RUNNING
  remote scontrol uhold "${id}_[1-9]"
  remote scontrol requeuehold "${id}_0"
  await_status steps/tasks/0 PENDING
  polls_pass 2
  assert_equal "$(fact jobs/steps '"\(.state) \(.elapsed) \(.tasks.PENDING)"')" 'PENDING null 10'
  assert_equal "$(fact jobs/steps/tasks/0 '"\(.elapsed) \(.attempts | length)"')" 'null 2'
  remount_cluster
  remote scontrol release "${id}_0"
  await_status steps/tasks/0 RUNNING
  assert_equal "$(fact jobs/steps/tasks/0 '.attempts | length')" 2
}
