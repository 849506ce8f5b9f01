#!/usr/bin/env bats
# The ctl files, and the options and keys that guard against mistakes.
# shellcheck disable=SC2016
load ../harness/harness
load slurm

@test "each verb of a job's ctl reaches Slurm, and a refusal fails the write with Slurm's words" {
  mount_cluster
  submit job <<'END'
command: trap 'echo signalled' USR1; echo "run ${SLURM_RESTART_COUNT:-0}"; while :; do sleep 1 & wait $! || :; done
begin: now+1day
time: 1h
END
  id=$(job_id job)
  assert_no_output within cat jobs/job/ctl
  tell jobs/job hold
  assert_equal "$(fact jobs/job .reason) $(slurm_field "$id" %r)" 'JobHeldUser JobHeldUser'
  tell jobs/job $'  set time=30m\nset comment=a "b" $c'
  assert_equal "$(fact jobs/job '"\(.time_limit) \(.comment)"')" '1800 a "b" $c'
  assert_refused jobs/job 'set JobId=1' 'Invalid argument' 'another job'
  assert_refused jobs/job $'cancle\ncancel' 'Invalid argument' '`cancle` is not one of: cancel, hold'
  assert_refused jobs/job 'cancel now' 'Invalid argument' 'write `cancel`'
  assert_refused jobs/job resubmit 'not permitted' 'has not ended'
  assert_refused . hold 'Invalid argument' 'not one of: refresh'
  assert_refused . cancel 'Invalid argument' 'write `cancel all|pending|GLOB...`'
  tell jobs/job 'set StartTime=now'
  within printf release >jobs/job/ctl

  await_output 'run 0' within cat jobs/job/stdout
  await_status job RUNNING
  assert_refused jobs/job 'set time=2h' 'not permitted' 'permission denied'
  tell jobs/job hold
  assert_matches "$(within cat jobs/job/events)" 'only an administrator.*keeps running'
  tell jobs/job release
  tell jobs/job 'signal USR1'
  await grep -q signalled jobs/job/stdout
  tell jobs/job cancel
  assert_equal "$(within cat jobs/job/status)" CANCELLED
  assert_ends jobs/job CANCELLED
  tell jobs/job cancel
  assert_refused jobs/job 'signal USR1' 'not permitted' 'signal'
  assert_matches "$(within cat jobs/job/events)" "cancel $id \\(by bash"

  within rm -r jobs/job
  tell "by-id/$id" requeue
  assert_equal "$(fact "jobs/job-$id" '[.state, .attempts[0].cause] | join(" ")')" 'PENDING CANCELLED'
  assert_equal "$(slurm_state "$id")" PENDING
}

@test "no part of a ctl line is carried out when it is too long, or is cut between two writes" {
  mount_cluster
  submit job <<<$'command: "true"\nhold: true\ntime: 20h\ncomment: kept'
  for length in 4097 9000 200000; do
    printf 'set comment=%*s cancel\n' "$((length - 19))" x >~/line
    refute within bash -c 'echo "$(<~/line)" >jobs/job/ctl'
    refute within dd if="$HOME/line" of=jobs/job/ctl bs=1024 status=none
  done
  assert_contains "$(within tail -n 1 jobs/job/events)" '4096 bytes at most'
  printf '%1024s0h\n' 'set time=1' | within dd of=jobs/job/ctl bs=1024 iflag=fullblock status=none
  assert_equal "$(slurm_field "$(job_id job)" '%T %k %l')" 'PENDING kept 10:00:00'
  within printf '%512s' cancel >jobs/job/ctl
  assert_equal "$(slurm_state "$(job_id job)")" CANCELLED
}

@test "your own changes show at once even where squeue may be asked only every two minutes" {
  count_calls
  mount_cluster poll_floor=120
  within ls jobs
  submit job <<<$'command: "true"\nbegin: now+1day'
  assert_equal "$(within cat jobs/job/status)" PENDING
  submit next <<<$'command: "true"\nafter: job'
  tell jobs/job hold
  assert_equal "$(fact jobs/job .reason)" JobHeldUser
  assert_equal "$(slurm_field "$(job_id next)" %E)" "afterok:$(job_id job)(unfulfilled)"
  tell jobs/next cancel
  assert_equal "$(within cat jobs/next/status) $(calls squeue)" 'CANCELLED 1'
}

@test "protect guards a job and its tasks from rm and clean, and an ended job's state costs no call" {
  mount_cluster
  submit live <<<$'command: "true"\nhold: true\narray: 0-1\nprotect: true'
  submit kept <<<'command: "true"'
  submit spent <<<'command: "true"'
  within mkdir jobs/draft
  tell jobs/kept protect
  assert_ends jobs/kept COMPLETED
  assert_ends jobs/spent COMPLETED
  first=$(job_id spent)
  submit spent <<<'command: "true"'
  assert_equal "$(job_id spent)" "$first"
  tell jobs/spent $'resubmit\nprotect'
  assert_equal "$(fact jobs/spent .protected) $(fact "by-id/$first" .protected)" 'true false'
  tell jobs/spent unprotect
  assert_ends jobs/spent COMPLETED
  second=$(job_id spent)

  count_calls
  remount_cluster
  for path in live live/tasks/1 kept; do
    run -1 within rm -r "jobs/$path"
    assert_contains "$output" 'not permitted'
  done
  tell . clean
  assert_equal "$(within ls jobs | xargs) $(calls scancel)" 'draft kept live 0'
  assert_equal "$(within sh -c 'ls history/*/ | grep spent | sort -V' | xargs)" "spent-$first spent-$second"
  tell . reconnect
  tell jobs/live unprotect
  within rm -r jobs/live
  assert_equal "$(calls scancel)" 1

  remount_cluster poll=0.3,poll_floor=0.1
  await_output CANCELLED within sh -c 'cat history/*/live-*/wait'
  before=$(calls)
  for _ in {1..10}; do within cat jobs/kept/{status,info} >/dev/null && sleep 0.2; done
  (($(calls) <= before + 1))
}

@test "confirm makes a save a dry run until submit, and ro changes nothing" {
  mount_cluster confirm
  submit job <<<$'command: "true"\nhold: true'
  await grep -q 'dry run passed' jobs/job/info
  assert_equal "$(within cat jobs/job/status)$(slurm_jobs)" DRAFT
  assert_refused jobs/job cancel 'not permitted' 'Slurm does not have the job'
  tell jobs/job submit
  id=$(job_id job)
  assert_refused jobs/job submit 'not permitted' 'has been submitted'

  count_calls
  remount_cluster ro
  for change in 'mkdir jobs/new' 'rm -r jobs/job' 'echo cancel >jobs/job/ctl' 'echo release >jobs/job/ctl' \
    'echo clean >ctl' 'echo x >jobs/job/spec.yaml'; do
    run ! within bash -c "$change"
    assert_contains "$output" 'Read-only'
  done
  tell . refresh
  assert_equal "$(slurm_jobs) $(within cat jobs/job/status) $(calls 's\(batch\|cancel\|control\)')" "$id PENDING 0"
}

@test "cancel at the top takes pending jobs, a glob or all with one scancel each, and spares what is protected" {
  other=$(remote sbatch --parsable --hold -J other --wrap true)
  count_calls
  mount_cluster
  for name in lr-1 lr-2 big; do submit "$name" <<<'command: sleep 600'; done
  submit kept <<<$'command: sleep 600\nhold: true\nprotect: true'
  submit array <<<$'command: sleep 600\narray: 0-2%1'
  for name in lr-1 lr-2 big array; do await_status "$name" RUNNING; done
  states() { for name; do within cat "jobs/$name/status"; done | xargs; }

  tell . 'cancel pending'
  await_output 'CANCELLED RUNNING CANCELLED PENDING RUNNING' states "other-$other" array/tasks/0 array/tasks/2 kept big
  within grep 'cancel .* as far as it has not started' jobs/array/events
  refute within grep cancel jobs/big/events
  assert_refused . 'cancel lr-* bgi' 'Invalid argument' '`bgi` matches no directory'
  tell . 'cancel lr-*'
  assert_equal "$(states lr-1 lr-2 big)" 'CANCELLED CANCELLED RUNNING'
  tell . 'cancel all'
  await_output "$(job_id kept)" remote squeue -h --me -o %i
  assert_equal "$(calls scancel)" 3
}
