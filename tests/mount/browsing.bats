#!/usr/bin/env bats
# What file managers, indexers and other programs that only look get from the mount.
load ../harness/harness
load saving

watch_folders() { # FOLDER...: their events go to ~/seen
  within ls -l "$@" >/dev/null
  inotifywait -m -e create,delete,modify,attrib --format '%e %w%f' "${@/#/$MNT/}" >"$HOME/seen" 2>"$HOME/watching" 3>&- &
  WATCHER=$!
  await grep -q established "$HOME/watching"
}

await_event() { # KINDS PATH
  await grep -qxE "($1)(,ISDIR)? $MNT/$2" "$HOME/seen"
}

@test "a watcher hears of new, changed and departed jobs, and by-state follows them" {
  count_calls
  mount_cluster
  spec mine | submit mine
  mine=$(job_id mine)
  watch_folders jobs jobs/mine by-state/{failed,pending,cancelled}

  id=$(remote sbatch --parsable -H -J other --wrap true)
  await_event CREATE "jobs/other-$id"
  await_event CREATE "by-state/pending/other-$id"
  assert_equal "$(within ls by-state/pending)" $'mine\n'"other-$id"

  python3 -c 'import os, time; os.open("by-state/pending/mine", os.O_PATH | os.O_NOFOLLOW); print(flush=True); time.sleep(99)' \
    >"$HOME/holding" 3>&- &
  holder=$!
  await test -s "$HOME/holding"
  remote scancel "$mine"
  echo refresh >ctl
  await_event 'MODIFY|ATTRIB' jobs/mine/status
  await_event 'MODIFY|ATTRIB' jobs/mine
  await_event DELETE by-state/pending/mine
  kill "$holder"
  await_event CREATE by-state/cancelled/mine
  assert_equal "$(within cat by-state/cancelled/mine/status)" CANCELLED
  assert_absent by-state/pending/mine

  within cat jobs/mine/wait
  refute submit mine <<<'colour: red'
  await_event CREATE jobs/mine/error
  await_event DELETE jobs/mine/id
  await_event CREATE by-state/failed/mine
  within mv jobs/mine jobs/renamed
  await_event DELETE by-state/failed/mine
  await_event CREATE by-state/failed/renamed

  remote scancel "$id"
  within cat "jobs/other-$id/wait"
  echo clean >ctl
  await_event DELETE "jobs/other-$id"
  await_event DELETE "by-state/cancelled/other-$id"
  assert_equal "$(within ls jobs)" renamed
  assert_equal "$(calls scancel) $(calls sbatch)" '0 1'
}

@test "what is repeated for watchers spares a new job of the same name, and another disk at the same path" {
  mount_cluster
  for name in a b; do
    spec old | submit "$name"
    job_id "$name"
    end_job "$name"
  done
  watch_folders jobs
  helper=$(pgrep -P "$DAEMON_PID" -x slurmfs-notify)

  kill -STOP "$helper"
  echo clean >ctl
  spec new | submit a
  job_id a
  kill -CONT "$helper"
  await_event DELETE jobs/b
  assert_status a PENDING

  end_job a
  exec 7>ctl
  cd "$HOME"
  as_root mount -t tmpfs -o "uid=$UID" disk "$MNT"
  mkdir -p "$MNT/jobs/a"
  echo clean >&7
  exec 7>&-
  # Nothing is to happen, so there is nothing to wait for.
  sleep 3
  assert_equal "$(cd "$MNT" && find . -mindepth 1)" $'./jobs\n./jobs/a'
  as_root umount "$MNT"
  kill "$WATCHER"
}

@test "archivers, searches and sniffers finish, submit nothing, and cost no Slurm call per job" {
  count_calls
  mount_cluster poll=30
  began=$EPOCHSECONDS
  for i in {1..20}; do spec "j$i" | submit "j$i"; done
  for i in {1..20}; do job_id "j$i"; done
  spec array 'array: 0-49' | submit array
  submit ended <<<'command: echo needle'
  spec draft 'dry_run: true' | submit draft
  refute submit rejected <<<'colour: red'
  job_id array
  await_output COMPLETED slurm_state "$(job_id ended)"
  echo refresh >ctl
  within cat jobs/ended/wait jobs/draft/status
  jobs=$(submitted) before=$(calls)

  within ls -lR . >/dev/null
  within du -s .
  assert_equal "$(within grep -rlx needle jobs | grep stdout)" jobs/ended/stdout
  # 1 means that a file changed, as `info` does with its age.
  within tar -cf "$HOME/all.tar" . || (($? == 1))
  assert_equal "$(tar -xOf "$HOME/all.tar" ./jobs/ended/{status,stdout})" $'COMPLETED\nneedle'
  within rsync -a . "$HOME/copy"
  assert_equal "$(cat "$HOME"/copy/jobs/ended/{status,stdout})" $'COMPLETED\nneedle'
  spec j1 | cmp - "$HOME/copy/jobs/j1/spec.yaml"
  GIO_USE_VFS=local within gio info -a standard::content-type jobs/*/* >/dev/null
  (($(calls) - before < 20)) || fail "$(($(calls) - before)) Slurm calls"
  assert_equal "$(submitted)" "$jobs"

  assert_matches "$(within df --output=fstype,avail -BM . | tail -n 1)" '^fuse.slurmfs +256M$'
  assert_equal "$(within stat -c %s jobs/ended/{status,stdout})" $'10\n7'
  for time in $(within stat -c %Y jobs jobs/ended{,/status,/stdout,/spec.yaml}); do
    ((time >= began && time <= EPOCHSECONDS)) || fail "a time of $time, having begun at $began"
  done
}

@test "generated files are never torn, with 64 readers at once" {
  mount_cluster
  within mkdir jobs/a
  refute submit a <<<'k0k: 1'
  within python3 -IS - <<'END'
import contextlib, json, os, re, threading

stop, problems, versions = threading.Event(), [], set()

def read(path):
    while not stop.is_set():
        try:
            with open(path, "rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                text = b"".join(iter(lambda: file.read(97), b""))
            assert len(text) == size
            if path.endswith(".json"):
                json.loads(text)
            else:
                assert re.fullmatch(rb"spec.yaml:\d+:1: [^\n]*\n", text)
                versions.add(text)
        except Exception as error:
            problems.append((path, error))
        stop.wait(0.02)

paths = ["queue.json", "jobs/a/info.json", "jobs/a/error", "jobs/a/error"] * 16
readers = [threading.Thread(target=read, args=[path]) for path in paths]
for reader in readers:
    reader.start()
for turn in range(60):
    with contextlib.suppress(OSError), open("jobs/a/spec.yaml", "w") as spec:
        spec.write("\n" * turn + "k" + "x" * (turn * 7 % 30) + ": 1\n")
    os.mkdir(f"jobs/d{turn}")
stop.set()
for reader in readers:
    reader.join()
assert not problems and len(versions) > 10, (problems[:5], len(versions))
END
}

@test "a child's exit does not fail a call that waits for a slow cluster, and a kill still ends it" {
  mount_cluster poll=1,timeout=60
  within ls jobs
  wrap squeue <<<'while [ -e ~/slow ]; do touch ~/stuck; sleep 0.1; done; exec "$REAL" "$@"'
  remote touch slow
  timeout 2 tail -f events >/dev/null || :
  await remote test -e stuck
  id=$(remote sbatch --parsable -H -J unseen --wrap true)
  # Unlike Python, bash does not repeat a call after EINTR.
  stat_among_children() { # PATH
    exec bash -c 'sleep 1.5 & [[ -d $0 ]] && echo found' "$MNT/$1"
  }

  sleep 1.1
  stat_among_children "jobs/unseen-$id" >"$HOME/patient" 3>&- &
  patient=$!
  bash -c 'sleep 1.5 & echo by-id/*' 3>&- &
  impatient=$!
  sleep 3
  kill -TERM "$impatient"
  PATIENCE=30 await has_ended "$impatient"
  remote rm slow
  wait "$patient"
  assert_equal "$(<"$HOME/patient")" found
}

# bats test_tags=remote
@test "on_change runs for each change of state, with the values as text, and once for an array" {
  cat >"$HOME/.cluster.yaml" <<'END'
servers:
  cluster:
    on_change: echo "$SLURMFS_JOB|$SLURMFS_ID|$SLURMFS_STATE|$SLURMFS_EXIT_CODE|$(cat "$SLURMFS_PATH/id")" >>changes
END
  mount_cluster
  name='a $(touch b); c'
  submit "$name" <<<'command: exit 3'
  submit array <<<$'command: "true"\narray: 0-3'
  id=$(job_id "$name") array=$(job_id array)
  await grep -qxF "$name|$id|FAILED|3|$id" "$HOME/changes"
  await grep -q "^array|$array|COMPLETED|" "$HOME/changes"
  unmount_cluster
  assert_equal "$(grep -c '|COMPLETED|' "$HOME/changes")" 1
  assert_equal "$(grep -c '^array|.*|SUBMITTING|' "$HOME/changes")" 1
  assert_absent "$HOME/b"
}
