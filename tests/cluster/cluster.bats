#!/usr/bin/env bats
# The test cluster and the harness keep their own promises.
load ../harness/harness

@test "a new user has no jobs, and one submitted over SSH runs and is accounted" {
  assert_no_output slurm_jobs
  id=$(within ssh -F "$SSH_CONFIG" cluster sbatch --parsable --gpus 2 --wrap "'echo \$CUDA_VISIBLE_DEVICES'")
  await_output "COMPLETED|research" remote sacct -nXP -j "$id" -o state,account
  assert_matches "$(remote cat "slurm-$id.out")" '^[0-7],[0-7]$'
}

@test "the client sees neither the cluster's files nor its Slurm" {
  remote_write /tmp/"$CLUSTER_USER" <<<here
  assert_absent "/tmp/$CLUSTER_USER"
  assert_absent "$REMOTE_HOME"
  refute -2 ls "$CLUSTER_DIR/root"
  refute remote test -e "$HOME"
  assert_matches "$(ss -Hltn "sport = $(<"$CLUSTER_DIR/ports/sshd")")" '^LISTEN +[0-9]+ +[0-9]+ +127\.0\.0\.1:'
  refute prints "$(readlink /proc/self/ns/net)" remote readlink /proc/self/ns/net
}

# bats test_tags=link:local
@test "with the local link the test is on the login node" {
  id=$(bash -lc 'sbatch --parsable --chdir ~ --wrap "id -un"')
  await_output "$CLUSTER_USER" cat "$HOME/slurm-$id.out"
}

@test "wrappers count a login's calls and inject faults" {
  count_calls
  assert_equal "$(calls)" 0
  within ssh -F "$SSH_CONFIG" cluster bash -l <<<'squeue; squeue; sinfo'
  remote squeue
  assert_equal "$(calls squeue) $(calls)" '2 3'
  wrap sinfo <<<'"$REAL" --version; exit 7'
  run -7 within ssh -F "$SSH_CONFIG" cluster bash -l <<<sinfo
  assert_contains "$output" slurm
}

@test "the relay carries and counts bytes, goes silent, and can be cut" {
  relay_start 20
  head -c 5000000 /dev/urandom >"$HOME/sent"
  within ssh -F "$SSH_CONFIG" "$HOST" cat <"$HOME/sent" >"$HOME/back"
  cmp "$HOME"/{sent,back}
  (($(relay_count up) > 5000000 && $(relay_count down) > 5000000 && $(relay_count connections) == 1))
  relay_silence
  run -124 timeout 1 ssh -F "$SSH_CONFIG" "$HOST" true
  relay_cut
  run -255 within ssh -F "$SSH_CONFIG" "$HOST" true
  relay_start
  within ssh -F "$SSH_CONFIG" "$HOST" true
}

@test "a further sshd has its own options, and a user their own shell" {
  login_shell /bin/dash
  start_sshd forced 'ForceCommand echo $SHELL'
  assert_equal "$(within ssh -F "$SSH_CONFIG" cluster-forced true)" /bin/dash
  cluster stop "$CLUSTER_USER-forced"
  run -255 within ssh -F "$SSH_CONFIG" cluster-forced true
  cluster start "$CLUSTER_USER-forced"
  within ssh -F "$SSH_CONFIG" -J cluster cluster-forced true
}

# bats test_tags=no_accounting
@test "a cluster of its own can lack accounting, be configured and lose its controller" {
  refute remote sacct
  cluster configure MinJobAge=7 MessageTimeout=2
  assert_matches "$(remote scontrol show config)" 'MinJobAge += 7 sec'
  cluster stop slurmctld
  refute remote squeue
  cluster start slurmctld
  assert_equal "$(remote srun -w n2 hostname)" n2
}

@test "a step spans several nodes" {
  assert_equal "$(remote timeout "$PATIENCE" srun --quiet --nodelist n1,n2 hostname | sort | xargs)" 'n1 n2'
}
