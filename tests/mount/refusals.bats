#!/usr/bin/env bats
# What a site refuses for good is told as such, and never waited out like an outage.
# shellcheck disable=SC2016
load ../harness/harness
load jobs
load slurm

# squeue lists nothing from now on, as when slurmctld has forgotten the jobs.
forget_jobs() {
  wrap squeue <<<'"$REAL" "$@" | head -n 1'
}

@test "where users may not run sacct, all works as without accounting, and connection says so" {
  wrap sacct <<<'echo "sacct: Permission denied" >&2; exit 126'
  mount_cluster
  await_output 'none: sacct: Permission denied' connection_field accounting
  theirs=$(sbatch_elsewhere -J theirs --wrap 'sleep 600')
  submit ours <<<'command: "true"'
  assert_ends jobs/ours COMPLETED
  assert_contains "$(within cat jobs/ours/usage)" 'no accounting'
  assert_no_output within ls history/2020-01-01
  await_status "theirs-$theirs" RUNNING
  forget_jobs
  assert_ends "jobs/theirs-$theirs" UNKNOWN

  unwrap sacct
  tell . refresh
  await_output '' connection_field accounting
}

@test "a failure of sacct that lasts counts as a refusal, whatever it says" {
  [[ ${SOAK:-} ]] || skip 'it takes over two minutes; SOAK=1 runs it'
  wrap sacct <<<'echo "use jobstats instead" >&2; exit 1'
  mount_cluster
  PATIENCE=200 await_output 'none: use jobstats instead' connection_field accounting
}

@test "an exit status of 128 or more survives a job's unseen end" {
  need_slurm 21 'keep no submit lines'
  mount_cluster
  submit one <<<$'command: exit 139\nhold: true'
  submit tasks <<<$'command: exit $SLURM_ARRAY_TASK_ID\narray: 11,128,139\nhold: true'
  ids=$(job_id one),$(job_id tasks)
  unmount_cluster
  remote scontrol release "$ids"
  await_output $'FAILED\nFAILED\nFAILED\nFAILED' remote sacct -nXP -j "$ids" -o state
  forget_jobs
  mount_cluster
  assert_ends jobs/one FAILED
  assert_ends jobs/tasks FAILED
  assert_equal "$(fact jobs/one .exit_code) $(within cut -f 3 jobs/tasks/tasks.tsv | xargs)" '139 exit_code 11 128 139'
}

@test "a change that Slurm makes to only some tasks says which" {
  mount_cluster
  submit tasks <<<$'command: sleep 600\narray: 0-3%1\ntime: 2m'
  id=$(job_id tasks)
  await_status tasks/tasks/0 RUNNING
  assert_refused jobs/tasks 'set time=5m' 'not permitted' 'Access/permission denied; only an administrator'
  assert_matches "$(within tail -n 1 events)" \
    "(done in part: changed: ${id}_1-3|: changed: any waiting .* not named here); not changed: ${id}_\[?0]?: "
  assert_equal "$(fact jobs/tasks/tasks/0 .time_limit) $(fact jobs/tasks/tasks/2 .time_limit)" '120 300'
}

# bats test_tags=own_cluster
@test "a job gains no time while it is COMPLETING" {
  admin sh -c 'printf "#!/bin/sh\nuntil test -e /srv/over; do sleep 0.2; done\n" >/srv/epilog; chmod +x /srv/epilog'
  cluster configure Epilog=/srv/epilog
  mount_cluster
  submit slow <<<'command: "true"'
  await_status slow COMPLETING
  elapsed=$(fact jobs/slow .elapsed) later=$((EPOCHSECONDS + 3))
  await sh -c 'test "$(date +%s)" -ge "$0"' "$later"
  polls_pass 1
  assert_equal "$(fact jobs/slow '"\(.state) \(.elapsed)"')" "COMPLETING $elapsed"
  admin touch /srv/over
  assert_ends jobs/slow COMPLETED
  assert_equal "$(fact jobs/slow .elapsed)" "$elapsed"
}

# bats test_tags=own_cluster
@test "a job of scrontab is not cancelled, since that would disable its entry" {
  remote sh -c 'command -v scrontab' || skip 'this Slurm has no scrontab'
  cluster configure ScronParameters=enable
  mount_cluster
  printf '#SCRON -J nightly\n0 3 1 1 * true\n' | remote_write crontab
  remote scrontab crontab
  id=$(remote squeue -h -n nightly -o %i)
  await_status "nightly-$id" PENDING
  refute within rm -r "jobs/nightly-$id"
  assert_contains "$(within tail -n 1 events)" 'would disable its entry'
  other=$(remote sbatch --parsable --hold -J other --wrap true)
  await_status "other-$other" PENDING
  within tee ctl <<<'cancel all'
  assert_contains "$(within cat "jobs/nightly-$id/events")" "cancel spared $id, which scrontab runs"
  assert_equal "$(slurm_state "$other")" CANCELLED
  assert_equal "$(slurm_state "$id") $(remote scrontab -l | tail -n 1)" 'PENDING 0 3 1 1 * true'
}

# bats test_tags=site:qos,site:job_submit
@test "a submit limit, a script's array beyond MaxJobCount and a site's rule are rejections" {
  cluster configure MaxJobCount=500
  printf '%s\n' '#!/bin/sh' '#SBATCH --array 0-399,500-699:2%5' true | tee ~/big.sh | remote_write big.sh
  mount_cluster
  submit half <<<$'command: "true"\narray: 1-600\nhold: true'
  await within grep -q '350 tasks are not submitted yet: .*MaxJobCount' jobs/half/info
  within rm -r jobs/half
  rejected 'array of 500 tasks*MaxJobCount of 500' <<<'script: cluster:big.sh'
  submit fits <<<$'script: ~/big.sh\narray: 1-100\nhold: true'
  await_status fits PENDING

  limit_qos MaxSubmitJobsPerUser=100
  rejected 'QOSMaxSubmitJobPerUserLimit*Save again once some have ended' <<<'command: "true"'
  within rm -r jobs/fits
  for words in 'your allocation timed out' 'billing: Connection refused'; do
    job_submit_rule <<<"slurm.log_user('$words') return slurm.ERROR"
    rejected "$words" <<<'command: "true"'
    rejected "$words" <<<$'command: "true"\ndry_run: true'
  done
}
