#!/usr/bin/env bats
# One save, one job; one removal, that job cancelled; one end, its results here: whatever dies, and when.
# shellcheck disable=SC2016,SC2030,SC2031
load faults

# Before the claim; claimed, but Slurm does not know; Slurm knows, but there is no receipt yet.
STEPS=(tar.before sbatch.before sbatch.after)

save_until() { # NAME GATE
  close_gate "$2"
  submit "$1" <<<"$HELD"
  await_gate "$2"
}

# bats test_tags=links,slow
@test "a crash at any step of a submission leaves one job, whether the step ends before the next mount or after" {
  add_gates tar sbatch
  mount_cluster
  for step in "${STEPS[@]}"; do
    save_until "$step-early" "$step"
    kill_daemon
    open_gate "$step"
    mend kill
    assert_once "$step-early"

    save_until "$step-late" "$step"
    kill_daemon
    mend kill
    await_event "$step-late" 'waits|PENDING'
    open_gate "$step"
    assert_once "$step-late"
  done
  assert_equal "$(slurm_jobs | wc -l) $(within ls jobs | wc -l)" '6 6'
}

# A lone submission leaves before its sync has been answered.
# bats test_tags=slow
@test "a job that follows its sync is submitted once if that arrives, however late, and else never" {
  mkdir ~/project
  add_gates sha256sum sbatch
  mount_cluster
  edit_and_save() { # NAME GATE
    echo "$1" >~/project/version
    close_gate "$2"
    submit "$1" <<<'{command: cat version, sync: ~/project, hold: true}'
    await_gate "$2"
  }
  edit_and_save slow sha256sum.before
  within cat jobs/slow/id >~/id 3>&- &
  # Longer than the cluster lets it wait.
  sleep 2
  assert_no_output slurm_jobs
  open_gate sha256sum.before
  assert_once slow
  await_output "$(slurm_jobs)" cat ~/id

  edit_and_save unsynced sha256sum.before
  kill_daemon
  mend kill
  await_status unsynced REJECTED
  open_gate sha256sum.before

  edit_and_save claimed sbatch.after
  kill_daemon
  open_gate sbatch.after
  mend kill
  assert_once claimed
  for name in slow claimed; do
    within tee "jobs/$name/ctl" <<<release
    assert_equal "$(within cat "jobs/$name/"{wait,stdout} | xargs)" "COMPLETED $name"
  done
  assert_equal "$(slurm_jobs | wc -l)" 2
}

# bats test_tags=ssh_links,slow
@test "a link that is cut or falls silent at any step of a submission leaves one job" {
  add_gates tar sbatch
  relay_start
  mount_impatient
  for fault in cut silence; do
    for step in "${STEPS[@]}"; do
      [[ $fault == cut || $step == sbatch.after || ${SOAK:-} ]] || continue
      save_until "$fault-$step" "$step"
      break_with "$fault"
      open_gate "$step"
      mend_now "$fault"
      assert_once "$fault-$step"
    done
  done
}

# bats test_tags=slow
@test "removing a job at any step of its submission leaves none alive, even if the daemon dies right after" {
  add_gates tar sbatch
  mount_cluster
  submit bystander <<<"$HELD"
  assert_once bystander
  for step in "${STEPS[@]}"; do
    for fault in none kill; do
      name=$step-$fault
      save_until "$name" "$step"
      within rmdir "jobs/$name"
      if [[ $fault == kill ]]; then kill_daemon && mend kill; fi
      assert_absent "jobs/$name"
      [[ $name != tar.before-kill ]] || await_event "$name" 'withdrawn before Slurm had it'
      open_gate "$step"
      await_event "$name" 'withdrawn before Slurm had it|cancelled, since it turned up|cancel [0-9]'
      left=$(slurm_has "$name")
      [[ ! $left ]] || assert_matches "$left" '^[0-9]+ CANCELLED$'
    done
  done
  assert_no_output slurm_has tar.before-kill
  assert_equal "$(within ls jobs)" bystander
  assert_once bystander
}

# bats test_tags=slow
@test "a job that is removed, or whose daemon dies, while its project is synced is never sent" {
  mkdir ~/project
  # Only a large file travels by rsync.
  head -c 5M /dev/urandom >~/project/weights
  add_gates rsync
  mount_cluster
  close_gate rsync.before
  submit removed <<<$'command: "true"\nsync: ~/project'
  await_gate rsync.before
  within rm -r jobs/removed
  submit crashed <<<$'command: "true"\nhold: true\nsync: ~/project'
  await_status crashed SUBMITTING
  kill_daemon
  open_gate rsync.before
  mend kill
  await_status crashed REJECTED
  assert_contains "$(within cat jobs/crashed/error)" 'the mount ended during the sync'
  within tee jobs/crashed/ctl <<<submit
  assert_once crashed
  assert_equal "$(slurm_jobs | wc -l) $(within ls jobs)" '1 crashed'
}

# bats test_tags=ssh_links,slow
@test "a submission or cancellation that arrives after its deadline is not run" {
  relay_start
  mount_impatient
  submit kept <<<"$HELD"
  assert_once kept
  count_calls
  relay_silence
  submit late <<<"$HELD"
  submit removed <<<"$HELD"
  run -1 within rm -r jobs/kept
  assert_contains "$output" 'No route to host'
  await_event kept 'outcome is unknown|cancel .* failed'
  await_link offline
  within rm -r jobs/removed
  sleep "$TIMEOUT"
  mend silence
  assert_once late
  assert_once kept
  await_event removed 'withdrawn( before|  *\(by)'
  assert_equal "$(slurm_has removed) $(calls sbatch) $(calls scancel)" ' 1 0'
}

# bats test_tags=slow
@test "saves made offline survive a crash and are sent once, unless they were removed or would sync" {
  relay_start
  mount_impatient
  break_with cut
  mkdir ~/project
  submit first <<<"$HELD"
  submit second <<<$'command: "true"\nafter: first'
  submit removed <<<"$HELD"
  submit synced <<<$'command: "true"\nsync: ~/project' || :
  assert_equal "$(status_of first) $(status_of second) $(status_of removed)" 'SUBMITTING SUBMITTING SUBMITTING'
  await_status synced REJECTED
  assert_contains "$(within cat jobs/synced/error)" offline
  run -1 within cat jobs/first/id
  assert_contains "$output" 'No route to host'

  kill_daemon
  mount_cluster "${MOUNT_OPTIONS[@]}"
  grep 'mounting offline' "$SANDBOX/log/daemon"
  assert_equal "$(status_of first) $(within cat jobs/first/spec.yaml)" "SUBMITTING $HELD"
  within rm -r jobs/removed
  mend cut
  assert_once first
  assert_once second
  assert_contains "$(remote squeue -h -n second --me -o %E)" "afterok:$(job_id first)"
  assert_equal "$(slurm_jobs | wc -l)" 2
}

# bats test_tags=slow
@test "a job whose id sbatch never told is found by the poller's own squeue, and one that nothing settles is not sent again" {
  wrap sbatch <<'END'
case $* in *=vanished*) ;; *) "$REAL" "$@" >/dev/null ;; esac
echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2
exit 1
END
  wrap squeue <<<"echo >>$GATES/polls; exec \"\$REAL\" \"\$@\""
  mount_cluster "$FAST_POLL"
  for name in a b c vanished; do submit "$name" <<<"$HELD"; done
  for name in a b c; do assert_once "$name"; done
  unwrap sbatch
  await_event vanished 'waiting to see'
  assert_equal "$(status_of vanished)" SUBMITTING
  polls=$(wc -l <"$GATES/polls")
  ((polls <= $(connection_field squeue_calls)))

  await remote sh -c "touch -d '5 minutes ago' .slurmfs/vanished-*/.slurmfs/over.1"
  remount_cluster
  await_status vanished UNKNOWN
  # The crash may come before the verdict is on disk, and it is then reached anew.
  kill_daemon && mend kill
  await_status vanished UNKNOWN
  submit vanished <<<"$HELD"
  await_event vanished 'nothing has changed'
  assert_equal "$(status_of vanished) $(slurm_has vanished)" 'UNKNOWN '
  within tee jobs/vanished/ctl <<<resubmit
  assert_once vanished
}

@test "a refusal that comes while the daemon is dead still rejects the job, and says where to look" {
  add_gates sbatch
  mount_cluster
  close_gate sbatch.before
  submit refused <<<$'command: "true"\npartition: nowhere'
  await_gate sbatch.before
  kill_daemon
  open_gate sbatch.before
  mend kill
  await_status refused REJECTED
  assert_matches "$(within cat jobs/refused/error)" 'nvalid partition.*; see cluster/partitions$'
}

# bats test_tags=slow
@test "a cancellation that is refused, unanswered or cut short leaves the directory whole, and true" {
  relay_start
  mount_impatient
  for name in victim bystander; do submit "$name" <<<"$HELD" && assert_once "$name"; done
  listing=$(within ls jobs/victim)
  assert_whole() {
    assert_equal "$(within ls jobs/victim)" "$listing"
    assert_equal "$(within cat jobs/victim/spec.yaml)" "$HELD"
  }

  wrap scancel <<<'echo "scancel: error: Kill job error on job id $1: Access/permission denied" >&2; exit 1'
  run -1 within rm -r jobs/victim
  await_event victim 'refused.*permission denied'
  assert_whole

  wrap scancel <<<'exec sleep 600'
  run -1 within rm -r jobs/victim
  assert_contains "$output" 'No route to host'
  await_event victim 'outcome is unknown'
  assert_whole
  assert_once victim

  add_gates scancel
  for fault in kill cut; do
    for step in scancel.before scancel.after; do
      submit "$fault-$step" <<<"$HELD"
      assert_once "$fault-$step"
      close_gate "$step"
      within rm -r "$MNT/jobs/$fault-$step" 2>/dev/null 3>&- &
      remover=$!
      await_gate "$step"
      break_with "$fault"
      refute wait "$remover"
      open_gate "$step"
      mend_now "$fault"
      [[ $step == scancel.before ]] || await_status "$fault-$step" CANCELLED
      await within rm -r "jobs/$fault-$step"
      assert_matches "$(slurm_has "$fault-$step")" '^[0-9]+ CANCELLED$'
    done
  done
  assert_once bystander
}

fetching() { # TO: a job that makes a result, and has it fetched
  printf 'command: seq 200000 >"$SLURMFS_OUT/result"\nfetch: {to: %s}\n' "$1"
}

has_result() { # FOLDER
  seq 200000 | cmp - "$(find "$1" -name result -not -path '*/.*/*' | head -n 1)"
}

# bats test_tags=slow
@test "a fetch that a crash or a cut link interrupts is finished later, and never shows half a file" {
  # Passes the start of the transfer, and holds the rest back while the gate is closed.
  wrap rsync <<END
"\$REAL" "\$@" | {
  dd bs=1 count=20000 status=none
  while [ -e $GATES/rsync ]; do : >$GATES/rsync.reached && sleep 0.1; done
  cat
}
END
  relay_start
  mount_cluster
  for fault in kill cut; do
    close_gate rsync
    fetching "$HOME/$fault" | submit "$fault"
    { within cat "jobs/$fault/wait" && ls "$HOME/$fault/out"; } &>"$HOME/$fault.waited" 3>&- &
    await_gate rsync
    break_with "$fault"
    assert_no_output find "$HOME/$fault" -name result -not -path '*/.*/*'
    open_gate rsync
    mend_now "$fault"
    await has_result "$HOME/$fault"
  done
  await_output $'COMPLETED\nresult' cat "$HOME/cut.waited"
  assert_equal "$(slurm_jobs | wc -l)" 2
}

# A name says what becomes of its job: keep-N waits, remove-N and cancel-N are ended that way, fetch-N runs.
spec_of() { # NAME
  if [[ $1 == fetch-* ]]; then fetching "$HOME/fetched/$1"; else echo "$HELD"; fi
}

# What a user does, without knowing that faults are on their way. The mount's promises go to ~/promised.
work() { # NAME...
  local name
  trap - DEBUG
  cd / || return
  for name; do
    mkdir "$MNT/jobs/$name" && spec_of "$name" >"$MNT/jobs/$name/spec.yaml" || return 0
    ((${name#*-} % 3 == 0)) || [[ $name == remove-* ]] || continue
    [[ $(<"$MNT/jobs/$name/status") != @(SUBMITTING|PENDING|RUNNING|COMPLETED) ]] || echo "$name" >>~/promised
    case $name in
      remove-*) echo "$name" >>~/removing && rm -r "$MNT/jobs/$name" && echo "$name" >>~/removed ;;
      cancel-*) echo cancel >"$MNT/jobs/$name/ctl" ;;
    esac || :
  done
}

# What the user does afterwards: saves again what a crash took before it was promised, and repeats what failed.
tidy() { # NAME...
  local name state
  for name; do
    state=$(status_of "$name" 2>/dev/null) || state=DRAFT
    if grep -qx "$name" ~/removed; then
      assert_matches "$name $state" ' (DRAFT|CANCELLED)$'
    elif [[ $state == DRAFT ]] && ! grep -qx "$name" ~/removing; then
      refute grep -qx "$name" ~/promised
      spec_of "$name" | submit "$name"
    fi
    case $name in
      remove-*) await within rm -rf "jobs/$name" ;;
      cancel-*) await within sh -c 'echo cancel >"$0"' "jobs/$name/ctl" ;;
    esac
  done
}

next_id() {
  admin sbatch --parsable --output=/dev/null --chdir=/ --wrap=true
}

# Prints each name for which Slurm's accounting or the mount says something other than it should.
compare_with_slurm() {
  local last
  last=$(remote squeue -h -t all -o %A | sort -n | tail -n 1)
  # By id, since a span of time leaves out jobs that were always held.
  remote sacct -X -n -P -u "$CLUSTER_USER" -j "$(seq -s, "$FIRST_ID" "$last")" -o jobname,jobid,state >~/records
  within sh -c 'cd jobs && grep -s . */id */status' >~/shown || :
  awk -F '[| :/]' '
    FILENAME ~ /records$/ { count[$1]++; id[$1] = $2; state[$1] = $3; next }
    FILENAME ~ /shown$/ { shown[$1, $2] = $3; listed[$1]; next }
    {
      name = $0; kind = name; sub(/-.*/, "", kind); delete listed[name]
      wanted = kind == "keep" ? "PENDING" : kind == "fetch" ? "COMPLETED" : "CANCELLED"
      if (kind == "remove")
        right = !shown[name, "status"] && (!count[name] || count[name] == 1 && state[name] == wanted)
      else
        right = count[name] == 1 && state[name] == wanted && shown[name, "status"] == wanted && shown[name, "id"] == id[name]
      if (!right) print name ": Slurm has " count[name] + 0, id[name], state[name] "; the mount", shown[name, "id"], shown[name, "status"]
    }
    END { for (name in listed) print name ": nobody made this directory" }' ~/records ~/shown ~/names
}

# bats test_tags=ssh_links,slow
@test "under faults at random moments no job is lost or doubled, and no wrong one is cancelled" {
  local rounds=3 burst=6 number=0 kinds=(keep keep keep keep keep keep keep remove remove cancel) faults=(kill cut silence kill)
  [[ ! ${SOAK:-} ]] || rounds=40 burst=25
  # Some answers are lost inside sbatch, and some with the shell that was to pass them on.
  wrap sbatch <<'END'
[ ! -e ~/busy ] || sleep $(($$ % 4 ? 0 : 2))
id=$("$REAL" "$@") || exit
[ ! -e ~/busy ] || sleep $((id % 11 ? 0 : 5))
[ $((id % 29)) != 0 ] || kill -KILL $(ps -o sid= -p $$)
[ $((id % 7)) != 0 ] && echo "$id" && exit
echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2
exit 1
END
  # In the long form some sbatch calls overlap, and some calls take longer than `timeout`.
  if [[ ${SOAK:-} ]]; then
    remote touch busy
    wrap squeue <<<'sleep $(($$ % 5 ? 0 : 5)); exec "$REAL" "$@"'
  fi
  touch ~/{promised,removing,removed}
  FIRST_ID=$(next_id)
  relay_start 10
  mount_impatient "$FAST_POLL"
  for ((round = 0; round < rounds; round++)); do
    names=("fetch-$((++number))")
    while ((${#names[@]} < burst)); do names+=("${kinds[RANDOM % ${#kinds[@]}]}-$((++number))"); done
    printf '%s\n' "${names[@]}" >>~/names
    fault=${faults[round % ${#faults[@]}]} pause=$((RANDOM % (burst * 80)))
    work "${names[@]}" 2>/dev/null 3>&- &
    worker=$!
    sleep "${pause}e-3"
    break_with "$fault"
    await has_ended "$worker"
    mend_now "$fault"
    tidy "${names[@]}"
  done
  await_output '' compare_with_slurm
  while read -r name; do await has_result ~/fetched/"$name"; done < <(grep ^fetch- ~/names)
  [[ ! ${SOAK:-} ]] || echo "# seed $SEED: $number saves and $rounds faults made $(wc -l <~/records) jobs," \
    "$(grep -c CANCELLED ~/records) of them cancelled; $(grep -c UNKNOWN ~/shown) UNKNOWN" >&3
}
