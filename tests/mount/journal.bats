#!/usr/bin/env bats
# Nothing is lost to a full, slow, damaged or shared disk.
# shellcheck disable=SC2016,SC2030,SC2031
load faults

small_disk() { # FOLDER SIZE
  mkdir -p "$1"
  as_root mount -t tmpfs -o "size=$2,uid=$UID,mode=700" small "$1"
}

fill() { # FOLDER
  refute cp /dev/zero "$1/filler" 2>/dev/null
}

assert_rejected() { # NAME CAUSE
  await_status "$1" REJECTED
  assert_matches "$(within cat "jobs/$1/error")" "$2"
  assert_equal "$(within cat "jobs/$1/spec.yaml")" "$HELD"
  assert_no_output slurm_has "$1"
}

checksum() { # JOURNAL, with its log
  cat "$1" "$1-wal" 2>/dev/null | cksum
}

refused_mount() { # on another folder, with the same state
  mkdir -p ~/other
  MNT=$HOME/other mount_arguments "state=$STATE"
  run -1 within slurmfs "${ARGUMENTS[@]}" 3>&-
  refute grep -F " $HOME/other " /proc/self/mounts
}

@test "a full disk or quota on this machine rejects a save, keeps its spec, and still lets jobs be read and cancelled" {
  use_faulty_machine
  small_disk "$STATE" 4m
  small_disk "$XDG_CACHE_HOME" 256k
  mount_cluster "state=$STATE"
  submit logged <<<'command: seq 300000'
  submit victim <<<"$HELD"
  assert_once victim
  await_status logged COMPLETED

  fill "$STATE"
  submit full <<<"$HELD" || :
  assert_rejected full "$STATE.* full; free some space"
  within grep '^journal_error: .*full' connection
  seq 300000 | within cmp - jobs/logged/stdout
  within rm -r jobs/victim
  assert_matches "$(slurm_has victim)" CANCELLED
  rm "$STATE/filler"
  submit full <<<"$HELD"
  assert_once full

  # NFS tells of a quota only at the sync.
  set_machine disk 122
  submit quota <<<"$HELD" || :
  assert_rejected quota 'quota is full'
  set_machine disk 0
  await refute within grep '^journal_error' connection

  # A draft that can never fit stands in nobody's way once it is removed.
  within mkdir jobs/large
  head -c 8M /dev/zero | within tee jobs/large/data >/dev/null || :
  submit large <<<"$HELD" || :
  assert_rejected large 'full'
  within rm -r jobs/large
  submit small <<<"$HELD"
  assert_once small

  unmount_cluster
  fill "$STATE"
  allow_stderr 'the last changes are lost: .*full'
  mount_cluster "state=$STATE"
  assert_equal "$(within ls jobs | xargs)" 'full logged quota small'
  assert_rejected quota 'quota is full'
  assert_once small
}

@test "a fetch to a full disk says so, and can be repeated" {
  small_disk ~/results 256k
  mount_cluster
  submit large <<<$'command: seq 200000 >"$SLURMFS_OUT/result"\nfetch: {to: ~/results}'
  await_event large 'fetch.* failed.*(No space|full|room)'
  assert_absent ~/results/out/result
  as_root mount -o remount,size=8m ~/results
  within tee jobs/large/ctl <<<fetch
  seq 200000 | cmp - ~/results/out/result
}

# bats test_tags=remote
@test "a full disk on the cluster rejects a save with the cause, and keeps its spec" {
  remote mkdir .slurmfs
  admin mount -t tmpfs -o "size=256k,uid=$UID,mode=700" small "$REMOTE_HOME/.slurmfs"
  mount_cluster
  refute remote cp /dev/zero .slurmfs/filler
  submit full <<<"$HELD"
  assert_rejected full 'no room.*free some space'
  remote rm .slurmfs/filler
  submit full <<<"$HELD"
  assert_once full

  # With no inode left, not even the claim can be made.
  admin mount -o "remount,nr_inodes=$(remote df --output=iused .slurmfs | tail -n 1 | xargs)" "$REMOTE_HOME/.slurmfs"
  submit bare <<<"$HELD"
  assert_rejected bare 'No space left.*Make room'
  admin umount -l "$REMOTE_HOME/.slurmfs"
}

@test "nothing is promised, sent or withdrawn before the disk has it" {
  use_faulty_machine
  relay_start
  mount_cluster timeout=600
  within mkdir jobs/slow
  set_machine disk -1
  submit slow <<<"$HELD"
  await_gate disk
  start_waiter cat jobs/slow/status
  # Longer than a reader waits for sbatch.
  sleep 4
  is_waiting "${WAITERS[0]}"
  assert_no_output slurm_jobs
  set_machine disk 0
  await_waiters
  assert_once slow

  break_with cut
  submit removed <<<"$HELD"
  await_status removed SUBMITTING
  set_machine disk -1
  start_waiter rmdir jobs/removed
  set_machine disk 0
  wait "${WAITERS[0]}"
  kill_daemon
  relay_start
  mend kill
  assert_equal "$(within ls jobs)" slow
}

@test "a damaged journal is set aside whole, with a message, and Slurm's jobs still show" {
  allow_stderr 'warning: the journal was damaged and is set aside'
  mount_cluster "state=$STATE"
  submit live <<<"$HELD"
  id=$(job_id live)
  for damage in header pages table emptied; do
    submit "bad-$damage" <<<'no: spec' || :
    await_status "bad-$damage" REJECTED
    within sync "jobs/bad-$damage/spec.yaml"
    if [[ $damage == emptied ]]; then kill_daemon; else unmount_cluster; fi
    case $damage in
      header) dd of="$STATE/journal.db" conv=notrunc status=none <<<'this is no database' ;;
      pages) yes | head -c 20000 | dd of="$STATE/journal.db" bs=4096 seek=1 conv=notrunc status=none ;;
      table) sqlite3 "$STATE/journal.db" 'DROP TABLE files' ;;
      emptied) : >"$STATE/journal.db" ;;
    esac
    before=$(checksum "$STATE/journal.db")
    mount_cluster "state=$STATE"
    aside=$(sed -n 's/.*set aside as \([^;]*\);.*/\1/p' "$SANDBOX/log/daemon" | tail -n 1)
    assert_equal "$damage $(checksum "$aside")" "$damage $before"
    within grep -F "$aside" events
    assert_equal "$(within ls jobs) $(status_of "live-$id")" "live-$id PENDING"
  done
  assert_equal "$(find "$STATE" -name '*.damaged-*' -not -name '*-wal' | wc -l) $(slurm_jobs)" "4 $id"
}

@test "a journal from a newer release, and one that another mount holds, are refused untouched" {
  mount_cluster "state=$STATE"
  submit live <<<"$HELD"
  assert_once live
  refused_mount
  assert_matches "$output" "another mount holds the state folder $STATE.*kill process $DAEMON_PID on"
  assert_once live

  unmount_cluster
  sqlite3 "$STATE/journal.db" 'PRAGMA user_version = 999'
  before=$(checksum "$STATE/journal.db")
  refused_mount
  assert_matches "$output" 'written by a newer slurmfs.*upgrade'
  assert_equal "$(checksum "$STATE/journal.db")" "$before"
}

@test "a mount whose state folder was deleted promises nothing, and its drafts can be copied out" {
  allow_stderr 'the last changes are lost: .*deleted or replaced'
  mount_cluster "state=$STATE"
  within mkdir jobs/draft
  seq 100000 | within tee jobs/draft/data >/dev/null
  remount_cluster
  rm -r "$STATE"
  submit late <<<"$HELD" || :
  assert_rejected late "$STATE.* deleted or replaced.*mount again"
  refute within grep SUBMITTING events
  assert_contains "$(connection_field journal_error)" 'deleted or replaced'
  seq 100000 | within cmp - jobs/draft/data
  unmount_cluster
  grep 'the last changes are lost' "$STATE/log"
}

@test "a mount in the background has a bounded log without secrets, which takes a line even on a full disk" {
  small_disk "$STATE" 2m
  yes 'an old line' | head -c 60000 >"$STATE/log"
  echo "{servers: {$HOST: {on_change: 'echo \$TOKEN >&2; touch ~/called'}}}" >~/.cluster.yaml
  mount_arguments "state=$STATE"
  TOKEN=very-secret within slurmfs "${ARGUMENTS[@]}" 3>&-
  assert_equal "$(connection_field log)" "$STATE/log"
  submit secret <<<"$HELD"$'\nsecrets: [TOKEN]'
  await test -e ~/called
  fill "$STATE"
  within mkdir "$MNT/jobs/large"
  head -c 4M /dev/zero | within tee "$MNT/jobs/large/data" >/dev/null
  within fusermount3 -u "$MNT"
  await flock -n "$STATE/lock" true
  assert_matches "$(<"$STATE/log")" $'^20[^ ]+ slurmfs .* has mounted\n20[^ ]+ slurmfs: the last changes are lost: .*full'
  assert_equal "$(wc -c <"$STATE/log.old")" 60000
  refute grep very-secret "$STATE"/log*
}

megabytes_held() {
  awk '/^RssAnon:/ { print int($2 / 1024) }' "/proc/$DAEMON_PID/status"
}

holds_less_than() { # MEGABYTES
  (($(megabytes_held) < $1))
}

# bats test_tags=link:libssh2
@test "drafts and unsent submissions leave memory, and are read, changed and sent from the journal" {
  ASAN_OPTIONS+=:quarantine_size_mb=1
  relay_start
  mount_cluster "state=$STATE"
  idle=$(megabytes_held)
  break_with cut
  head -c 10M /dev/urandom >~/data
  for name in d{1..8} unsent; do
    within mkdir "jobs/$name"
    within cp ~/data "jobs/$name/data"
  done
  within tee jobs/d4/job.sh <<<$'#!/bin/sh\ncksum <data'
  submit unsent <<<'command: cksum <data'
  exec 7>jobs/d4/spec.yaml
  await holds_less_than $((idle + 30))
  assert_equal "$(du -m --apparent-size "$STATE/journal.db" | cut -f 1)" 11

  # The spec has been open all along, and its save needs the script.
  echo 'script: job.sh' >&7
  exec 7>&-
  within cmp ~/data jobs/d1/data
  within mv jobs/d2/data jobs/d2/moved
  within chmod 700 jobs/d3/data
  within tee -a jobs/d5/data <<<more
  mend_now cut
  for name in unsent d4; do
    await_output "$(cksum <~/data)" within cat "jobs/$name/stdout"
  done
  remount_cluster
  within cmp ~/data jobs/d2/moved
  within cmp ~/data jobs/d3/data
  cat ~/data - <<<more | within cmp - jobs/d5/data
}

# NFS shares no memory between its clients, and takes an exclusive lock only on a file that is open for writing.
# bats test_tags=link:local
@test "the journal asks nothing of its folder that NFS lacks, and is private" {
  mount_cluster "state=$STATE"
  submit live <<<"$HELD"
  assert_once live
  refute grep -F "$STATE" "/proc/$DAEMON_PID/maps"
  assert_equal "$(find "$STATE" -mindepth 1 -printf '%P %y\n' | LC_ALL=C sort | xargs)" 'journal.db f journal.db-wal f lock f log f ssh d ssh/proxy f ssh_config f'
  assert_no_output find "$STATE" -perm /077
  lock=$(find "/proc/$DAEMON_PID/fd" -lname "$STATE/lock" -printf %f)
  assert_matches "$(<"/proc/$DAEMON_PID/fdinfo/$lock")" $'flags:\t[0-7]*2\n.*FLOCK +ADVISORY +WRITE'

  # All that another login node gets after a crash is the files' bytes.
  kill_daemon
  cp -r "$STATE" ~/elsewhere
  mount_cluster "state=$HOME/elsewhere"
  assert_once live
}

# Each file in journals/ was written by the release that introduced its format, and is never written again.
# bats test_tags=link:libssh2
@test "a journal of the first format opens, and its waiting submission is sent" {
  install -D -m 600 "$TOP/tests/mount/journals/format-1.db" "$STATE/journal.db"
  allow_stderr 'warning: mounting offline'
  relay_start
  relay_cut
  mount_cluster "state=$STATE"
  cd "$MNT/jobs"
  assert_equal "$(within grep . {draft,rejected,submitting,live,ended,sweep,sweep/tasks/{0,1}}/status -h | xargs)" \
    'DRAFT REJECTED SUBMITTING RUNNING FAILED FAILED COMPLETED FAILED'
  assert_equal "$(within cat draft/notes.txt ended/spec.yaml)" $'some notes\ncommand: exit 3'
  assert_contains "$(within cat rejected/error)" 'unknown key'
  assert_equal "$(within jq -c '[.id, .exit_code]' ended/info.json)" '["2",3]'
  assert_contains "$(within cat live/events)" 'RUNNING on n'
  run -1 within rmdir live
  assert_contains "$output" 'not permitted'
  cd "$MNT"
  assert_equal "$(within cat history/2026-12-25/removed-4/status by-id/4/spec.yaml)" $'COMPLETED\ncommand: "true"'

  mend_now cut
  assert_once submitting
}

# bats test_tags=link:libssh2
@test "a journal of the first format keeps its folders, links, later edits and kept details" {
  install -D -m 600 "$TOP/tests/mount/journals/format-1-files.db" "$STATE/journal.db"
  allow_stderr 'warning: mounting offline'
  relay_start
  relay_cut
  mount_cluster "state=$STATE"
  for job in jobs/{draft,edited,waiting} history/2026-12-25/edited-1; do
    seq 3000 | within cmp - "$job/link"
    printf 'a\0\377' | within cmp - "$job/"$'caf\xe9'
    assert_equal "$(within stat -c '%a %F' "$job"/{run.sh,void} | xargs)" '750 regular file 755 directory'
  done
  assert_equal "$(within cat jobs/{draft,edited}/empty history/2026-12-25/edited-1/empty)" third
  assert_matches "$(within cat jobs/edited/diagnosis)" 'second.*broken'
  assert_contains "$(within cat jobs/edited/usage)" '512 MiB'
}
