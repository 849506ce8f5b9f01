#!/usr/bin/env bats
# Each kind of site that a test can ask for really takes effect.
load ../harness/harness

held() { # OPTION...: prints the id
  remote sbatch --parsable --hold --wrap true "$@"
}

# Prints who got a signal that was sent to a step: its task, or the task's child too.
who_gets_a_signal() {
  local id
  remote_write task <<'END'
trap 'echo task >>got' USR1
(
  trap 'echo child >>got' USR1
  touch ready
  until test -e stop; do sleep 0.1; done
) &
until wait; do :; done
touch done
END
  id=$(remote sbatch --parsable --wrap 'srun bash task')
  await remote test -e ready
  remote scancel --signal USR1 "$id.0"
  await remote grep -q task got
  remote touch stop
  await remote test -e 'done'
  remote sort -u got | xargs
}

@test "by default a signal reaches only a step's task, and arrays have Slurm's limit" {
  held --array 1000
  run -1 held --array 1001
  assert_contains "$output" 'Invalid job array specification'
  need_cgroups
  assert_equal "$(who_gets_a_signal)" task
}

# bats test_tags=site:linuxproc,site:large_arrays
@test "with linuxproc a signal reaches every process, and arrays can be large" {
  held --array 100000
  assert_equal "$(who_gets_a_signal)" 'child task'
}

# bats test_tags=site:two_clusters
@test "a second cluster has its own jobs under the same ids" {
  id=$(held)
  assert_equal "$(remote sbatch --parsable -M two -o far --wrap 'srun hostname')" "$id;two"
  await_output COMPLETED remote sacct -M two -nXP -j "$id" -o state
  assert_equal "$(remote cat far) $(slurm_state "$id")" 'm1 PENDING'
}

# bats test_tags=site:federation
@test "in a federation a sibling runs the job, and its origin says REVOKED" {
  id=$(remote sbatch --parsable --cluster-constraint far -o far --wrap 'hostname; sleep 600')
  await_output m1 remote cat far
  await_output REVOKED remote squeue --all --local -h -t all -j "${id%;*}" -o %T
}

# bats test_tags=site:qos,site:private_data
@test "a QOS limit is enforced, and private data is hidden" {
  limit_qos MaxSubmitJobsPerUser=1
  id=$(held)
  run -1 held
  assert_contains "$output" QOSMaxSubmitJobPerUserLimit

  other=$(cluster run demo sbatch --parsable --hold --wrap true)
  await_output "$id"$'\n'"$other" admin sacct -nXP -j "$id,$other" -o jobid
  assert_equal "$(remote squeue -h -o %i) $(remote sacct -nXP --allusers -j "$id,$other" -o jobid)" "$id $id"
  run -1 remote sinfo
  assert_contains "$output" 'Access/permission denied'
}

# bats test_tags=site:job_submit
@test "a job_submit rule changes or refuses a job" {
  job_submit_rule <<<'job_desc.comment = "ruled"'
  assert_equal "$(remote squeue -h -j "$(held)" -o %k)" ruled
  job_submit_rule <<<'slurm.log_user("name a project") return slurm.ERROR'
  run -1 held
  assert_contains "$output" 'name a project'
}

# bats test_tags=site:rate_limit
@test "a user who asks too often is throttled" {
  remote bash -c 'for i in {1..20}; do squeue & done; wait'
  grep -q 'RPC rate limit exceeded' "$CLUSTER_DIR/log/slurmctld.log"
}

@test "a cluster's cgroup goes when its owner dies" {
  need_cgroups
  sleep 600 &
  as_root "$TOP/tests/cluster/cluster" up /tmp/other --no-accounting --owner $! 3>&-
  as_root "$TOP/tests/cluster/cluster" run /tmp/other demo sbatch --wrap 'touch /tmp/began; sleep 600'
  await as_root test -e /tmp/other/root/tmp/began
  cgroup=$(sed -n 's/^declare -- cgroup="\(.*\)"$/\1/p' /tmp/other/settings)
  exists=(as_root unshare --mount sh -ec 'mount -t cgroup -o freezer freezer /mnt; test -d "/mnt/$0"' "$cgroup")
  "${exists[@]}"
  kill $!
  await test ! -e /tmp/other
  run -1 "${exists[@]}"
}
