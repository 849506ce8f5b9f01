#!/usr/bin/env bats
# Removing a job cancels it, once, and deletes nothing on the cluster.
load ../harness/harness
load saving

remove_rm() { within rm -r "$1"; }
remove_terminal() { within script -qec "rm -r $1" /dev/null </dev/null; }
remove_rmdir() { within rmdir "$1"; }
remove_find() { within find "$1" -delete; }
remove_rmtree() { within python3 -IS -c 'import shutil, sys; shutil.rmtree(sys.argv[1])' "$1"; }
remove_gio() { GIO_USE_VFS=local within gio remove "$1"; }
remove_mv() { within mv "$1" "$HOME/"; }

submit_with_files() { # NAME [LINE...]
  within mkdir -p "jobs/$1/src/deep"
  echo code >"jobs/$1/src/deep/train.py"
  spec "$@" >"jobs/$1/spec.yaml"
  job_id "$1"
}

@test "rm -r cancels a job whose files change after it has listed them" {
  mount_cluster
  wrap sbatch <<<'until [ -e ~/answer ]; do sleep 0.1; done; exec "$REAL" "$@"'
  submit late <<<'{command: "true", array: 0-2, hold: true}'
  mkfifo ~/answers
  within rm -ri jobs/late <~/answers 2>~/questions 3>&- &
  exec {answers}>~/answers
  printf 'y\ny\n' >&"$answers"
  await grep -q "late/info'" ~/questions
  remote touch answer
  id=$(job_id late)
  # An array has no stdout of its own.
  assert_absent jobs/late/stdout
  printf 'y\n%.0s' {1..50} >&"$answers"
  wait $!
  assert_absent jobs/late
  await_output '' remote squeue -h -j "$id"
}

@test "each way to remove a directory cancels with one scancel, and leaves the cluster's files" {
  count_calls
  mount_cluster
  remote_write results/model <<<precious
  count=0
  for way in rm terminal rmdir find rmtree gio mv array; do
    if [[ $way == array ]]; then
      id=$(submit_with_files array 'workdir: ~/results' 'array: 0-4')
      remove_rm jobs/array
    else
      id=$(submit_with_files "$way" 'workdir: ~/results')
      "remove_$way" "jobs/$way"
    fi
    assert_equal "$way $(calls scancel)" "$way $((++count))"
    assert_equal "$(slurm_state "$id")" CANCELLED
    assert_absent "jobs/$way"
    assert_equal "$(within cat history/*/"$way-$id"/{status,src/deep/train.py})" $'CANCELLED\ncode'
  done
  assert_no_output within ls jobs
  assert_equal "$(remote cat results/model)" precious
  assert_equal "$(remote find .slurmfs -name train.py | wc -l)" "$count"
}

@test "unlinking a job's files does nothing, its working directory is out of reach, and Trash is refused" {
  count_calls
  mount_cluster
  remote_write results/sub/model <<<precious
  id=$(submit_with_files a 'workdir: ~/results')
  before=$(within find jobs/a)
  within find jobs/a -mindepth 1 -delete
  assert_equal "$(within find jobs/a)" "$before"
  assert_equal "$(within cat jobs/a/work/sub/model)" precious
  refute within rm -rf jobs/a/*/
  refute within rm -f jobs/a/work/sub/model
  refute within mv jobs/a/work/sub "$HOME/"
  assert_equal "$(remote cat results/sub/model)" precious

  GIO_USE_VFS=local refute within gio trash jobs/a
  refute within mkdir ".Trash-$UID"
  refute within mkdir "jobs/.Trash-$UID"
  assert_status a PENDING
  assert_equal "$(calls scancel)" 0

  echo 'an ended job, and then its place in history'
  end_job a
  within rm jobs/a/{spec.yaml,stdout,src/deep/train.py}
  assert_equal "$(within find jobs/a)" "${before/STATE-PENDING/STATE-CANCELLED}"
  within rm -r jobs/a
  refute within rm -r history/*/"a-$id"
  within grep -qx 'comment: a' history/*/"a-$id"/spec.yaml
  assert_equal "$(calls scancel)" 1

  echo 'a draft really loses its files'
  within mkdir -p jobs/d/src
  echo x | within tee jobs/d/{x,src/y}
  refute submit d <<<'colour: red'
  refute within rmdir jobs/d/src
  within rm -r jobs/d/{x,src,spec.yaml}
  assert_absent jobs/d/{x,src,spec.yaml}
  within rm -r jobs/d
  within mkdir jobs/d
  assert_no_job d DRAFT
}

@test "a removal that is refused, by Slurm or by protection, leaves the directory whole" {
  mount_cluster
  id=$(submit_with_files a)
  before=$(within find jobs/a)
  for fault in 'echo "scancel: error: Kill job error on job id $1: Access/permission denied" >&2; exit 1' 'exit 127'; do
    wrap scancel <<<"$fault"
    refute within rm -r jobs/a
    assert_equal "$(within find jobs/a)" "$before"
    assert_status a PENDING
  done
  within grep -q 'permission denied' jobs/a/events
  unwrap scancel

  array=$(submit_with_files p 'protect: true' 'array: 0-1')
  for path in jobs/p jobs/p/tasks/0; do
    run -1 within rm -r "$path"
    assert_contains "$output" 'Operation not permitted'
  done
  within test -s jobs/p/src/deep/train.py
  prints 'False False' within python3 -IS -c 'import os, shutil
for folder in "jobs/p", "jobs/p/tasks/0":
    shutil.rmtree(folder, ignore_errors=True)
os.listdir("jobs/p"), os.unlink("jobs/p/info.json")
print(os.path.lexists("jobs/p/STATE-COMPLETED"), os.path.lexists("jobs/p/tasks/1/error"))'
  assert_equal "$(slurm_state "$array")" PENDING
  echo unprotect >jobs/p/ctl
  within rm -r jobs/p/tasks/0
  assert_equal "$(slurm_state "${array}_1")" PENDING
  within rm -r jobs/{a,p}
  assert_no_output remote squeue -h --me
}

@test "a removal that gets no answer fails, and events says that the outcome is unknown" {
  mount_cluster timeout=5
  submit_with_files a
  wrap scancel <<<'exec sleep 600'
  refute within rmdir jobs/a
  await grep -q 'outcome is unknown' jobs/a/events
  within test -s jobs/a/src/deep/train.py
}

@test "a job that is removed on its way to Slurm is cancelled when it turns up" {
  mount_cluster
  wrap sbatch <<<'touch ~/entered; until [ -e ~/go ]; do sleep 0.1; done; exec "$REAL" "$@"'
  spec a | submit a
  await remote test -e entered
  assert_status a SUBMITTING
  within rm -r jobs/a
  assert_no_output within ls jobs
  remote touch go
  await_output CANCELLED remote squeue -h -t all --me -o %T
  assert_no_output within ls jobs
}

@test "offline, a save waits and can be withdrawn, one with sync is rejected, and a removal fails" {
  relay_start
  mount_cluster
  submit_with_files live
  relay_cut
  await grep -q '^state: offline' connection
  spec waits | submit waits
  spec withdrawn | submit withdrawn
  assert_status waits SUBMITTING
  assert_status withdrawn SUBMITTING
  within rm -r jobs/withdrawn
  mkdir "$HOME/project"
  spec synced 'sync: ~/project' | submit synced || :
  assert_no_job synced REJECTED
  within grep -q offline jobs/synced/error
  refute within rm -r jobs/live
  within test -s jobs/live/src/deep/train.py

  relay_start
  echo reconnect >ctl
  await_status waits PENDING
  assert_status live PENDING
  assert_equal "$(submitted)" 'live:live waits:waits'
}

@test "an unmount right after a save or a removal is not busy and loses neither" {
  at_once() { # COMMAND
    cd "$HOME" || return
    within bash -ec "$1"'; fusermount3 -u "$0"' "$MNT"
    remount_cluster
  }
  mount_cluster
  spec saved >"$HOME/spec"
  for round in 1 2; do
    at_once "ls \$0/jobs; mkdir \$0/jobs/echo$round; echo \"\$(<spec)\" >\$0/jobs/echo$round/spec.yaml"
    job_id "echo$round"
    at_once "mkdir \$0/jobs/cp$round; cp spec \$0/jobs/cp$round/spec.yaml"
    job_id "cp$round"
    at_once "ls -lR \$0/jobs \$0/by-state; rm -r \$0/jobs/*; sleep 0.$((round - 1))"
    assert_no_output within ls jobs
  done
  assert_equal "$(submitted)" "$(echo {echo1,cp1,echo2,cp2}:saved)"
  assert_no_output remote squeue -h --me
}
