#!/usr/bin/env bats
# Signals and the ends of jobs, under both of Slurm's ways to track processes.
# shellcheck disable=SC2016,SC2088
load ../harness/harness
load jobs
load slurm

# `prog` prints each signal, and stays long enough to show a second one. `prog stay` then carries on.
setup() {
  remote_write prog <<'END'
#!/usr/bin/perl
$| = 1;
$SIG{$_} = sub { print "got $_[0]\n"; $got = 1 } for qw(USR1 TERM INT);
print "ready\n";
select undef, undef, undef, 0.05 until $got && !@ARGV;
select undef, undef, undef, 0.1 for 1 .. 5;
print "saved\n";
END
  remote chmod +x prog
}

said() { # NAME: the lines of its stdout, sorted
  within sort "jobs/$1/stdout" | xargs
}

marks() { # NAME
  remote cut -d' ' -f1 "$(job_field "$1" workdir)/.slurmfs/marks" | xargs
}

await_ready() { # NAME [COUNT]
  await_output "${2:-1}" within grep -c ready "jobs/$1/stdout"
  await_status "$1" RUNNING
}

signals_arrive_once() {
  mount_cluster
  submit plain <<<'command: ~/prog stay | cat; echo NEXT'
  submit step <<<'{srun: [], ntasks: 2, command: ~/prog stay; echo NEXT}'
  submit ranks <<<'{distributed: true, nodes: 2, command: ~/prog stay}'
  submit list <<<"{distributed: true, nodes: 2, command: [$REMOTE_HOME/prog, stay]}"
  submit own <<<'{ntasks: 2, command: srun ~/prog stay}'
  local -A ranks=([plain]=1 [step]=2 [ranks]=2 [list]=2 [own]=2)
  for name in "${!ranks[@]}"; do await_ready "$name" "${ranks[$name]}"; done
  for name in "${!ranks[@]}"; do tell "jobs/$name" 'signal USR1'; done
  for name in "${!ranks[@]}"; do await_output "${ranks[$name]}" within grep -c USR1 "jobs/$name/stdout"; done
  for name in "${!ranks[@]}"; do remote scancel --batch --signal=USR1 "$(job_id "$name")"; done
  for name in "${!ranks[@]}"; do await_output $((2 * ranks[$name])) within grep -c USR1 "jobs/$name/stdout"; done
  for name in "${!ranks[@]}"; do tell "jobs/$name" 'signal TERM'; done
  for name in "${!ranks[@]}"; do await within grep -q TERM "jobs/$name/stdout"; done
  # A doubled signal has had its time by the end of this job.
  submit later <<<'command: sleep 1'
  assert_ends jobs/later COMPLETED
  for name in "${!ranks[@]}"; do
    assert_equal "$name $(within grep -c USR1 "jobs/$name/stdout") $(within grep -c TERM "jobs/$name/stdout")" \
      "$name $((2 * ranks[$name])) ${ranks[$name]}"
  done
}

# PREFIX MORE_KEYS: jobs whose later lines must never run.
submit_endings() {
  submit "$1-plain" <<<"{command: ~/prog; echo NEXT, $2}"
  submit "$1-nested" <<<"{command: sh ~/inner.sh; echo NEXT, $2}"
  submit "$1-ranks" <<<"{command: sh ~/inner.sh; echo NEXT, distributed: true, nodes: 2, $2}"
  submit "$1-own" <<<"{command: srun ~/prog; echo NEXT, $2}"
  for name in plain nested own; do await_ready "$1-$name"; done
  await_ready "$1-ranks" 2
}

assert_saved() { # PREFIX STATE
  for name in plain nested ranks own; do
    assert_ends "jobs/$1-$name" "$2"
    await_output "$2" slurm_state "$(job_id "$1-$name")"
    assert_equal "$name $(marks "$1-$name")" "$name start"
    refute within grep NEXT "jobs/$1-$name/stdout"
  done
  await_output 'got TERM ready saved' said "$1-plain"
  await_output 'got TERM ready saved' said "$1-nested"
  await_output 'got TERM got TERM ready ready saved saved' said "$1-ranks"
  await within grep -q saved "jobs/$1-own/stdout"
}

checkpoints_resume() {
  mount_cluster
  resume='test -z "$SLURM_RESTART_COUNT" || exit 0;'
  submit step <<<"{checkpoint: true, srun: [], command: $resume ~/prog}"
  submit ranks <<<"{checkpoint: true, distributed: true, nodes: 2, command: $resume ~/prog}"
  submit term <<<"{checkpoint: {signal: TERM}, distributed: true, nodes: 2, command: $resume ~/prog; echo NEXT}"
  submit int <<<"{checkpoint: {signal: INT}, srun: [], command: $resume ~/prog}"
  submit byhand <<<"{checkpoint: true, srun: [], command: $resume ~/prog}"
  submit refused <<<'{checkpoint: true, command: ~/prog}'
  submit killed <<<'{checkpoint: true, command: echo ready; sleep 600}'
  submit masked <<<'{checkpoint: true, command: echo ready; sleep 600 || true}'
  submit killedstep <<<'{checkpoint: true, distributed: true, nodes: 2, command: echo ready; sleep 600}'
  for name in step int byhand refused killed masked; do await_ready $name; done
  for name in ranks term killedstep; do await_ready $name 2; done
  remote scontrol update job="$(job_id refused)" requeue=0
  for name in step ranks term refused killed masked killedstep; do tell jobs/$name 'signal USR1'; done
  tell jobs/int 'signal INT'
  remote scancel --signal=USR1 "$(job_id byhand)"

  assert_ends jobs/refused FAILED
  assert_equal "$(job_field refused exit_code) $(said refused) $(marks refused)" '75 got USR1 ready saved start exit'
  assert_contains "$(within cat jobs/refused/diagnosis)" 'Slurm would not requeue it'
  for name in killed masked killedstep; do
    assert_ends jobs/$name FAILED
    assert_equal "$name $(marks $name)" "$name start exit"
    assert_contains "$(within cat jobs/$name/diagnosis)" 'does not handle the checkpoint'
  done
  for name in step ranks term int byhand; do
    assert_ends jobs/$name COMPLETED
    assert_equal "$name $(marks $name)" "$name start checkpoint start exit"
  done
  assert_equal "$(said step), $(said byhand), $(said int)" \
    'got USR1 ready saved, got USR1 ready saved, got INT ready saved'
  assert_equal "$(said ranks)" 'got USR1 got USR1 ready ready saved saved'
  assert_equal "$(said term)" 'got TERM got TERM ready ready saved saved'
}

@test "every rank gets a signal once" {
  need_cgroups
  signals_arrive_once
}

# bats test_tags=site:linuxproc
@test "every rank gets a signal once, and saves at a cancel, where Slurm signals every process" {
  signals_arrive_once
  remote_write inner.sh <<<$'~/prog\necho NEXT'
  submit_endings cancel ''
  for name in plain nested ranks own; do tell jobs/cancel-$name cancel; done
  assert_saved cancel CANCELLED
}

@test "a checkpoint resumes, unless the requeue is refused or the signal only kills" {
  need_cgroups
  checkpoints_resume
}

# bats test_tags=site:linuxproc
@test "a checkpoint resumes or fails alike where Slurm signals every process" {
  checkpoints_resume
}

# A KillWait beyond the test's patience shows that nothing waits for the KILL.
# bats test_tags=own_cluster,slow
@test "at a cancel, a time limit, a preemption or a requeue the program saves, and no later line runs" {
  need_cgroups
  cluster configure KillWait=300 PreemptType=preempt/partition_prio PreemptMode=CANCEL \
    'PartitionName=urgent Nodes=n[1-4] PriorityTier=9'
  remote_write inner.sh <<<$'~/prog | tee /dev/null\necho NEXT'
  remote_write carry_on <<<$'#!/bin/sh\ntrap : USR1; echo ready; while :; do sleep 0.2; done'
  remote chmod +x carry_on
  mount_cluster
  submit_endings cancel ''
  for name in plain nested ranks own; do tell jobs/cancel-$name cancel; done
  assert_saved cancel CANCELLED

  submit_endings preempt ''
  sbatch_elsewhere -p urgent -N 4 --exclusive --wrap true
  assert_saved preempt PREEMPTED

  submit_endings limit 'time: 10'
  submit again <<<'{checkpoint: {before: 2}, command: test -n "$SLURM_RESTART_COUNT" || ~/carry_on | cat}'
  await_ready again
  tell jobs/again 'signal USR1'
  for name in plain nested ranks own; do admin scontrol update job="$(job_id limit-$name)" EndTime=now+1; done
  assert_saved limit TIMEOUT
  assert_ends jobs/again COMPLETED
  assert_equal "$(marks again)" 'start checkpoint start exit'
}

gets_the_usual_port() {
  local name=alone$((++TRIES))
  submit $name <<<'{distributed: true, command: test $MASTER_PORT = 29500}' && prints COMPLETED within cat jobs/$name/wait
}

@test "distributed jobs that share a first node get ports of their own" {
  mount_cluster
  for name in a b c; do
    submit $name <<<"{distributed: true, nodelist: n1, mem: 1G, command: echo \$MASTER_PORT; $(until_there go)}"
  done
  await_output 3 within sh -c 'sort -u jobs/[abc]/stdout | grep -c .'
  remote touch go
  # The jobs of other tests on this machine may hold the lock for a while.
  await gets_the_usual_port
}
