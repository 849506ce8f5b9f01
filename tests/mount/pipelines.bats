#!/usr/bin/env bats
# `after` and `dependency`. slurm_quirks.bats has those on jobs that Slurm has forgotten.
# shellcheck disable=SC2016
load ../harness/harness
load slurm

@test "each kind of after waits for a job that was saved just before, by name or by id" {
  mount_cluster
  within mkdir jobs/{first,ok,failed,any,started}
  echo "command: $(until_there go); exit 1" >jobs/first/spec.yaml
  for kind in ok failed any started; do
    printf 'command: "true"\nafter: {%s: first}\n' "$kind" >"jobs/$kind/spec.yaml"
  done
  assert_ends jobs/started COMPLETED
  id=$(job_id first)
  assert_equal "$(for kind in ok failed any; do fact "jobs/$kind" .dependency; done | xargs)" \
    "afterok:$id(unfulfilled) afternotok:$id(unfulfilled) afterany:$id(unfulfilled)"

  other=$(sbatch_elsewhere --hold -a 1-2 -J alone --wrap true)
  submit both <<<$'command: "true"\nname: alone\ndependency: singleton\nafter: {any: ['"$id, ${other}_2]}"
  assert_matches "$(slurm_field "$(job_id both)" %E)" "^afterany:$id.*,afterany:${other}_2.*,singleton"

  remote touch go
  assert_ends jobs/failed COMPLETED
  assert_ends jobs/any COMPLETED
  await_output DependencyNeverSatisfied fact jobs/ok .reason
  assert_contains "$(within cat jobs/ok/info)" 'can never be met'

  within mkdir jobs/draft
  for case in 'frist:neither a directory' '60000000:neither a directory' 'late:this job itself' \
    'draft:has not been submitted' 'first:ended as FAILED'; do
    submit late <<<$'command: "true"\nafter: '"${case%%:*}" || :
    await_status late REJECTED
    assert_matches "$(within cat jobs/late/error)" "^spec.yaml:2:8: .*${case#*:}"
  done
}

@test "waiting dependents follow a job that is saved again, and keep their other dependencies" {
  mount_cluster
  submit train <<<"command: $(until_there go); exit 1"
  submit data <<<$'command: "true"\nhold: true\narray: 0-1'
  submit score <<<$'command: cat ~/model\nafter: [train, data]'
  submit plot <<<$'command: cat ~/model\nafter: train\narray: 0-1'
  score=$(job_id score) data=$(job_id data)
  job_id plot
  remote touch go
  assert_ends jobs/train FAILED
  await_output DependencyNeverSatisfied fact jobs/score .reason

  submit train <<<'command: [unclosed' || :
  remount_cluster
  submit train <<<"command: $(until_there again); echo trained >~/model"
  train=$(job_id train)
  await grep -q 'now waits for the new run' jobs/score/events
  assert_matches "$(slurm_field "$score" %E)" "^afterok:$train\\(unfulfilled\\),afterok:${data}_\\*\\(unfulfilled\\)$"
  remote touch again
  assert_ends jobs/plot COMPLETED
  assert_equal "$(fact jobs/score '.state + " " + .reason')" 'PENDING Dependency'
  tell jobs/data release
  assert_ends jobs/score COMPLETED
  assert_equal "$(within cat jobs/score/{id,stdout} | xargs)" "$score trained"
}

@test "a new run frees no dependent that failed for another reason, and one not yet sent waits for it" {
  relay_start
  mount_cluster
  submit old <<<"command: $(until_there go)"
  submit broken <<<"command: $(until_there go); exit 1"
  remote_write b.sh <<<$'#!/bin/sh\n'"#SBATCH --dependency=afterok:$(job_id broken)"
  submit stuck <<<$'script: cluster:~/b.sh\nafter: old'
  stuck=$(job_id stuck)
  remote touch go
  assert_ends jobs/old COMPLETED
  await_output DependencyNeverSatisfied fact jobs/stuck .reason

  relay_cut
  await grep -q offline connection
  submit late <<<$'command: "true"\nafter: old'
  submit old <<<$'command: "true"\nhold: true'
  await_status old SUBMITTING
  relay_start
  tell . reconnect
  assert_equal "$(slurm_field "$(job_id late)" %E)" "afterok:$(job_id old)(unfulfilled)"
  polls_pass 2
  assert_contains "$(slurm_field "$stuck" %E)" "afterok:$(job_id broken)(failed)"
}

@test "a dependent is held if the new run has failed before Slurm could be told to wait for it" {
  mount_cluster
  submit first <<<'command: test ! -e ~/ran && touch ~/ran'
  submit gate <<<$'command: "true"\nhold: true'
  submit last <<<$'command: "true"\nafter: [first, gate]'
  assert_ends jobs/first COMPLETED
  await_output Dependency fact jobs/last .reason
  wrap scontrol <<<'case $1 in update) echo "Unable to contact slurm controller" >&2 && exit 1 ;; esac; exec "$REAL" "$@"'
  tell jobs/first resubmit
  await grep -q 'held, since' jobs/last/events
  assert_equal "$(slurm_field "$(job_id last)" %r)" JobHeldUser
}

@test "a dependent is sent although every answer of squeue is older than poll" {
  id=$(sbatch_elsewhere --hold --wrap true)
  wrap squeue <<<'sleep 3.5; exec "$REAL" "$@"'
  mount_cluster poll=1
  submit next <<<$'command: "true"\nafter: '"$id"
  await_output "afterok:$id(unfulfilled)" remote squeue -h --me -n next -o %E
}

@test "a chain that is copied in backwards is sent in order, and a circle is rejected" {
  mount_cluster
  names=(c{30..1} x y)
  for i in {1..30}; do
    mkdir -p "$HOME/all/c$i"
    { printf 'command: "true"\nhold: true\n' && { ((i == 1)) || echo "after: c$((i - 1))"; }; } >"$HOME/all/c$i/spec.yaml"
  done
  mkdir "$HOME"/all/{x,y}
  printf 'command: "true"\nafter: y\n' >"$HOME/all/x/spec.yaml"
  printf 'command: "true"\nafter: x\n' >"$HOME/all/y/spec.yaml"
  within cp -r "${names[@]/#/$HOME/all/}" jobs/
  for i in 30 2; do
    assert_equal "$(slurm_field "$(job_id "c$i")" %E)" "afterok:$(job_id "c$((i - 1))")(unfulfilled)"
  done
  await_status x REJECTED
  await_status y REJECTED
  assert_contains "$(within cat jobs/{x,y}/error)" 'itself waits for this job'
  assert_equal "$(slurm_jobs | wc -l)" 30
}
