#!/usr/bin/env bats
# Seeing and freeing the space in stage_dir.
# shellcheck disable=SC2016,SC2088
load ../harness/harness
load jobs

setup() {
  P=$HOME/bert S=$REMOTE_HOME/.slurmfs
  mkdir "$P"
  echo monday >"$P/version"
}

run_job() { # NAME <SPEC
  submit "$1"
  assert_equal "$(within cat "jobs/$1/wait")" COMPLETED
}

folders() { # the jobs that still have one
  remote ls "$S" | sed -n 's/-2[0-9]*-[0-9]*-[0-9a-f]*$//p' | xargs
}

refused() { # NAME LINE CAUSE
  refute within tee "jobs/$1/ctl" <<<"$2"
  assert_contains "$(within tail -n 1 "jobs/$1/events")" "$3"
}

@test "purge deletes an ended job's folder, and says so wherever that was shown" {
  mount_cluster "$FAST_POLL"
  within mkdir jobs/a
  head -c 20M /dev/urandom | within tee jobs/a/input >/dev/null
  run_job a <<<'{sync: ~/bert, command: echo ran; mkdir __pycache__; touch __pycache__/x}'
  assert_equal "$(within cat jobs/a/stdout)" ran
  within tee jobs/a/ctl <<<'purge dry'
  assert_equal "$(folders) $(job_field a purged)" 'a null'
  within tee jobs/a/ctl <<<purge
  prints '' folders
  for _ in mounted remounted; do
    assert_matches "$(within cat jobs/a/{status,info,stdout,stderr})" '^COMPLETED.*purged: +2.*log is gone.*log is gone'
    within grep -q sync jobs/a/spec.yaml
    assert_absent jobs/a/{input,work,out}
    remount_cluster "$FAST_POLL"
  done
  (($(du -sk "$XDG_STATE_HOME/slurmfs" | cut -f 1) < 5000))
  refused a requeue 'was purged'
  refused a 'fetch ~/to' 'was purged'
  within tee jobs/a/ctl <<<resubmit
  assert_equal "$(within cat jobs/a/{wait,stdout} | xargs)" 'COMPLETED ran'
}

@test "purge spares what is live, protected or needed, and results that were never fetched unless it is forced" {
  mount_cluster "$FAST_POLL"
  submit out <<<'command: echo 1 >"$SLURMFS_OUT/model"; touch -d 2001-01-01 "$SLURMFS_OUT/model"'
  submit fetched <<<'{sync: ~/bert, command: echo 1 | tee a.csv >"$SLURMFS_OUT/model", fetch: ["*.csv"]}'
  submit partly <<<'{sync: ~/bert, command: mkdir sub; echo 1 | tee a.csv >sub/b.csv, fetch: ["*.csv"]}'
  submit excluded <<<'{command: touch "$SLURMFS_OUT/big.ckpt", fetch: {to: ~/to, exclude: "*.ckpt"}}'
  submit edited <<<'{sync: ~/bert, command: echo result >>version}'
  submit kept <<<'{command: "true", protect: true}'
  submit first <<<'command: "true"'
  submit live <<<'{command: "true", hold: true, after: first}'
  assert_equal "$(within cat jobs/{out,fetched,partly,excluded,edited,kept,first}/wait | sort -u)" COMPLETED
  refused out purge 'never fetched, such as'
  refused partly purge sub/b.csv
  late=$(job_field fetched staging_dir)/out/late
  remote touch "$late"
  refused fetched purge out/late
  remote rm "$late"
  refused kept 'purge force' protected
  refused first 'purge force' 'the live job live needs it'
  refused live 'purge force' 'has not ended'
  for line in purge 'purge older=14' 'purge older=1d now'; do refute within tee ctl <<<"$line"; done

  all='edited excluded fetched first kept live out partly'
  within tee ctl <<<$'purge older=1h force\npurge older=0s force dry'
  assert_equal "$(folders)" "$all"
  within grep 'purge dry: 5 jobs would go, and 2 would be spared' events
  within tee ctl <<<$'clean\npurge older=0s'
  assert_equal "$(folders)" "${all/fetched /}"
  assert_equal "$(remote ls "$S/code" | wc -l)" 1
  within tee ctl <<<'purge older=0s force'
  assert_equal "$(folders)" 'first kept live'
  assert_no_output remote ls "$S/code"
  run_job again <<<'{sync: ~/bert, command: grep monday version}'
}

@test "purge drops the images and refused submissions that no job uses" {
  mount_cluster "$FAST_POLL"
  rejected 'nvalid partition' <<<'{command: x, partition: none}'
  submit user <<<"{command: ls $S/images/used-0123456789ab.sqsh, hold: true}"
  job_id user
  remote mkdir -p "$S"/{images,notes,code/llama.cpp,environments/py3.11}
  remote touch "$S"/images/{{used,unused}-0123456789ab.x86_64.sqsh,own-24.01.sqsh} "$S/notes/file"
  remote sh -c 'touch -d "3 days ago" "$0"/images/* "$0"/*/.slurmfs' "$S"
  remote touch "$S/images/new-0123456789ab.x86_64.sqsh"
  within tee ctl <<<'purge older=2d'
  assert_equal "$(folders) $(remote ls "$S"/{code,environments,images,notes} | grep -v : | xargs)" \
    'user llama.cpp py3.11 new-0123456789ab.x86_64.sqsh own-24.01.sqsh used-0123456789ab.x86_64.sqsh file'
}

@test "cluster/storage agrees with du, tells the quota, and measures an ended job once" {
  wrap quota <<<'printf "%s\n" "Disk quotas for user u (uid 1):" "Filesystem blocks quota limit grace files quota limit grace" \
    "/dev/home 9500* 10000 20000 0 17 0 500 0"'
  wrap find <<<'echo "$*" >>~/walks; exec "$REAL" "$@"'
  head -c 300K /dev/urandom >"$P/weights"
  mount_cluster "$FAST_POLL"
  run_job a <<<'{sync: ~/bert, command: head -c 2M /dev/urandom >"$SLURMFS_OUT/model"}'
  await_output 2 remote sh -c 'stat -c %h "$0"/a-*/project/weights' "$S"
  remote mkdir -p "$S/not-ours/deep"
  within ls -lR cluster >/dev/null
  refute remote grep -e '%y' walks

  json=$(within cat cluster/storage.json)
  expected=$(remote sh -c 'cd "$0" && du -ck code/* projects/* a-* | tail -n 1 | cut -f 1' "$S")
  assert_equal "$(jq .bytes <<<"$json")" $((expected * 1024))
  assert_equal "$(jq -r '[.items[] | .kind] | sort | join(" ")' <<<"$json")" 'code job project'
  assert_equal "$(jq -c '[.items[0].job, .room[0][]]' <<<"$json")" '["jobs/a","quota",9728000,10240000,17,500]'
  assert_matches "$(within cat cluster/storage)" 'Your quota: 9.3 MiB of 9.8 MiB and 17 of 500 files.*job +2.. MiB'
  submit b <<<'{command: x, hold: true}'
  await within grep -q jobs/b cluster/storage
  within grep -q jobs/a cluster/storage
  assert_equal "$(remote grep -c -e './a-2.*%y' walks) $(remote grep -c not-ours walks || :)" '1 0'

  assert_matches "$(within slurmfs --check "$HOST" -F "$SSH_CONFIG")" 'note +room +your quota of .* is 95 % full'
  remote tee -a .profile <<<"export SCRATCH=$S/not-ours"
  assert_contains "$(within slurmfs --init "$HOST" -F "$SSH_CONFIG")" "stage_dir: $S/not-ours/slurmfs"
}

# Every file of the user's but for those in the folders named, with its content.
inventory() { # FOLDER...
  remote sh -c 'find . /tmp/outside-$USER ! -type d -printf "%p %l %m " -exec sh -c "cksum <\"\$0\" 2>&1" {} \;' 2>&1 |
    grep -vF -e /.purging- -e /.slurmfs/code/ -e '/.slurmfs/copy.' -e ./killed "${@/#/-e/}" | sort
}

# bats test_tags=slow
@test "purges that are killed at random moments touch nothing else, and end all the same" {
  RANDOM=${SEED:-1}
  rounds=2
  [[ ! ${SOAK:-} ]] || rounds=40
  remote sh -c 'mkdir -p data /tmp/outside-$USER && echo precious | tee data/set >/tmp/outside-$USER/set'
  # Deletes one file, and is then killed with the request that runs it.
  wrap rm <<<'case "$*" in *.purging-*) if [ -e ~/killed ] && [ -e "${*##* }" ] && "$REAL" ~/killed; then
    find "${*##* }" -type f -delete -quit; kill -9 $PPID; exit 1; fi ;; esac; exec "$REAL" "$@"'
  traps='ln -s ~/data /tmp/outside-$USER .; ln -s ~/data/set "$SLURMFS_OUT/"; ln ~/data/set hard; mkdir -p ro/in; chmod 500 ro'
  mount_cluster "$FAST_POLL"
  for ((round = 0; round < rounds; round++)); do
    names=()
    for i in 0 1 2 3; do
      names+=("r$round-$i")
      echo "$round $i" >"$P/version"
      submit "r$round-$i" <<<"{sync: ~/bert, protect: $( ((i && RANDOM % 2)) && echo true || echo false), command: '$traps'}"
    done
    going=()
    for name in "${names[@]}"; do
      assert_equal "$(within cat "jobs/$name/wait")" COMPLETED
      await remote sh -c 'grep -qs "end shared" "$0"-2*/.slurmfs/copy.2' "$S/$name"
      [[ $(job_field "$name" protected) == true ]] || going+=(".slurmfs/$name-2")
    done
    # A folder that has been swapped for a symlink is not the job's any more.
    ((round != 1)) || remote sh -c 'set -- "$0"-2*; mv "$1" ~/moved && ln -s ~/moved "$1"' "$S/r1-0"
    ((round != 1)) || unset 'going[0]'
    going+=(.slurmfs/nothing)
    before=$(inventory "${going[@]}")

    remote touch killed
    timeout 60 tee ctl <<<'purge older=0s force' >/dev/null 2>&1 3>&- &
    sleep "0.$((RANDOM % 10))"
    kill_daemon
    wait $! || :
    mount_cluster "$FAST_POLL"
    for name in "${names[@]}"; do
      [[ $(job_field "$name" purged) != null ]] || within grep -qx "$round ${name#*-}" "jobs/$name/work/version"
    done
    await eval "within tee ctl <<<'purge older=0s force'"
    remote rm -f killed
    assert_equal "$(inventory .slurmfs/nothing)" "$before"
    assert_no_output remote find "$S" -maxdepth 1 -name '.purging-*'
  done
}
