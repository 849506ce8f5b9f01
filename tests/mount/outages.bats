#!/usr/bin/env bats
# Nothing hangs, every wait can be ended, and no outage ends a job.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034
load faults

# Prints numbered lines until the gate `run` opens.
start_counter() {
  close_gate run
  submit counter <<END
command: i=0; while [ -e $GATES/run ]; do echo line \$((++i)); sleep 0.2; done; echo last
output: $REMOTE_HOME/counter.log
END
  await_status counter RUNNING
}

follow_counter() {
  tail -c +1 -f "$MNT/jobs/counter/stdout" >~/followed 2>~/complaints 3>&- &
  FOLLOWER=$!
  cat "$MNT/jobs/counter/wait" &>~/waited 3>&- &
  await test -s ~/followed
}

has_followed() { # LINES
  (($(wc -l <~/followed) >= $1))
}

assert_carries_on() {
  await has_followed $(($(remote cat counter.log | wc -l) + 1))
  assert_equal "$(status_of counter) $(<~/waited)" 'RUNNING '
}

assert_ends_whole() {
  open_gate run
  await_output COMPLETED cat ~/waited
  await grep -qx last ~/followed
  kill "$FOLLOWER"
  remote cat counter.log | cmp - ~/followed
  assert_no_output cat ~/complaints
  assert_equal "$(within awk '$4 ~ /^[A-Z_]+$/ && $4 != "COMPLETING" { print $4 }' jobs/counter/events | sed -n '/RUNNING/,$p' | xargs)" \
    'RUNNING COMPLETED'
}

# bats test_tags=ssh_links,slow
@test "tail -f and wait carry on through silence, a cut, a killed remote shell and a suspended machine" {
  use_faulty_machine
  relay_start
  mount_impatient
  start_counter
  follow_counter
  for fault in silence cut; do
    break_with "$fault"
    assert_equal "$(status_of counter)" RUNNING
    mend "$fault"
    assert_carries_on
  done
  kill_remote_shell
  assert_carries_on

  cd "$HOME"
  kill -STOP "$DAEMON_PID"
  relay_cut
  set_machine slept 36000
  relay_start
  kill -CONT "$DAEMON_PID"
  cd "$MNT"
  assert_carries_on
  assert_ends_whole
}

# bats test_tags=ssh_links,slow
@test "it moves to the second login host, and back to a restarted sshd" {
  start_sshd first
  start_sshd second
  HOST=cluster-first,cluster-second
  mount_cluster
  start_counter
  follow_counter
  cluster stop "$CLUSTER_USER-first"
  await within grep -x 'host: cluster-second' connection
  assert_carries_on
  cluster stop "$CLUSTER_USER-second"
  await_link offline
  submit meanwhile <<<"$HELD"
  cluster start "$CLUSTER_USER-first"
  assert_once meanwhile
  assert_carries_on
  assert_ends_whole
}

# Each of these needs the cluster, once the job `logged` has run and `held` waits.
NEEDY=(
  'cat jobs/logged/stdout' 'cat jobs/logged/usage' 'cat jobs/logged/highlights' 'ls jobs/logged/work/'
  'cat cluster/nodes' 'ls history/2020-02-02' 'readlink -v by-id/999999'
  'tee ctl <<<refresh' 'tee jobs/held/ctl <<<release' 'tee jobs/logged/ctl <<<"fetch $HOME/fetched"'
)
# And these would like it, but can do without.
MODEST=('cat jobs/held/status' 'cat jobs/held/info.json' 'cat queue' 'ls -l jobs' 'ls by-state/pending' 'cat events')

prepare_jobs() {
  submit logged <<<'command: seq 1000000'
  submit held <<<"$HELD"
  assert_once held
  await_status logged COMPLETED
}

# bats test_tags=ssh_links,slow
@test "when the link falls silent every call returns, what is known stays, and unmounting and mounting work" {
  relay_start
  mount_impatient
  prepare_jobs
  for phase in silent offline; do
    relay_silence
    pids=()
    for call in "${NEEDY[@]}" "${MODEST[@]}"; do
      timeout $((5 * TIMEOUT)) bash -c "$call" >/dev/null 2>"$HOME/said.${#pids[@]}" 3>&- &
      pids+=($!)
    done
    for i in "${!pids[@]}"; do
      status=0
      wait "${pids[i]}" || status=$?
      if ((i < ${#NEEDY[@]})); then
        assert_contains "$phase ${NEEDY[i]}: $status $(<"$HOME/said.$i")" 'No route to host'
      else
        assert_equal "$phase ${MODEST[i - ${#NEEDY[@]}]}: $status" "$phase ${MODEST[i - ${#NEEDY[@]}]}: 0"
      fi
    done
    await_link offline
  done
  assert_matches "$(within cat connection)" 'age: [0-9]+ s.*error: .*remedy: '
  assert_matches "$(within cat queue)" 'offline|old|ago'

  remount_cluster
  assert_equal "$(status_of held) $(status_of logged)" 'PENDING COMPLETED'
  mend silence
  seq 1000000 | within cmp - jobs/logged/stdout
  assert_once held
}

# bats test_tags=slow
@test "Ctrl-C ends every wait, and so does the daemon's death or a signal to it" {
  relay_start
  mount_cluster timeout=600
  prepare_jobs
  relay_silence
  submit sent <<<"$HELD"
  sleep 1
  for call in "${NEEDY[@]}" 'cat jobs/held/status' 'cat queue' 'ls jobs' 'cat jobs/held/wait' 'cat jobs/sent/id'; do
    start_waiter bash -c "exec $call"
    kill -INT $!
    # The kernel lets nobody else into a folder while one name in it is looked up or changed.
    [[ $call != @(ls|readlink)* ]] || await_waiters
  done
  await_waiters
  start_waiter rmdir jobs/held
  kill -INT $!
  await_waiters

  for signal in KILL TERM; do
    for call in 'cat jobs/held/wait' 'cat jobs/logged/stdout' 'tee ctl <<<refresh' 'rmdir jobs/held'; do
      start_waiter bash -c "exec $call"
    done
    cd "$HOME"
    if [[ $signal == KILL ]]; then
      kill_daemon
      await_waiters
      relay_cut
      relay_start
      mend kill
      assert_once sent
      assert_once held
      relay_silence
    else
      kill "$DAEMON_PID"
      await_waiters
      await has_ended "$DAEMON_PID"
      refute is_mounted
    fi
  done
}

# bats test_tags=slow
@test "a remote read that never returns fails alone" {
  wrap dd <<END
case \$1 in *stuck.log) exec sleep 600 ;; esac
exec "\$REAL" "\$@"
END
  mount_impatient
  submit stuck <<<$'command: seq 3000000\noutput: stuck.log'
  submit sound <<<'command: seq 100000'
  await_status stuck COMPLETED
  await_status sound COMPLETED
  run -1 within cat jobs/stuck/stdout
  assert_contains "$output" 'Connection timed out'
  submit meanwhile <<<"$HELD"
  assert_once meanwhile
  await bash -c 'seq 100000 | cmp - jobs/sound/stdout'
  unwrap dd
  await bash -c 'seq 3000000 | cmp - jobs/stuck/stdout'
}

# bats test_tags=own_cluster,slow
@test "a controller or database that is down or hangs ends no job, and what was saved meanwhile is sent once" {
  mount_impatient "$FAST_POLL"
  start_counter
  follow_counter
  submit held <<<"$HELD"
  assert_once held
  for fault in stop hang; do
    if [[ $fault == stop ]]; then cluster stop slurmctld; else cluster signal slurmctld STOP; fi
    submit "$fault" <<<"$HELD"
    run -1 within tee ctl <<<refresh
    assert_equal "$(status_of counter) $(status_of held) $(status_of "$fault")" 'RUNNING PENDING SUBMITTING'
    if [[ $fault == stop ]]; then
      run -1 within rm -r jobs/held
      await_event held 'outcome is unknown|cancel .* failed'
    fi
    [[ ! ${SOAK:-} ]] || sleep 60
    assert_carries_on
    if [[ $fault == stop ]]; then cluster start slurmctld; else cluster signal slurmctld CONT; fi
    assert_once "$fault"
  done

  cluster signal slurmdbd STOP
  run ! within ls history/2020-02-02
  [[ ! ${SOAK:-} ]] || sleep 60
  assert_carries_on
  cluster signal slurmdbd CONT
  cluster stop slurmdbd
  run ! within ls history/2020-02-03
  submit unaccounted <<<"$HELD"
  assert_once unaccounted
  assert_ends_whole
  cluster start slurmdbd
  await within ls history/2020-02-02
}

# bats test_tags=slow
@test "a clock that is moved by a year, either way, ends no job and doubles none" {
  use_faulty_machine
  add_gates sbatch
  mount_cluster "$FAST_POLL"
  start_counter
  follow_counter
  for years in 1 -1; do
    set_machine clock $((years * 366 * 86400))
    close_gate sbatch.after
    submit "moved$years" <<<"$HELD"
    await_gate sbatch.after
    open_gate sbatch.after
    assert_once "moved$years"
    refute within grep "^$(date +%Y).* moved$years " events
    id=$(job_id "moved$years")
    remote scancel "$id"
    await_status "moved$years" CANCELLED
    assert_carries_on
  done
  set_machine clock 0
  submit removed <<<"$HELD"
  assert_once removed
  within rm -r jobs/removed
  assert_matches "$(slurm_has removed)" '^[0-9]+ CANCELLED$'
  assert_ends_whole
  assert_equal "$(within ls jobs | xargs)" 'counter moved-1 moved1'
}

@test "a job that only accounting saw is found though this machine's clock is behind" {
  use_faulty_machine
  set_machine clock -120
  wrap squeue <<<'"$REAL" "$@" | head -n 1'
  id=$(remote sbatch --parsable -J brief --wrap true)
  await_output 'brief|COMPLETED' remote sacct -nXP -o jobname,state -j "$id"
  mount_cluster
  await_output "brief-$id" within ls jobs
}

# bats test_tags=no_accounting
@test "marks that cannot be read do not settle the end of a forgotten job" {
  use_faulty_machine
  wrap stat <<<"echo >>$GATES/looks; [ ! -e $GATES/stalled ] && exec \"\$REAL\" \"\$@\""
  mount_cluster "$FAST_POLL"
  start_counter
  cat jobs/counter/wait >~/end 3>&- &
  await awk 'END { exit NR < 4 }' "$GATES/looks"
  close_gate stalled
  wrap squeue <<<'"$REAL" "$@" | head -n 1'
  await_status counter UNKNOWN
  open_gate run
  await_output COMPLETED slurm_state "$(job_id counter)"
  set_machine slept 100
  for _ in {1..10}; do await within tee ctl <<<refresh; done
  open_gate stalled
  set_machine slept 200
  await_output COMPLETED cat ~/end
}
