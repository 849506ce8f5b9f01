#!/usr/bin/env bats
# A project's way to the cluster, and its results' way back.
# shellcheck disable=SC2016,SC2088
load ../harness/harness
load jobs

setup() {
  P=$HOME/bert R=$REMOTE_HOME/.slurmfs/projects/bert
  mkdir "$P"
  echo monday >"$P/version"
  echo 'mkdir results; cp version results/; cp version "$SLURMFS_OUT/model"; echo "ran $(cat version)"' >"$P/train.sh"
}

files() { # FOLDER
  find "$1" -type f ! -name '.slurmfs-*' -printf '%P\n' | LC_ALL=C sort | xargs
}

# bats test_tags=links
@test "a project edited after the save runs as it was, and its results are there when wait returns" {
  echo '*.log' >"$P/.gitignore" && touch "$P/old.log"
  git -C "$P" init -q && git -C "$P" add . && git -C "$P" -c user.name=t -c user.email=t@example.org commit -qm one
  mount_cluster
  within mkdir jobs/{first,second}
  # With nothing but the shell between the close and the edit.
  within bash -c 'echo "$1" >jobs/first/spec.yaml; echo tuesday >"$0/version"' "$P" \
    '{sync: ~/bert, command: sh train.sh, fetch: {paths: [results]}, hold: true}'
  submit second <<<'{sync: ~/bert, command: sh train.sh; ls -A, fetch: true}'
  echo wednesday >"$P/version"
  assert_equal "$(within cat jobs/second/wait)" COMPLETED
  assert_equal "$(within cat jobs/second/stdout | xargs)" 'ran tuesday .gitignore results train.sh version'

  within tee jobs/first/ctl <<<release
  assert_equal "$(within cat jobs/first/wait)" COMPLETED
  id=$(job_id first)
  run=$P/slurm-runs/first-$id
  assert_equal "$(files "$run")" ".gitignore info.json out/model results/version slurm-$id.err slurm-$id.out spec.yaml"
  assert_equal "$(cat "$run"/{results/version,out/model,*.out} | xargs)" 'monday monday ran monday'
  assert_equal "$(job_field first commit)" "$(git -C "$P" rev-parse HEAD)"
  assert_equal "$(job_field first dirty) $(job_field second dirty)" 'false true'
}

@test "the results of a job that ended while unmounted come at the next mount, once, and do not go back" {
  mount_cluster
  submit late <<<'{sync: ~/bert, command: sh train.sh; exit 3, fetch: {paths: results, to: runs}, hold: true}'
  id=$(job_id late)
  unmount_cluster
  remote scontrol release "$id"
  await_output FAILED slurm_state "$id"
  mount_cluster
  await_output monday cat "$P/runs/results/version"
  assert_equal "$(within cat jobs/late/wait)" FAILED

  rm "$P/runs/out/model"
  remount_cluster
  within tee ctl <<<'sync ~/bert'
  assert_equal "$(remote ls "$R" | xargs)" 'train.sh version'
  [[ ! -e $P/runs/out/model ]]
}

@test "jobs saved together share one transfer, whose progress shows while the mount stays responsive" {
  head -c 1M /dev/urandom >"$P/weights"
  wrap rsync <<<'echo >>~/transfers; until [ -e ~/go ]; do sleep 0.2; done; exec "$REAL" "$@"'
  mount_cluster timeout=60
  for name in a b c; do
    submit $name <<<'{sync: ~/bert, command: sh train.sh}'
  done
  await within grep -E '^transfer: +syncing: [0-9]+% of ' jobs/a/info
  await within grep -E '^transfer: +syncing' jobs/c/info
  assert_equal "$(within cat jobs/{a,b,c}/status | xargs)" 'SUBMITTING SUBMITTING SUBMITTING'
  submit plain <<<'command: echo meanwhile'
  await_output meanwhile within cat jobs/plain/stdout
  within rm -r jobs/b

  remote touch go
  assert_equal "$(within cat jobs/{a,c}/wait jobs/{a,c}/stdout | xargs)" 'COMPLETED COMPLETED ran monday ran monday'
  assert_equal "$(remote grep -c '' transfers) $(slurm_jobs | wc -l)" '1 3'
  assert_equal "$(job_field c transfer)" null
}

@test "ctl syncs without submitting, and fetches from a running job without overwriting a newer file" {
  mount_cluster
  within tee ctl <<<'sync ~/bert'
  assert_equal "$(remote cat "$R/version") $(slurm_jobs)" 'monday '
  refute within tee ctl <<<'sync ~/absent'
  within grep -q 'absent.*No such file' events

  remote_write "$R/version" <<<'edited there'
  remote touch -d tomorrow "$R/version"
  submit a <<<'{sync: {from: ~/bert, in_place: true}, command: sh train.sh; sleep 600, fetch: [results]}'
  await_output 'ran edited there' within cat jobs/a/stdout
  remote test -f "$R/results/version"
  within tee jobs/a/ctl <<<fetch
  run=$P/slurm-runs/a-$(job_id a)
  assert_equal "$(<"$run/results/version")" 'edited there'
  echo mine >"$run/results/version"
  within tee jobs/a/ctl <<<$'fetch\nfetch ~/else where'
  assert_equal "$(cat "$run/results/version" ~/else\ where/results/version)" $'mine\nedited there'
  within grep -q 'kept 1 newer' jobs/a/events
  refute within tee jobs/a/ctl <<<"fetch $MNT/jobs/a"
  within grep -q 'overlaps the mount' jobs/a/events
}

@test "an array with a cancelled task is fetched, and so is a job that was requeued during its fetch" {
  wrap rsync <<<'case "$*" in *--sender*) touch ~/sending; until [ -e ~/go ]; do sleep 0.2; done ;; esac; exec "$REAL" "$@"'
  mount_cluster timeout=60
  submit twice <<'END'
command: echo "run ${SLURM_RESTART_COUNT:-0}" >"$SLURMFS_OUT/run${SLURM_RESTART_COUNT:-0}"
fetch: {to: ~/twice}
END
  await_status twice COMPLETED
  await remote test -e sending
  within tee jobs/twice/ctl <<<requeue
  remote touch go

  submit array <<<'{array: 0-2, hold: true, command: echo $SLURM_ARRAY_TASK_ID, fetch: {to: ~/array}}'
  within tee jobs/array/tasks/2/ctl <<<cancel
  within tee jobs/array/ctl <<<release
  assert_equal "$(within cat jobs/{array,twice}/wait | xargs)" 'CANCELLED COMPLETED'
  assert_equal "$(cat ~/array/*.out ~/twice/out/run1 | xargs)" '0 1 run 1'
}

@test "of the jobs that are watched from their save, one gets its copy before it starts" {
  mount_cluster
  for name in alone watched second; do
    submit "$name" <<<'{sync: ~/bert, command: sh train.sh, begin: now+1hour}'
    within cat "jobs/$name/id"
    [[ $name == alone ]] || within cat "jobs/$name/stdout"
  done
  await remote sh -c 'test -w .slurmfs/watched-*/project/version'
  assert_no_output remote sh -c 'find .slurmfs/alone-*/project .slurmfs/second-*/project -mindepth 1'
}

@test "a sync that fails submits nothing, and says why" {
  mkdir -p ~/copy/bert
  head -c 3M /dev/zero >"$P/weights.bin"
  mount_cluster
  rejected 'weights.bin' <<<'{sync: {from: ~/bert, max_size: 1M}, command: x}'
  rejected 'absent*No such file' <<<'{sync: ~/absent, command: x}'
  rejected 'the mount' <<<"{sync: $MNT/jobs, command: x}"
  rejected 'data/wiki does not exist' <<<'{sync: ~/bert, requires: [train.sh, data/wiki], command: x}'
  rejected "belongs to $P" <<<'{sync: ~/copy/bert, command: x}'
  head -c 1M /dev/urandom >"$P/version"
  wrap rsync <<<'echo "Disk quota exceeded" >&2; exit 11'
  rejected 'nothing was submitted*quota' <<<'{sync: ~/bert, command: x}'
  assert_no_output slurm_jobs
}

# bats test_tags=remote
@test "files keep their modes and get a setgid folder's group, where ACLs and rsync's compression are refused" {
  admin install -d -m 2770 -o "$CLUSTER_USER" -g users "$REMOTE_HOME/.slurmfs"
  # The faults: rsync 3.1 with the system's zlib, and cp from NFSv4.
  wrap rsync <<<'case "$2 $3" in -[!-]*z*e.* | *" -"[!-]*z*e.*)
    echo "rsync: This rsync lacks old-style --compress due to its external zlib." >&2; touch ~/refused; exit 1 ;; esac
    exec "$REAL" "$@"'
  wrap cp <<<'case "$*" in *--preserve=*mode*) echo "cp: preserving permissions: Operation not supported" >&2; exit 1 ;; esac
    exec "$REAL" "$@"'
  install -D -m 755 /dev/null "$P/bin/tool"
  mount_cluster
  within mkdir -p jobs/a/beside
  within install -m 750 /dev/null jobs/a/beside/tool
  within tee jobs/a/spec.yaml <<'END'
sync: ~/bert
fetch: {paths: version}
command: |
  touch {bin,"$SLURMFS_JOB_DIR"/beside}/new
  stat -c '%a' {bin,"$SLURMFS_JOB_DIR"/beside}/tool
  stat -c '%G' {bin,"$SLURMFS_JOB_DIR"/beside}/new
END
  assert_equal "$(within cat jobs/a/{wait,stdout} | xargs)" 'COMPLETED 755 750 users users'
  assert_equal "$(cat "$P"/slurm-runs/a-*/version)" monday
  remote test -e refused
}

@test "a fetch repeats while the job runs, leaves out what is excluded, describes the run, and stays out of git" {
  git -C "$P" init -q && git -C "$P" add . && git -C "$P" -c user.name=t -c user.email=t@example.org commit -qm one
  mkdir ~/mine
  echo mine >~/mine/spec.yaml
  mount_cluster "$FAST_POLL"
  submit a <<'END'
sync: ~/bert
array: 0-1
fetch: {paths: [info.json], exclude: ["*.ckpt", cache/], every: 5s}
command: |
  mkdir "$SLURMFS_OUT/cache"; touch "$SLURMFS_OUT"/{cache/part,big.ckpt}
  echo early >"$SLURMFS_OUT/loss"
  until [ -e ~/go ]; do sleep 0.2; done
  echo later on >"$SLURMFS_OUT/loss"; echo "[LLM] done"
  echo result >info.json; touch -d yesterday info.json
END
  run=$P/slurm-runs/a-$(job_id a)
  await_status a RUNNING
  await_output $'early\nearly' cat "$run"/out/{0,1}/loss
  await_output RUNNING jq -r .state "$run/info.json"
  assert_no_output git -C "$P" status --porcelain

  remote touch go
  assert_equal "$(within cat jobs/a/wait)" COMPLETED
  assert_equal "$(files "$run/out") $(cat "$run"/{out/0/loss,info.json} | xargs)" '0/loss 1/loss later on result'
  within cmp jobs/a/spec.yaml "$run/spec.yaml"
  assert_equal "$(grep -c 'COMPLETED.*done' "$run/tasks.tsv")" 2
  within grep -q '4 excluded' jobs/a/events

  rm "$run/.gitignore"
  within tee jobs/a/ctl <<<$'fetch\nfetch ~/mine'
  assert_absent {"$run",~/mine}/.gitignore
  assert_equal "$(cat ~/mine/spec.yaml "$run/info.json" | xargs)" 'mine result'
  rejected 'every*5s to 30d' <<<'{sync: ~/bert, command: x, fetch: {every: often}}'
}

# bats test_tags=ssh_links
@test "sync, fetch and shell use the mount's login, and where they cannot, one refusal stops them all" {
  logins_at() { # NAME
    as_root grep -cE '^(Accepted|(Connection (closed|reset) by|Disconnect(ed from|ing)) authenticating)' \
      "$CLUSTER_DIR/log/$CLUSTER_USER-$1.log"
  }
  head -c 5M /dev/urandom >"$P/weights"
  start_sshd counted
  HOST=cluster-counted mount_cluster "$FAST_POLL"
  submit a <<<'{sync: ~/bert, command: cp weights "$SLURMFS_OUT/", fetch: true}'
  assert_equal "$(within cat jobs/a/wait)" COMPLETED
  cmp "$P/weights" "$P"/slurm-runs/a-*/out/weights
  prints "$CLUSTER_USER" within ./shell whoami
  prints 1 logins_at counted
  unmount_cluster

  remote_write banner <<<'Welcome to the cluster'
  remote_write keys <<<"$(ssh-keygen -yf "$SANDBOX/ssh/id_ed25519")"
  start_sshd full 'MaxSessions 3' "AuthorizedKeysFile $REMOTE_HOME/keys" "Banner $REMOTE_HOME/banner"
  HOST=cluster-full mount_cluster "$FAST_POLL"
  submit b <<<'{command: touch "$SLURMFS_OUT/model", hold: true, fetch: {to: ~/to}}'
  job_id b
  remote mv keys withdrawn
  within tee jobs/b/ctl <<<release
  await_status b COMPLETED
  await_output offline connection_field state
  assert_contains "$(connection_field error)" 'login was refused'
  refute within grep Welcome connection events
  refute within tee jobs/b/ctl <<<fetch
  prints 2 logins_at full
  remote mv withdrawn keys
  within tee ctl <<<reconnect
  await_output COMPLETED within cat jobs/b/wait
  [[ -e ~/to/out/model ]]
}
