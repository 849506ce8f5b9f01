#!/usr/bin/env bats
# Sweeps that do not fit the site's limits, packed ones, and those that wait point by point.
# shellcheck disable=SC2016,SC2088
load faults
load slurm
load jobs

column() { # NAME COLUMNS: of its tasks.tsv, without the header
  within cut -f "$2" "jobs/$1/tasks.tsv" | tail -n +2 | xargs
}

ran() { # FILE: its lines on the cluster, sorted
  remote sort -n "$1" | xargs
}

live_in_slurm() {
  remote squeue -h -r --me -o %i | wc -l
}

# bats test_tags=site:job_submit
@test "an array above MaxArraySize goes in pieces, and is one array in every file" {
  cluster configure MaxArraySize=4
  mount_cluster "$FAST_POLL"
  submit wide <<END
command: |
  n=\$SLURM_ARRAY_TASK_ID
  mkdir ~/lock || echo \$n >>~/together
  echo \$n >>~/ran; echo "log \$n of \$SLURM_ARRAY_TASK_COUNT \$(srun printenv SLURM_ARRAY_TASK_ID)"
  echo \$n >\$SLURMFS_OUT/result; rmdir ~/lock
  [ \$n != 1009 ] || test -e ~/mended
array: 2,1003-1009
parallel: 1
hold: true
END
  submit gather <<<'{command: cat "$SLURMFS_AFTER_wide"/*/result, after: wide}'
  await_output 9 live_in_slurm
  assert_equal "$(remote squeue -h -n wide -o %r | sort -u)" JobHeldUser
  second=$(within cat jobs/wide/tasks/1006/id)
  assert_matches "$second" '^[0-9]+_0$'
  assert_equal "$(within readlink "by-id/${second%_0}" "by-id/${second%_0}_3" | xargs)" '../jobs/wide ../jobs/wide/tasks/1009'
  remount_cluster
  tell jobs/wide release
  assert_ends jobs/wide FAILED
  assert_equal "$(ran ran)" '2 1003 1004 1005 1006 1007 1008 1009'
  refute remote test -e together
  assert_equal "$(column wide 1,3)" '2 0 1003 0 1004 0 1005 0 1006 0 1007 0 1008 0 1009 1'
  assert_equal "$(within cat jobs/wide/tasks/{2,1007}/stdout | xargs)" 'log 2 of 8 2 log 1007 of 8 1007'
  assert_equal "$(within ls jobs | xargs)" 'gather wide'

  remote touch mended
  tell jobs/wide 'resubmit failed'
  tell jobs/wide release
  assert_ends jobs/wide COMPLETED
  assert_equal "$(within cat jobs/gather/{wait,stdout} | xargs)" 'COMPLETED 1003 1004 1005 1006 1007 1008 1009 2'
  assert_equal "$(within cat jobs/wide/tasks/1007/{id,stdout} | xargs)" "${second%_0}_1 log 1007 of 8 1007"
  remount_cluster
  assert_matches "$(within readlink "by-id/${second%_0}")" '/history/.*/wide-[0-9]+$'
  assert_equal "$(within ls jobs | xargs)" 'gather wide'

  rejected 'logs would overwrite each other; add %A' <<<$'command: "true"\narray: 0-9\noutput: "%a.log"'
  cluster configure MaxArraySize=0
  rejected 'may have 0 tasks*MaxArraySize' <<<$'command: "true"\narray: 0-1'
}

# bats test_tags=site:qos
@test "at a submit limit the rest of a sweep waits, sbatch is left alone, and a cancel reaches all of it" {
  limit_qos MaxSubmitJobsPerUser=4
  count_calls
  mount_cluster "$FAST_POLL"
  submit many <<<"{command: '$(until_there go)', array: 0-19, mem: 100M}"
  await_output 'RUNNING' within cat jobs/many/status
  await within grep -q 'not submitted yet: .*QOSMaxSubmitJobPerUserLimit.*running mount' jobs/many/info
  assert_contains "$(within cat jobs/many/diagnosis)" 'needs a running mount'
  assert_equal "$(fact jobs/many/tasks/19 '[.state, .reason, .id] | join(" ")')" 'PENDING NotSubmitted '
  rejected 'QOSMaxSubmitJobPerUserLimit*wait_for_room: true' <<<'command: "true"'
  submit patient <<<$'command: echo "$TOKEN"\nwait_for_room: true\nenv: {TOKEN: mine}'
  await within grep -q 'it is not submitted yet' jobs/patient/info
  assert_equal "$(status_of patient)" SUBMITTING
  before=$(calls sbatch)
  polls_pass 4
  assert_equal "$(calls sbatch)" "$before"
  assert_refused jobs/many 'set time=5m' 'not permitted' 'not submitted yet'

  tell jobs/many cancel
  kill_daemon
  mount_cluster "$FAST_POLL"
  assert_ends jobs/many CANCELLED
  assert_equal "$(within cat jobs/patient/{wait,stdout} | xargs)" 'COMPLETED mine'
  assert_equal "$(live_in_slurm)" 0

  submit many <<<'{command: "true", array: 0-19, hold: true}'
  await within grep -q '16 tasks are not submitted yet: your jobs' jobs/many/info
  remote scancel -u "$CLUSTER_USER"
  await within grep -q '16 of its tasks were not submitted: an earlier piece was cancelled' jobs/many/info
  assert_equal "$(live_in_slurm)" 0
  await_status many CANCELLED

  submit last <<<'{command: "true", array: 0-19, hold: true}'
  await within grep -q '16 tasks are not submitted yet: your jobs' jobs/last/info
  within rm -r jobs/last jobs/bad1
  await_output 0 live_in_slurm
  before=$(calls sbatch)
  polls_pass 3
  assert_equal "$(calls sbatch) $(within ls jobs | xargs)" "$before many patient"
}

# bats test_tags=site:qos
@test "what can never fit a submit limit is rejected" {
  limit_qos MaxSubmitJobsPerUser=0
  mount_cluster "$FAST_POLL"
  submit never <<<'{command: "true", array: 0-3}'
  await_status never REJECTED
  assert_matches "$(fact jobs/never .error)" 'QOSMaxSubmitJobPerUserLimit.*can never fit'
}

# bats test_tags=site:qos
@test "a piece whose answer is lost is adopted once, and one that is withdrawn on its way is cancelled" {
  cluster configure MaxArraySize=2
  add_gates sbatch
  mount_impatient "$FAST_POLL"
  limit_qos MaxSubmitJobsPerUser=2
  TOKEN=hush remount_cluster
  submit slow <<<"{command: 'echo \$SLURM_ARRAY_TASK_ID\$TOKEN >>~/ran; $(until_there 'go$((SLURM_ARRAY_TASK_ID / 2))')', array: 0-7, secrets: [TOKEN]}"
  await within grep -q 'not submitted yet: your jobs' jobs/slow/info
  await_output '0hush 1hush' ran ran
  close_gate sbatch.after
  remote touch go0
  await_gate sbatch.after
  kill_daemon
  open_gate sbatch.after
  mount_cluster "${MOUNT_OPTIONS[@]}"
  await_output '0hush 1hush 2hush 3hush' ran ran
  await within grep -q '4 tasks are not submitted yet: your jobs' jobs/slow/info

  close_gate sbatch.before
  remote touch go1
  await_gate sbatch.before
  tell jobs/slow cancel
  open_gate sbatch.before
  assert_ends jobs/slow CANCELLED
  assert_equal "$(column slow 2)" "$(printf '%s ' COMPLETED{,,,} CANCELLED{,,,} | xargs)"
  assert_equal "$(live_in_slurm) $(within ls jobs)" '0 slow'
  await_output '' remote find .slurmfs -name secrets
}

@test "packed points have their own states, logs and results, and a failure stops no neighbour" {
  mount_cluster "$FAST_POLL"
  submit packed <<END
command: |
  echo \$N >>~/ran; echo "out \$N"; echo "err \$N" >&2; echo "\$SAID" >\$SLURMFS_OUT/result
  [ \$N != 2 ] || printf '[LLM] a\r[LLM] b  c\nend\n' >&2
  [ \$N != 1 ] || test -e ~/mended || exit 3
  [ \$N != 5 ] || $(until_there go)
setup: SAID=set\$N
sweep: {N: {range: 0-6}}
pack: 4
END
  await_output 'COMPLETED FAILED COMPLETED COMPLETED COMPLETED RUNNING PENDING' column packed 3
  id=$(job_id packed)
  assert_equal "$(remote squeue -h -r -t all --me -o %i | sort | xargs)" "${id}_0 ${id}_1"
  assert_equal "$(status_of packed) $(within ls jobs/packed/failed)" 'RUNNING 1'
  assert_equal "$(within cat jobs/packed/tasks/{1/{stdout,stderr},5/{id,stdout,out/result}} | xargs)" \
    "out 1 err 1 ${id}_1 out 5 set5"
  assert_refused jobs/packed/tasks/6 cancel 'not permitted' 'shares its job in Slurm'

  remote scontrol requeue "${id}_1"
  await_output PENDING slurm_state "${id}_1"
  await_output '0 1 2 3 4 5 5' ran ran
  remote touch go mended
  assert_ends jobs/packed FAILED
  assert_equal "$(column packed 4)" '0 3 0 0 0 0 0'
  await within grep -q '2 tasks' jobs/packed/usage
  tell jobs/packed 'resubmit failed'
  assert_ends jobs/packed COMPLETED
  assert_equal "$(within jq -c 'map(.highlight | values)' jobs/packed/tasks.json)" '["[LLM] b  c"]'
  assert_equal "$(ran ran)" '0 1 1 2 3 4 5 5 6'
  assert_equal "$(within cat jobs/packed/{tasks/{1,6}/stdout,out/*/result} | xargs)" \
    'out 1 out 6 set0 set1 set2 set3 set4 set5 set6'
}

@test "packed points run as many at once as fit, and one that is cut short has not completed" {
  remote_write saves.sh <<'END'
#!/bin/bash
trap 'echo saved; exit 0' TERM
echo "$1 $SLURM_CPUS_PER_TASK" >>~/ran
[ "$1" = 0 ] || until test -e ~/go; do sleep 0.2; done
END
  mount_cluster "$FAST_POLL"
  submit lanes <<<'{script: "cluster:saves.sh", args: [$N], sweep: {N: {range: 0-4}}, cpus_per_task: 4, pack: {points: 5, cpus: 2}}'
  await_output 'COMPLETED RUNNING RUNNING PENDING PENDING' column lanes 3
  await_output '0 2 1 2 2 2' ran ran
  tell jobs/lanes cancel
  assert_ends jobs/lanes CANCELLED
  await_output CANCELLED slurm_state "$(job_id lanes)_0"
  polls_pass 1
  assert_equal "$(column lanes 3) $(within tail -n 1 jobs/lanes/tasks/1/stdout)" 'COMPLETED CANCELLED CANCELLED CANCELLED CANCELLED saved'
  remote touch go
  tell jobs/lanes 'resubmit unfinished'
  assert_ends jobs/lanes COMPLETED
  assert_equal "$(remote cut -c1 ran | sort | xargs)" '0 1 1 2 2 3 4'

  submit broken <<<'{command: "true", array: 0-1, pack: 2, modules: [nosuch]}'
  assert_ends jobs/broken FAILED
  assert_contains "$(within cat jobs/broken/diagnosis)" 'no `module` command'
  submit gone <<<'{command: sleep 600, array: 0-3, pack: 2}'
  await_status gone RUNNING
  within rm -r jobs/gone
  await_output 0 live_in_slurm
}

@test "packed points that ended while unmounted are known from their marks, without accounting" {
  wrap sacct <<<'echo "Slurm accounting storage is disabled" >&2; exit 1'
  mount_cluster "$FAST_POLL"
  submit away <<<'{command: exit $SLURM_ARRAY_TASK_ID, array: 0-2, pack: 2, hold: true}'
  id=$(job_id away)
  unmount_cluster
  remote scontrol release "$id"
  await_output 0 live_in_slurm
  wrap squeue <<<'exec "$REAL" "$@" --name=nothing'
  mount_cluster "$FAST_POLL"
  assert_ends jobs/away FAILED
  assert_equal "$(column away 2,3)" 'COMPLETED 0 FAILED 1 FAILED 2'
}

# bats test_tags=slow,site:qos
@test "a pipeline from a sheet runs each point once, under limits, kills, cut links and a rerun" {
  local points=6 pack='' limit=5 size=3 trouble
  # shellcheck disable=SC2034 # The harness reads PATIENCE.
  if [[ ${SOAK:-} ]]; then points=${POINTS:-100000} pack='pack: 1000' limit=12 size=4 PATIENCE=900; fi
  cluster configure "MaxArraySize=$size"
  limit_qos "MaxSubmitJobsPerUser=$limit"
  (echo sample && seq -f 's%.0f' 0 $((points - 1))) >~/samples.csv
  relay_start
  mount_impatient "$FAST_POLL"
  stage() { # NAME COMMAND [LINE]
    submit "$1" <<<$'command: |\n  '"echo \$sample >>~/$1; $2"$'\nsweep: ~/samples.csv\nmem: 100M\n'"$pack"$'\n'"${3-}"
  }
  stage trim '[ $sample != s1 ] || test -e ~/mended; echo $sample >$SLURMFS_OUT/r'
  stage align 'read -r r <$SLURMFS_AFTER_trim/r; echo ${r}a >$SLURMFS_OUT/r' 'after: {each: trim}'
  stage count 'read -r r <$SLURMFS_AFTER_align/r; echo ${r}c >>~/results' 'after: {each: align}'
  submit gather <<<'{command: wc -l <~/results, after: count, wait_for_room: true}'
  has_run() { (($(remote cat "$1" 2>/dev/null | wc -l) >= $2)); }
  for trouble in trim:kill align:cut align:kill count:cut count:kill; do
    await has_run "${trouble%:*}" 1
    break_with "${trouble#*:}"
    mend_now "${trouble#*:}"
  done
  await has_run results $((points - 1))
  await within grep -q 'each waits for its task of `trim`, where 1 did not complete' jobs/align/info
  assert_equal "$(status_of gather)" SUBMITTING

  await_status trim FAILED
  remote touch mended
  tell jobs/trim 'resubmit failed'
  assert_equal "$(within cat jobs/gather/{wait,stdout} | xargs)" "COMPLETED $points"
  assert_equal "$(remote sort results | cksum)" "$(seq -f 's%.0fac' 0 $((points - 1)) | sort | cksum)"
  assert_equal "$(remote sort trim | uniq -d | xargs) $(remote cat trim align count | wc -l)" "s1 $((3 * points + 1))"
  assert_equal "$(within cat jobs/{trim,align,count}/status | xargs)" 'COMPLETED COMPLETED COMPLETED'
  assert_equal "$(within ls jobs | xargs)" 'align count gather trim'

  submit other <<<'{command: "true", array: 999998-999999, after: {each: trim}}'
  await_status other REJECTED
  assert_contains "$(fact jobs/other .error)" 'has no task 999998'
}

@test "a purge counts what the first piece wrote, and a sweep that another machine protects is left whole" {
  mount_cluster "$FAST_POLL"
  submit first <<<"{command: 'test \$SLURM_ARRAY_TASK_ID = 0 || $(until_there go)', array: 0-1}"
  submit second <<<'{command: echo x >result, array: 0-1, after: {each: first}}'
  await_output 'COMPLETED PENDING' column second 2
  remote mkdir -p .slurmfs/protected
  remote touch ".slurmfs/protected/.$(job_id second)"
  refute within rm -r jobs/second
  tell . 'cancel s*'
  assert_equal "$(column second 2)" 'COMPLETED PENDING'

  wrap sbatch <<<'exec "$REAL" --hold "$@"'
  remote touch go
  await_output JobHeldUser fact jobs/second/tasks/1 .reason
  tell jobs/second unprotect
  await refute remote test -e ".slurmfs/protected/.$(job_id second)"
  tell jobs/second cancel
  assert_ends jobs/second CANCELLED
  assert_refused jobs/second purge 'not permitted' 'never fetched'
}

# bats test_tags=own_cluster
@test "a task of a very large sweep loads only its own values" {
  mount_cluster "$FAST_POLL"
  submit wide <<'END'
command: echo "$A $B ${#slurmfs_values0[@]}"; sleep 600
sweep: {A: {range: 100000-149999}, B: ["it's\\nx", y]}
pack: 3
parallel: 1
END
  await_output $'100000 it\'s\\nx 2' within cat jobs/wide/tasks/0/stdout
  within rm -r jobs/wide
}
