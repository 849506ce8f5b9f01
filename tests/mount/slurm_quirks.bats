#!/usr/bin/env bats
# Where Slurm's commands mislead, and what has broken other tools.
# shellcheck disable=SC2016
load ../harness/harness
load slurm

wait_behind() { # NAME: ~/NAME.end gets what `wait` says
  cat "$MNT/jobs/$1/wait" >~/"$1.end" 3>&- &
}

@test "any name is listed, and every log is found, whatever the profile and the time zones" {
  remote_write .profile <<<'echo Welcome; export TZ=XYZ-13 SQUEUE_PARTITION=gpu SQUEUE_STATES=PD SACCT_FORMAT=jobid'
  remote mkdir 'a (b)'
  began=$EPOCHSECONDS
  for name in 'a|b' $'new\nline' $'\xff\e[2J' ../up '"<q>' "$(printf 'x%.0s' {1..400})"; do
    ids+=("$(sbatch_elsewhere --hold -J "$name" --comment $'|\n' --wrap true)")
  done
  plain=$(sbatch_elsewhere -J plain -a 0-1 -D "$REMOTE_HOME/a (b)" --wrap 'echo $SLURM_ARRAY_TASK_ID')
  raw=$(sbatch_elsewhere -J raw -a 2-3 -o %N.%5j.%%.log --wrap 'echo $SLURM_ARRAY_TASK_ID')
  lost=$(sbatch_elsewhere -J lost -o none/x.log --wrap 'echo made')
  TZ=ABC+7 mount_cluster

  assert_equal "$(within ls jobs | wc -l) $(within jq '.jobs | length' queue.json)" '9 9'
  within ls jobs >~/names
  refute within env LC_ALL=C grep -q $'[\e\xff]' queue ~/names
  assert_equal "$(fact "by-id/${ids[0]}" .name) $(fact "by-id/${ids[1]}" .name)" $'a|b new\nline'
  submitted=$(fact "by-id/${ids[2]}" .submitted)
  assert_matches "$submitted" '-07:00$'
  (($(date -d "$submitted" +%s) >= began && $(date -d "$submitted" +%s) <= EPOCHSECONDS))

  assert_ends "jobs/plain-$plain" COMPLETED
  assert_ends "jobs/raw-$raw" COMPLETED
  assert_equal "$(within sh -c 'cat jobs/plain-*/tasks/*/stdout jobs/raw-*/tasks/*/stdout' | xargs)" '0 1 2 3'
  assert_equal "$(within readlink "jobs/raw-$raw/tasks/2/stderr")" stdout
  # Slurm makes a log's missing folder from 23.02 on.
  if slurm_is_at_least 23; then
    assert_ends "jobs/lost-$lost" COMPLETED
    prints made within cat "jobs/lost-$lost/stdout"
  else
    assert_ends "jobs/lost-$lost" FAILED
    assert_no_output within cat "jobs/lost-$lost/stdout"
  fi
}

@test "a log's folder is made, a missing workdir is refused, and times and exits mean what they say" {
  remote_write .profile <<<'export SBATCH_TIMELIMIT=7'
  mount_cluster
  submit nowhere <<<$'command: "true"\nworkdir: ~/missing' || :
  await_status nowhere REJECTED
  assert_contains "$(within cat jobs/nowhere/error)" missing
  assert_no_output slurm_jobs
  submit huge <<<$'command: "true"\nmem: 900G' || :
  await_status huge REJECTED
  submit deep <<<$'command: echo here; exit 3\noutput: ~/new/folder/%j.log\ntime: 12:00:00'
  submit killed <<<$'command: [sh, -c, "kill -9 $$"]\ntime: 30'
  assert_ends jobs/deep FAILED
  assert_ends jobs/killed FAILED
  assert_equal "$(within cat jobs/deep/stdout) $(fact jobs/deep '"\(.exit_code) \(.time_limit)"')" 'here 3 43200'
  assert_equal "$(fact jobs/killed '"\(.signal) \(.time_limit)"')" '9 1800'
  assert_equal "$(within ls jobs | xargs)" 'deep huge killed nowhere'
}

@test "an squeue that fails, says nothing or lists nothing ends no job and no wait" {
  mount_cluster "$FAST_POLL"
  submit job <<<"command: $(until_there go)"
  submit tasks <<<$'array: 0-2%1\n'"command: $(until_there go)"
  await_status job RUNNING
  await_status tasks RUNNING
  wait_behind job
  wait_behind tasks
  for fault in 'echo "slurm_load_jobs error: Socket timed out" >&2; exit 1' true '"$REAL" "$@" | head -c 600'; do
    wrap squeue <<<"$fault"
    refute tell . refresh
    assert_equal "$(within cat jobs/{job,tasks}/status | xargs)" 'RUNNING RUNNING'
  done
  assert_contains "$(within cat connection events)" 'Socket timed out'

  wrap squeue <<<'"$REAL" "$@" | head -n 1'
  polls_pass 3
  assert_matches "$(within cat jobs/{job,tasks,tasks/tasks/2}/status | xargs)" '^(RUNNING|UNKNOWN| )+(PENDING|UNKNOWN)$'
  wrap sacct <<<'exit 1'
  await_status job UNKNOWN
  refute submit job <<<'command: echo twice'
  unwrap sacct
  unwrap squeue
  await_status job RUNNING
  assert_no_output cat ~/*.end
  remote touch go
  await_output $'COMPLETED\nCOMPLETED' cat ~/{job,tasks}.end
}

# bats test_tags=own_cluster
@test "a job that Slurm requeues has not ended: its dependents wait, its log is the new one, and the cause is listed" {
  need_slurm 22 'do not say why they requeued a job'
  cluster configure PreemptType=preempt/partition_prio PreemptMode=REQUEUE 'PartitionName=urgent Nodes=n2 PriorityTier=9'
  count_calls
  mount_cluster
  command='echo "run ${SLURM_RESTART_COUNT:-0}"; test "$SLURM_RESTART_COUNT" || sleep 600'
  submit ours <<<$'nodelist: n1\nretry: 2\n'"command: $command"
  submit next <<<$'command: "true"\nafter: {any: ours}'
  once=$(sbatch_elsewhere -w n1 --no-requeue --wrap "$command")
  theirs=$(sbatch_elsewhere -J theirs -w n1 --wrap "$command")
  tasks=$(sbatch_elsewhere -J tasks -w n2 -a 0-1 --wrap "$command")
  for job in jobs/ours by-id/{"$once","$theirs"} "by-id/$tasks"_{0,1}; do await_output 'run 0' within cat "$job/stdout"; done
  wait_behind ours
  wait_behind "theirs-$theirs"

  # A closed partition keeps the requeued jobs waiting for as long as the test looks at them.
  admin scontrol update partitionname=cpu state=down
  admin scontrol update nodename=n1 state=down reason=test
  sbatch_elsewhere -p urgent -c 64 --wrap true
  await_output NODE_FAIL fact jobs/ours '.attempts[0].cause'
  assert_ends "by-id/$once" NODE_FAIL
  assert_equal "$(fact "by-id/$once" .exit_code)" null
  await_output PREEMPTED fact "by-id/${tasks}_1" '.attempts[0].cause'
  assert_equal "$(within cat jobs/{ours,next}/status ~/*.end | xargs)" 'PENDING PENDING'
  admin scontrol update nodename=n1 state=resume || : # unless it has come back by itself
  admin scontrol update partitionname=cpu state=up

  await_output $'COMPLETED\nCOMPLETED' cat ~/*.end
  assert_ends jobs/next COMPLETED
  assert_equal "$(within cat "by-id/$theirs/stdout") $(within grep -c '^run' jobs/ours/stdout)" 'run 1 2'
  assert_equal "$(calls sbatch) $(within grep -c 'after attempt 1 on n1: NODE_FAIL' events)" '2 2'
  (($(calls sacct) <= $(calls squeue)))

  await_output COMPLETED remote sacct -nXP -o state -j "$theirs"
  remount_cluster "state=$HOME/anew"
  await_output 'n1 NODE_FAIL n1 COMPLETED' fact "by-id/$theirs" '[.attempts[] | .nodes, .cause] | join(" ")'
}

# Three jobs end while nothing is mounted, and slurmctld forgets them. Of a fourth, it forgets the first task.
end_unseen() {
  cluster configure MinJobAge=2
  mount_cluster "$FAST_POLL"
  submit good <<<$'hold: true\ncommand: echo good'
  submit bad <<<$'hold: true\narray: 0-1\ncommand: exit $((SLURM_ARRAY_TASK_ID * 3))'
  theirs=$(sbatch_elsewhere -J theirs --hold --wrap 'echo theirs')
  held=$(job_id good),$(job_id bad),$theirs
  await_status "theirs-$theirs" PENDING
  unmount_cluster
  part=$(sbatch_elsewhere -J part -a 0-1 --wrap "test \$SLURM_ARRAY_TASK_ID = 1 && $(until_there go)")
  unseen=$(sbatch_elsewhere -J unseen --wrap 'echo unseen')
  remote scontrol release "$held"
  await_output "${part}_1" slurm_jobs
  mount_cluster "$FAST_POLL"

  assert_ends jobs/good COMPLETED
  assert_ends jobs/bad FAILED
  assert_equal "$(within cat jobs/good/stdout "jobs/theirs-$theirs/stdout" | xargs)" 'good theirs'
  assert_equal "$(within cut -f 2,3 jobs/bad/tasks.tsv | xargs)" 'state exit_code COMPLETED 0 FAILED 3'
  submit next <<<$'command: "true"\nafter: {ok: good, failed: bad}'
  submit never <<<$'command: "true"\nafter: bad' || :
  assert_ends jobs/next COMPLETED
  assert_ends jobs/never REJECTED
  assert_contains "$(within cat jobs/never/error)" 'ended as FAILED'
  remote touch go
}

# bats test_tags=own_cluster
@test "accounting tells the end of jobs that slurmctld has forgotten, and after still knows them" {
  end_unseen
  assert_equal "$(within cat "jobs/theirs-$theirs/status" "jobs/unseen-$unseen/stdout" | xargs)" 'COMPLETED unseen'
  assert_ends "jobs/part-$part" FAILED
  remount_cluster "state=$HOME/anew,keep=0"
  submit old <<<$'command: "true"\nafter: '"[$unseen, ${held%%,*}]"
  assert_ends jobs/old COMPLETED
  brief=$(sbatch_elsewhere -J brief --wrap true)
  wrap squeue <<<'"$REAL" "$@" | head -n 1'
  await_output 'brief|COMPLETED' remote sacct -nXP -o jobname,state -j "$brief"
  tell . refresh
  assert_contains "$(within sh -c 'ls history/*/')" "brief-$brief"
}

@test "a job is not taken from the nameless record that accounting has of it at first" {
  id=$(sbatch_elsewhere -J brief -D /tmp -o /dev/null --wrap true)
  await_output 'brief|COMPLETED' remote sacct -nXP -o jobname,state -j "$id"
  wrap squeue <<<'"$REAL" "$@" | head -n 1'
  wrap sacct <<<'"$REAL" "$@" | sed "s/brief/allocation/g; s,/tmp,,g"'
  mount_cluster
  assert_absent "by-id/$id"
  unwrap sacct
  tell . refresh
  assert_equal "$(within readlink "by-id/$id")" "../jobs/brief-$id"
}

# bats test_tags=no_accounting
@test "without accounting, a forgotten job's marks tell its end, and one without them is UNKNOWN" {
  end_unseen
  assert_equal "$(within cat "jobs/theirs-$theirs/status")" UNKNOWN
  assert_no_output within ls history/2020-01-01
  assert_absent "by-id/$unseen"
  assert_ends "jobs/theirs-$theirs" UNKNOWN
  submit blind <<<$'command: "true"\nafter: '"$theirs" || :
  assert_ends jobs/blind REJECTED
}
