#!/usr/bin/env bats
# Several nodes, retries and checkpoints.
# shellcheck disable=SC2016,SC2088
load ../harness/harness
load jobs

causes() { # NAME
  job_field "$1" 'attempts[].cause'
}

@test "the ranks of a two-node job meet at MASTER_ADDR:MASTER_PORT" {
  mount_cluster
  # The nodes share one network with all other tests.
  port=$((20000 + UID % 10000))
  submit meet <<END
nodes: 2
partition: gpu
gpus_per_node: 2
cpus_per_task: 2
distributed: {port: $port}
command: |
  me="rank \$NODE_RANK of \$NNODES on \$(hostname) with \$NUM_GPU_PER_NODE GPUs"
  if [ \$NODE_RANK = 0 ]; then
    echo "\$me is \$MASTER_ADDR, and heard \$(socat -u TCP-LISTEN:\$MASTER_PORT,bind=\$MASTER_ADDR -)"
  else
    echo "\$me" | socat -u - TCP:\$MASTER_ADDR:\$MASTER_PORT,retry=300,interval=0.2
  fi
END
  assert_equal "$(within cat jobs/meet/wait)" COMPLETED
  assert_equal "$(within cat jobs/meet/stdout)" \
    'rank 0 of 2 on n3 with 2 GPUs is n3, and heard rank 1 of 2 on n4 with 2 GPUs'
}

# bats test_tags=own_cluster
@test "a job whose node fails runs again, and one that fails by itself does not" {
  TOKEN=kept mount_cluster
  submit own <<<'{retry: 3, command: echo ValueError; exit 4}'
  submit hit <<'END'
retry: 3
secrets: TOKEN
command: |
  echo "$(hostname) $TOKEN"
  [[ $SLURM_RESTART_COUNT ]] || sleep 600
END
  submit next <<<'{after: hit, command: "true"}'
  within cat jobs/hit/wait >~/waited 3>&- &
  waiter=$!
  assert_equal "$(within cat jobs/own/wait)" FAILED
  await within grep -q kept jobs/hit/stdout
  read -r node _ < <(within cat jobs/hit/stdout)
  admin scontrol update nodename="$node" state=down reason=test
  wait "$waiter"
  assert_equal "$(<~/waited)" COMPLETED
  assert_matches "$(within cat jobs/hit/stdout | xargs)" "^$node kept n[1-4] kept$"
  need_slurm 22 'keep no record of the failed attempt'
  await_output 'NODE_FAIL COMPLETED' eval 'causes hit | xargs'
  assert_equal "$(job_field hit 'attempts[0].nodes')" "$node"
  within grep -q NODE_FAIL jobs/hit/events
  assert_equal "$(within cat jobs/next/wait)" COMPLETED
  assert_equal "$(causes own) $(job_field own exit_code) $(within cat jobs/own/stdout)" 'FAILED 4 ValueError'
}

# Slurm warns up to a minute early and looks twice a minute, so the checkpoint comes within half a minute of the
# limit being lowered. With that limit from the start, it could come before the program is ready.
# bats test_tags=slow,remote
@test "a retry and a checkpoint resume while nothing is mounted, and every attempt is listed with its cause" {
  mkdir ~/.slurm
  printf '%s\n' '#!/bin/bash' '#SBATCH -t 30' '{command}' >~/.slurm/short.sh
  echo 'servers: {cluster: {tasks: {short: short.sh}}}' >~/.cluster.yaml
  cat >~/flaky.sh <<'END'
#!/bin/sh
echo "attempt ${SLURM_RESTART_COUNT:-0}"
[ -n "$SLURM_RESTART_COUNT" ] || { echo 'GPU has fallen off the bus' >&2; exit 1; }
exit 7
END
  mount_cluster
  submit flaky <<<'{script: ~/flaky.sh, retry: 2, hold: true}'
  submit long <<'END'
task: short
hold: true
checkpoint: {before: 170}
command: |
  if [ -e saved ]; then echo resumed; exit; fi
  trap 'touch saved; echo saved; exit' USR1
  scontrol update "JobId=$SLURM_JOB_ID" TimeLimit=3
  while :; do sleep 0.5; done
END
  flaky=$(job_id flaky) long=$(job_id long)
  unmount_cluster
  remote scontrol release "$flaky,$long"
  await_output FAILED slurm_state "$flaky"
  PATIENCE=120 await_output COMPLETED slurm_state "$long"

  mount_cluster
  assert_equal "$(within cat jobs/{flaky,long}/wait | xargs) $(job_field flaky exit_code)" 'FAILED COMPLETED 7'
  assert_equal "$(within grep -h '^attempt' jobs/flaky/stdout | xargs)" 'attempt 0 attempt 1'
  assert_equal "$(within grep -Ev 'slurm|error:' jobs/long/stdout | xargs)" 'saved resumed'
  assert_matches "$(causes flaky)" $'^a GPU fell off the bus on n. \\(exit status 1\\)\nFAILED$'
  assert_equal "$(causes long)" $'the time limit is near\nCOMPLETED'
  within grep -q "retry of $flaky.*fell off the bus" events
  within grep -q "checkpoint of $long" events
}

@test "wait returns only after the last attempt, and a job that runs out of attempts has failed" {
  mount_cluster
  submit flaky <<<'{retry: 1, nodes: 2, distributed: true, command: echo ncclSystemError; exit 9}'
  submit endless <<'END'
checkpoint: {max: 1}
srun: []
command: trap 'echo saved; exit 0' USR1; echo ready; while :; do sleep 0.2 || true; done
END
  within cat jobs/flaky/wait jobs/flaky/info.json >~/flaky 3>&- &
  flaky=$!
  within cat jobs/endless/wait >~/endless 3>&- &
  endless=$!
  for attempt in 1 2; do
    await_output $attempt within grep -c ready jobs/endless/stdout
    await_status endless RUNNING
    within tee jobs/endless/ctl <<<'signal USR1'
  done
  wait "$flaky" "$endless"
  assert_equal "$(head -qn 1 ~/flaky ~/endless | xargs)" 'FAILED FAILED'
  assert_equal "$(sed 1d ~/flaky | jq -r '"\(.exit_code) \(.attempts | length)"')" '9 2'
  assert_equal "$(within cat jobs/endless/stdout | xargs) $(job_field endless exit_code)" 'ready saved ready saved 75'
  within grep -q 'no retry is left' jobs/flaky/stderr
  within grep -q 'stopped at its last checkpoint' jobs/endless/stderr
}
