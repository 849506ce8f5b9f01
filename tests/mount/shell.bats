# shellcheck disable=SC2154
load ../harness/harness

passes_through() { # SHELL
  local words=('a b' "it's" '' $'new\nline\n' '!x\y' '$HOME' '*' $'\xff')
  assert_equal "$(within "$1" printf '[%s]' "${words[@]}")" "$(printf '[%s]' "${words[@]}")"
  run -3 --separate-stderr within "$1" 'cat; echo err >&2; exit 3' <<<in
  assert_equal "$output" in
  assert_contains "$stderr" err
}

# bats test_tags=links
@test "shell passes arguments, streams, the terminal and the exit status, under any login shell" {
  mount_cluster
  assert_equal "$(within ./shell 'pwd; sinfo -h -p gpu -o %P')" "$REMOTE_HOME"$'\ngpu'
  run -5 within script -qec ./shell /dev/null <<<'tty; exit 5'
  assert_contains "$output" /dev/pts/
  for shell in /usr/bin/tcsh /usr/bin/fish; do
    login_shell "$shell"
    passes_through ./shell
  done
}

@test "a job's shell runs in its allocation, and says when there is none" {
  mount_cluster
  remote mkdir "it's here"
  submit two <<<$'command: sleep 600\nworkdir: ~/it\'s here\npartition: gpu\nnodes: 2\ngpus: 2\nenv: {OURS: yes}'
  submit held <<<$'command: sleep 600\nhold: true'
  submit many <<<$'command: sleep 600\narray: 0-1\nmem: 1G'
  remote sbatch -J mixed -w n1 --mem 1G : -w n2 --mem 1G --wrap 'sleep 600'

  await_status held PENDING
  within jobs/held/shell true 2>~/said 3>&- &
  await grep -q 'waiting for job held, which is PENDING' ~/said
  within tee jobs/held/ctl <<<cancel
  refute wait $!
  assert_equal "$(tail -n 1 ~/said)" 'shell: job held is not running: its status is CANCELLED'

  await_status two RUNNING
  assert_equal "$(within jobs/two/shell 'echo "$SLURM_JOB_ID $SLURMD_NODENAME ${CUDA_VISIBLE_DEVICES:+gpu} $PWD"')" \
    "$(job_id two) n3 gpu $REMOTE_HOME/it's here"
  for node in 1 n4; do
    assert_equal "$(within jobs/two/shell --node "$node" 'echo "$SLURMD_NODENAME ${CUDA_VISIBLE_DEVICES:+gpu} $OURS"')" \
      'n4 gpu yes'
  done
  run -2 within jobs/two/shell --node=2 true
  assert_contains "$output" 'has no node 2; give one of n[3-4]'
  run -2 within jobs/two/shell --node 'a;b' true
  run -2 within ./shell --node 1 true
  run -1 within jobs/two/shell --container true
  assert_contains "$output" 'no container of this job runs on n3'
  ! slurm_is_at_least 22 || assert_equal "$(within jobs/two/shell 'srun --overlap --cpu-bind=none printenv SLURMD_NODENAME | sort | xargs')" 'n3 n4'
  passes_through jobs/two/shell
  run -5 within script -qec 'jobs/two/shell "tty; exit 5"' /dev/null </dev/null
  assert_contains "$output" /dev/pts/

  for task in 0 1; do
    await_status "many/tasks/$task" RUNNING
    assert_equal "$(within "jobs/many/tasks/$task/shell" 'echo $SLURM_JOB_ID')" \
      "$(remote squeue -h -j "$(job_id many)_$task" -o %A)"
  done
  run -1 within jobs/many/shell true
  assert_contains "$output" tasks/N/shell
  await_output n2 within sh -c 'jobs/mixed-*/tasks/1/shell printenv SLURMD_NODENAME'
}

@test "a job's shell has the job's folder and variables, whatever the startup files do" {
  remote mkdir elsewhere 'the job'
  for file in .bashrc .bash_profile .zshrc .config/fish/config.fish; do
    remote_write "$file" <<<'cd ~/elsewhere; export READ=yes OURS=no'
  done
  mount_cluster
  submit nap <<<'{command: sleep 600, workdir: ~/the job, env: {OURS: a b}, setup: PATH=/ours:$PATH}'
  await_status nap RUNNING
  assert_equal "$(within jobs/nap/shell pwd)" "$REMOTE_HOME/the job"
  assert_contains "$(within jobs/nap/shell <<<'echo "$READ $PWD $OURS $PATH"')" "yes $REMOTE_HOME/the job a b /ours:"
  for shell in bash zsh fish; do
    login_shell "$(command -v "$shell")"
    within tee ctl <<<reconnect
    await within jobs/nap/shell true
    run -0 within script -qec jobs/nap/shell /dev/null <<<'echo "$READ $PWD $OURS $PATH"; exit'
    assert_contains "$output" "yes $REMOTE_HOME/the job a b /ours:"
  done
}

@test "a job's shell waits for the job and its setup, and has their variables without a trace on the disk" {
  TOKEN=sesame mount_cluster
  submit own <<'END'
hold: true
secrets: TOKEN
env: {A: "x\ny"}
setup: |
  until [ -e ~/go ]; do sleep 0.1; done
  echo once >>~/setups
  greet() { echo hello; }; export -f greet
  export MADE=from-$TOKEN
command: wait; sleep 600
END
  within jobs/own/shell 'echo $(greet) $A $MADE $SLURM_JOB_NAME ${SLURMFS_OUT##*/}' >~/got 2>~/said 3>&- &
  await grep -q 'which is PENDING' ~/said
  within tee jobs/own/ctl <<<release
  await grep -q "waiting for the job's .setup. to end" ~/said
  assert_equal "$(within jobs/own/shell --plain 'echo "[$A]"')" '[]'
  remote touch go
  wait $!
  assert_equal "$(<~/got) $(remote cat setups)" 'hello x y from-sesame own out once'
  refute remote grep -rq from-sesame "$REMOTE_HOME"

  # A batch script sets its variables itself, and so does a job that was submitted some other way.
  remote_write job.sh <<<$'#!/bin/bash\nsleep 600 &\nexport LATE=yes\nsleep 600\necho over'
  remote sbatch -J foreign job.sh
  submit script <<<'{script: "cluster:job.sh", secrets: TOKEN}'
  await_output yes within sh -c 'jobs/foreign-*/shell printenv LATE'
  await_output $'yes\nsesame' within jobs/script/shell printenv LATE TOKEN
}

@test "an allocation ends with its shell, or once it is idle, but not with the connection" {
  relay_start
  mount_cluster "$FAST_POLL"
  submit lab <<<'idle: 10m'
  submit brief <<<'{idle: 1s, setup: "until [ -e ~/go ]; do sleep 0.1; done"}'
  submit alone <<<'{idle: 1s, setup: "until [ -e ~/go ]; do sleep 0.1; done"}'
  within jobs/brief/shell --plain 'touch ~/go; until [ -e ~/leave ]; do sleep 0.1; done' 3>&- &
  assert_equal "$(within cat jobs/alone/wait)" CANCELLED
  assert_contains "$(within cat jobs/alone/diagnosis)" 'no shell had been attached'
  # A job that began its idle time later has ended too, so only the shell has kept this one.
  submit later <<<'idle: 1s'
  assert_equal "$(within cat jobs/later/wait) $(slurm_state "$(job_id brief)")" 'CANCELLED RUNNING'
  remote touch leave
  wait $!
  assert_equal "$(within cat jobs/brief/wait)" CANCELLED

  within script -qec 'jobs/lab/shell --end "echo inside; sleep 600"' /dev/null </dev/null >~/said 3>&- &
  await grep -q inside ~/said
  relay_cut
  refute -255 wait $!
  assert_contains "$(<~/said)" 'job lab goes on'
  relay_start
  await within jobs/lab/shell true
  run -7 within jobs/lab/shell --end 'exit 7'
  assert_equal "$(within cat jobs/lab/wait)" CANCELLED
}

# bats test_tags=links
@test "shell -L carries many connections to a server on the node's loopback in one step, until Ctrl-C" {
  mount_cluster
  port=$((10000 + UID % 10000))
  submit echo <<<"command: socat TCP-LISTEN:$port,bind=127.0.0.1,fork,backlog=50 EXEC:cat"
  await_status echo RUNNING
  await remote grep -qi "0100007F:$(printf %04x "$port") 00000000:0000" /proc/net/tcp
  run -2 within jobs/echo/shell -L 1:2:3

  env --default-signal jobs/echo/shell -L "0:$port" &>~/said 3>&- &
  forward=$!
  await grep -q leads ~/said
  near=$(sed -n 's|^http://127.0.0.1:\([0-9]*\)/.*|\1|p' ~/said)
  assert_matches "$(ss -Hltn "sport = :$near")" "^LISTEN[ 0-9]+ 127.0.0.1:$near "
  run -1 within jobs/echo/shell -L "$near:$port"
  assert_contains "$output" LOCAL:PORT

  clients=()
  for client in {1..12}; do
    (
      head -c 60000 /dev/urandom >~/"sent$client"
      exec 4<>"/dev/tcp/127.0.0.1/$near"
      cat ~/"sent$client" >&4
      within head -c 60000 <&4 | cmp - ~/"sent$client"
    ) &
    clients+=($!)
  done
  for client in "${clients[@]}"; do wait "$client"; done
  assert_equal "$(remote squeue -h -s -j "$(job_id echo)" -o %j | grep -c shell)" 1

  kill -INT "$forward"
  wait "$forward"
  assert_equal "$(wc -l <~/said)" 1
  await_output batch remote squeue -h -s -j "$(job_id echo)" -o %j
  await_status echo RUNNING
}

@test "where steps cannot share a job's resources, as before Slurm 22.05, shell says so instead of waiting" {
  # The faults: the cluster names an old release, and its srun does not overlap.
  wrap sinfo <<<'case "$*" in *--version* | *-V*) echo slurm 21.08.8 ;; *) exec "$REAL" "$@" ;; esac'
  wrap srun <<<'for word; do shift; [ "$word" = --overlap ] || set -- "$@" "$word"; done; exec "$REAL" "$@"'
  mount_cluster
  submit busy <<<'{command: echo started; sleep 600, srun: []}'
  submit idle <<<'command: sleep 600'
  await_output started within cat jobs/busy/stdout
  await_status busy RUNNING
  await_status idle RUNNING
  assert_equal "$(within jobs/idle/shell echo inside)" inside
  run -1 within jobs/busy/shell true
  assert_contains "$output" 'Unable to create step'
}
