#!/usr/bin/env bats
# `stall` and `stop_on`, which are decided inside the job.
# shellcheck disable=SC2016
load ../harness/harness
load slurm
load jobs

@test "a silent job is ended with nothing mounted and is retried, and one that writes is left alone" {
  mount_cluster "$FAST_POLL"
  submit hung <<<$'command: echo started; sleep 600; echo NEXT\nstall: 3s\nhold: true'
  submit again <<<$'command: echo try; test "$SLURM_RESTART_COUNT" || sleep 600\nstall: 3s\nretry: 1'
  submit alive <<<$'command: for n in $(seq 24); do printf . >&2; sleep 0.25; done\nstall: 5s'
  hung=$(job_id hung) again=$(job_id again)
  unmount_cluster
  remote scontrol release "$hung"
  await_output FAILED slurm_state "$hung"
  await_output 1 remote squeue -h -t all -j "$again" -O restartcnt:1
  mount_cluster "$FAST_POLL"
  assert_equal "$(within cat jobs/hung/stdout) $(fact jobs/hung .exit_code)" 'started 76'
  assert_matches "$(within cat jobs/hung/diagnosis)" 'It stalled.*silent for 3 seconds'
  assert_equal "$(within jq -r '.jobs[0].cause' queue.json)" stalled
  assert_ends jobs/again COMPLETED
  assert_equal "$(within cat jobs/again/stdout | xargs)" 'try try'
  assert_ends jobs/alive COMPLETED
}

@test "stop_on ends a job at the line, also in a progress bar or at its very end, and it is never retried" {
  printf '%s\n' '#!/bin/sh' 'echo "loss=NaN \$(touch pwned)"' >~/last.sh
  mount_cluster "$FAST_POLL"
  submit bar <<'END'
command: echo uncorrectable ECC; printf 'loss=0.4\rloss=nan\r' >&2; sleep 600
stop_on: loss=nan
retry: 2
END
  submit ranks <<<$'command: echo "rank $NODE_RANK diverged"; sleep 600\nstop_on: [nothing, "1 diverged$"]\ndistributed: true\nnodes: 2'
  submit last <<<$'script: ~/last.sh\nstop_on: "=(nan|NaN)"'
  submit fine <<<$'command: echo loss=0.1\nstop_on: loss=nan'
  assert_equal "$(within cat jobs/{bar,ranks,last,fine}/wait | xargs)" 'FAILED FAILED FAILED COMPLETED'
  assert_matches "$(within cat jobs/bar/diagnosis)" 'matched `stop_on`.*at this line: loss=nan'
  assert_contains "$(within cat jobs/ranks/diagnosis)" 'at this line: rank 1 diverged'
  assert_contains "$(within cat jobs/last/stdout)" 'at this line: loss=NaN $(touch pwned)'
  assert_equal "$(fact jobs/bar '[.exit_code, (.attempts | length)] | join(" ")')" '77 1'
  rejected 'pattern as for grep -E' <<<$'command: "true"\nstop_on: "loss=("'
  rejected 'pattern as for grep -E' <<<$'command: "true"\nstop_on: \'\\d+\''
  rejected 'share a log' <<<$'command: "true"\nstop_on: nan\narray: 0-1\noutput: all.log'
  rejected 'matches an empty line' <<<$'command: "true"\nstop_on: "nan|"'
}

@test "a program that a rule ends has time to save, also in a step, and no later line runs" {
  remote_write saver <<'END'
#!/usr/bin/perl
$| = 1;
$SIG{TERM} = sub { sleep 2; print "saved\n"; exit 0 };
print "loss=nan\n";
sleep 600;
END
  remote chmod +x saver
  mount_cluster "$FAST_POLL"
  submit plain <<<$'command: ~/saver | cat; echo NEXT\nstop_on: nan'
  submit step <<<$'command: srun ~/saver; echo NEXT\nstop_on: nan'
  submit ranks <<<$'command: ~/saver; echo NEXT\nstop_on: nan\nsrun: []'
  for name in plain step ranks; do
    assert_ends "jobs/$name" FAILED
    assert_equal "$name $(within cat "jobs/$name/stdout" | xargs) $(fact "jobs/$name" .exit_code)" "$name loss=nan saved 77"
  done
}
