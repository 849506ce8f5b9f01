#!/usr/bin/env bats
# A login node that reaches several clusters, and federations.
# shellcheck disable=SC2016
load ../harness/harness
load jobs
load slurm

state_on() { # CLUSTER ID
  remote squeue -M "$1" -h -t all -j "$2" -o %T
}

# bats test_tags=site:two_clusters
@test "a script or template for another cluster is rejected, and a removal reaches one cluster alone" {
  here=$(sbatch_elsewhere -J here --hold --wrap true)
  remote_write .profile <<<'export SLURM_CLUSTERS=all'
  printf '%s\n' '#!/bin/sh' '#SBATCH --clusters=two' true >~/long.sh
  printf '%s\n' '#!/bin/sh' '#SBATCH -t 5 -M "test,two"' true | remote_write list.sh
  printf '%s\n' '#!/bin/sh' '#SBATCH --cluster test --comment "not -M two" # -M two' 'true' '#SBATCH -M two' >~/own.sh
  mkdir ~/.slurm
  printf '%s\n' '#!/bin/sh' '#SBATCH -Mtwo' '{command}' >~/.slurm/far.sh
  echo 'servers: {cluster: {tasks: {far: far.sh}}, local: {tasks: {far: far.sh}}}' >~/.cluster.yaml
  mount_cluster
  rejected 'only the cluster test*-o cluster=two' <<<'script: ~/long.sh'
  rejected '-o cluster=two' <<<$'script: ~/long.sh\ndry_run: true'
  rejected '--clusters=test,two*-o cluster=NAME' <<<'script: cluster:~/list.sh'
  rejected '-o cluster=two' <<<$'task: far\ncommand: "true"'
  rejected '-o cluster=NAME' <<<$'command: "true"\nsbatch: [-M, two]'
  assert_no_output remote squeue -M two -h -t all

  wrap sbatch <<<'exec "$REAL" --clusters=two "$@"'
  rejected "to the cluster two as $here*cancelled*-o cluster=two" <<<$'command: "true"\nhold: true'
  unwrap sbatch
  within rm -r jobs/bad*
  assert_equal "$(state_on test "$here") $(state_on two "$here")" 'PENDING CANCELLED'

  submit own <<<'script: ~/own.sh'
  assert_ends jobs/own COMPLETED
  there=$(sbatch_elsewhere -M two --hold --wrap true)
  again=$(sbatch_elsewhere -M two --hold --wrap true)
  submit same <<<$'command: "true"\nhold: true'
  assert_equal "$(job_id own);two $(job_id same);two" "$there $again"
  within rm -r jobs/same
  assert_equal "$(state_on test "${again%;*}") $(state_on two "${again%;*}")" 'CANCELLED PENDING'
}

@test "a job is not taken for another that has its id, and its removal cancels nothing" {
  printf '#!/bin/sh\n' | remote_write other.sh
  mount_cluster
  for what in --wrap=true other.sh; do
    other=$(sbatch_elsewhere -J other --hold "$what")
    wrap sbatch <<<"echo $other"
    wrap squeue <<<'"$REAL" "$@" | head -n 1'
    submit ours <<<'command: "true"'
    assert_equal "$(job_id ours)" "$other"
    unwrap squeue
    polls_pass 1
    await_status ours UNKNOWN
    assert_equal "$(fact jobs/ours .name)" ours
    assert_refused jobs/ours cancel 'not permitted' 'its id now belongs to another job'
    within rm -r jobs/ours
    assert_equal "$(slurm_state "$other")" PENDING
  done

  wrap sbatch <<<'for word; do shift; case $word in */job.sh) exec "$REAL" "$@" <"$word" ;; esac; set -- "$@" "$word"; done'
  submit piped <<<'command: sleep 600'
  await_status piped RUNNING
  wrap sbatch <<<'for word; do shift; case $word in */job.sh) cp "$word" ~/copy; word=~/copy ;; esac; set -- "$@" "$word"; done
    exec "$REAL" "$@"'
  submit copied <<<'command: sleep 600'
  await_status copied RUNNING
}

# bats test_tags=site:two_clusters,slow
@test "the cluster that the profile names is used for every command" {
  cluster configure MinJobAge=2
  twins=$(for _ in 1 2 3; do cluster run demo sbatch --parsable -c 7 -J twin --wrap 'sleep 600'; done | xargs)
  remote_write .profile <<<'export SLURM_CLUSTERS=two'
  mount_cluster
  assert_equal "$(connection_field slurm_cluster)" two
  submit far <<<"command: srun hostname; $(until_there go); exit 3"
  submit again <<<$'command: echo "run ${SLURM_RESTART_COUNT:-0} ${SLURM_CLUSTERS-unset}"; test "$SLURM_RESTART_COUNT" || { echo uncorrectable ECC error; exit 1; }\nretry: 1'
  submit held <<<$'command: "true"\nhold: true'
  assert_equal "$(job_id far) $(job_id again) $(job_id held)" "$twins"
  await_status far RUNNING
  await_output m1 within cat jobs/far/stdout
  assert_equal "$(within jobs/far/shell hostname)" m1
  assert_equal "$(within ./shell 'echo $SLURM_CLUSTERS')" two
  assert_equal "$(within awk 'NR > 1 { print $1 }' cluster/nodes)" m1
  assert_contains "$(within cat cluster/accounts)" research
  refute within grep -q twin cluster/queue
  await_output RUNNING remote sacct -M two -nXP -o state -j "$(job_id far)"
  assert_contains "$(within cat jobs/far/usage)" 'no live figures'
  tell jobs/held 'set time=7m'
  await_output 420 fact jobs/held .time_limit
  within rm -r jobs/held
  assert_ends jobs/again COMPLETED
  assert_contains "$(within cat jobs/again/stdout)" 'run 1 unset'

  unmount_cluster
  remote touch go
  await_output '' remote squeue -M two -h -t all
  mount_cluster
  assert_ends jobs/far FAILED
  assert_equal "$(fact jobs/far '"\(.exit_code) \(.nodes)"')" '3 m1'
  assert_matches "$(within cat jobs/far/usage)" $'\ncpu +[0-9]'
  assert_equal "$(remote squeue -M test -h -u demo -o %T | xargs)" 'RUNNING RUNNING RUNNING'
}

# bats test_tags=site:two_clusters
@test "each cluster of a host has its own state folder, which is never used for another" {
  mount_cluster
  submit job <<<$'command: "true"\nhold: true'
  id=$(job_id job)
  remount_cluster cluster=two
  assert_no_output within ls jobs
  submit job <<<$'command: "true"\nhold: true'
  assert_equal "$(job_id job)" "$id"
  await_output far fact jobs/job .partition
  unmount_cluster

  remote_write .profile <<<'export SLURM_CLUSTERS=two'
  allow_stderr 'warning: a login now uses the cluster two, but the state folder holds the jobs of the cluster test'
  mount_cluster
  assert_contains "$(<"$SANDBOX/log/daemon")" 'choose with -o cluster=NAME'
  tell . reconnect
  within rm -r jobs/job
  assert_equal "$(state_on test "$id") $(state_on two "$id")" 'CANCELLED PENDING'
  unmount_cluster

  mount_arguments
  echo "servers: {$HOST: {cluster: two}}" >~/.cluster.yaml
  run -1 within slurmfs "${ARGUMENTS[@]}"
  assert_contains "$output" 'the state folder holds the jobs of the cluster test, not of the cluster two'
  run -1 within slurmfs "${ARGUMENTS[@]}" -o cluster=tow
  assert_contains "$output" 'Slurm does not reach the cluster tow'
  run -2 within slurmfs "${ARGUMENTS[@]}" -o cluster=all
  assert_contains "$output" 'the name of one Slurm cluster'
  echo "servers: {$HOST: {cluster: test}}" >~/.cluster.yaml
  mount_cluster
  assert_equal "$(within cat "by-id/$id/status")" CANCELLED
}

# bats test_tags=no_accounting
@test "the login node's own cluster can be named where there is no slurmdbd" {
  mount_cluster cluster=test
  submit job <<<'command: echo here'
  assert_ends jobs/job COMPLETED

  # Such a site does not account for GPUs either.
  id=$(sbatch_elsewhere --hold -p gpu -n 3 --gpus-per-task=2 --wrap true)
  await_output 6 fact "by-id/$id" .gpus
}

# bats test_tags=site:federation,slow
@test "a federated job is followed on its sibling, and does not end while that is silent" {
  mount_cluster
  far=$'\nsbatch: [--cluster-constraint=far]'
  submit far <<<"command: hostname; $(until_there go); exit 3$far"
  submit removed <<<"command: sleep 600$far"
  submit waiting <<<$'command: "true"\nbegin: now+1hour'
  await_status far RUNNING
  await_status removed RUNNING
  id=$(job_id far) removed=$(job_id removed) waiting=$(job_id waiting)
  await_output REVOKED remote squeue --all --local -h -t all -j "$id" -o %T
  await_output m1 within cat jobs/far/stdout
  assert_equal "$(within ls jobs | xargs) $(fact jobs/far .nodes)" 'far removed waiting m1'
  assert_equal "$(within jobs/far/shell hostname)" m1
  within rm -r jobs/{removed,waiting}
  assert_ends "by-id/$removed" CANCELLED

  cat jobs/far/wait >~/end 3>&- &
  wrap squeue <<<'exec "$REAL" "$@" --local'
  wrap sacct <<<'exit 126'
  await_status far UNKNOWN
  run -124 timeout 35 cat jobs/far/wait
  unwrap squeue
  unwrap sacct
  await_status far RUNNING
  remote touch go
  await_output FAILED cat ~/end

  await_output FAILED remote sacct -M two -nXP -j "$id" -o state
  wrap squeue <<<'"$REAL" "$@" | head -n 1'
  remount_cluster "state=$HOME/anew"
  assert_equal "$(fact "by-id/$id" '"\(.state) \(.exit_code) \(.nodes) \(.attempts | length)"')" 'FAILED 3 m1 1'
  assert_equal "$(fact "by-id/$waiting" '"\(.state) \(.attempts | length)"')" 'CANCELLED 1'
  assert_matches "$(within cat "by-id/$id/usage")" $'\ncpu +[0-9]'
}
