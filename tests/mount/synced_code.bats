#!/usr/bin/env bats
# A job runs exactly the code that was saved, and its copy costs little.
# shellcheck disable=SC2016,SC2088
load ../harness/harness
load jobs

setup() {
  P=$HOME/bert R=$REMOTE_HOME/.slurmfs/projects/bert
  mkdir "$P"
  echo monday >"$P/version"
}

@test "an edit right after the save never reaches the job, however sync was set and the spec was saved" {
  echo 'servers: {cluster: {defaults: {sync: ~/bert}}}' >~/.cluster.yaml
  echo '{command: cat version, hold: true}' >~/spec.yaml
  # Reading the project then takes longer than `timeout`.
  mkdir ~/bin && printf '#!/bin/sh\n[ ! -e ~/slow ] || [ "$1" != -c ] || sleep 5\nexec /usr/bin/git "$@"\n' >~/bin/git
  chmod +x ~/bin/git && git -C "$P" init -q
  PATH=~/bin:$PATH mount_cluster timeout=4
  within mkdir jobs/{shell,rename,slow,copier}
  save_and_edit() { # NAME COMMAND
    echo "$1" >"$P/version"
    within bash -c "$2"'; echo later >"$0/version"' "$P" "jobs/$1/spec.yaml"
  }
  save_and_edit shell 'echo "$(<~/spec.yaml)" >"$1"'
  save_and_edit rename 'cp ~/spec.yaml "$1.new"; perl -e "rename q($1.new), q($1)"'
  touch ~/slow
  save_and_edit slow 'echo "$(<~/spec.yaml)" >"$1"'
  for name in shell rename slow; do
    job_id $name
    assert_equal "$(within cat jobs/$name/work/version)" $name
  done

  echo 'cp cannot be kept waiting, so its save fails'
  save_and_edit copier 'cp ~/spec.yaml "$1"'
  await_status copier REJECTED
  assert_contains "$(within cat jobs/copier/error)" 'version changed after the save'
  rm ~/slow
  within cp ~/spec.yaml jobs/copier/
  job_id copier
}

@test "saving a completed job's spec runs it again if, and only if, something that it would run has changed" {
  echo $'#!/bin/sh\necho one' | tee ~/here.sh | remote_write there.sh
  declare -A specs=([code]='{sync: ~/bert, command: cat version}' [here]='script: ~/here.sh' [there]='script: cluster:there.sh')
  save_all() {
    for name in code here there; do
      within mkdir -p jobs/$name
      within tee jobs/$name/spec.yaml <<<"${specs[$name]}" >/dev/null
    done
    assert_equal "$(within cat jobs/{code,here,there}/wait | sort -u)" COMPLETED
  }
  mount_cluster "$FAST_POLL"
  save_all
  remount_cluster "$FAST_POLL"
  touch "$P/version" ~/here.sh && remote touch there.sh
  save_all
  assert_equal "$(slurm_jobs | wc -l) $(within grep -c 'nothing has changed' events)" '3 3'

  echo tuesday >"$P/version"
  sed -i s/one/two/ ~/here.sh && remote sed -i s/one/three/ there.sh
  save_all
  assert_equal "$(within cat jobs/{code,here,there}/stdout | xargs)" 'tuesday two three'
}

@test "a held job imports its own copy of what a linked environment has installed as editable" {
  mkdir -p "$P"/{src/bypath,byfinder}
  echo 'DAY = "monday"' | tee "$P"/{src/bypath,byfinder}/__init__.py
  remote python3 -m venv --without-pip "$R/.venv"
  site=$(remote sh -c 'echo "$0"/.venv/lib/*/site-packages' "$R")
  # The two forms that setuptools writes. The finder's own code does not matter here.
  remote_write "$site/__editable__.bypath-1.pth" <<<"$R/src"
  remote_write "$site/__editable___byfinder_1_finder.py" <<<"MAPPING: dict[str, str] = {'byfinder': '$R/byfinder'}"
  mount_cluster
  spec='{sync: {from: ~/bert, link: .venv}, hold: true,
    command: "cd /; $OLDPWD/.venv/bin/python -c \"import bypath, byfinder; print(bypath.DAY, byfinder.DAY)\""}'
  submit held <<<"$spec"
  job_id held
  assert_equal "$(job_field held 'warnings | length')" 0
  sed -i s/monday/tuesday/ "$P"/{src/bypath,byfinder}/__init__.py
  remote_write "$site/_compiled_editable_loader.py" <<<"install('$R/build')"
  submit later <<<"$spec"
  job_id later
  assert_contains "$(job_field later 'warnings[0]')" '_compiled_editable_loader.py cannot be pointed'
  within tee jobs/held/ctl <<<release
  assert_equal "$(within cat jobs/held/{wait,stdout} | xargs)" 'COMPLETED monday monday'
}

usage() { # FOLDER: its kB and its inodes
  remote sh -c 'echo $(du -sk "$0" | cut -f 1) $(du -s --inodes "$0" | cut -f 1)' "$1"
}

# bats test_tags=slow
@test "many jobs of one project take a tenth of their copies, and each shows and runs its own code" {
  jobs=200 folders=150 ended=200
  # The first job's copy is whole, so fewer jobs are held to what each further one costs.
  [[ ${SOAK:-} ]] || jobs=12 folders=50 ended=4
  for ((i = 0; i < folders; i++)); do
    mkdir "$P/d$i" && head -c 38000 /dev/urandom | split -b 1900 - "$P/d$i/"
  done
  git -C "$P" init -q && git -C "$P" add . && git -C "$P" -c user.name=t -c user.email=t@example.org commit -qm one
  mount_cluster "$FAST_POLL"
  for ((i = 0; i <= jobs; i++)); do
    echo "edit $i" >"$P/version"
    submit "j$i" <<<'{sync: ~/bert, hold: true, command: echo $(cat version) $SLURMFS_COMMIT; echo changed 1<>d0/aa}'
    job_id "j$i" >/dev/null
    ((i)) || read -r first_size first_inodes < <(usage .slurmfs)
  done
  read -r copy_size copy_inodes < <(usage "$R")
  is_small() {
    local size inodes
    read -r size inodes < <(usage .slurmfs)
    [[ ${SOAK:-} ]] || size=$((size - first_size)) inodes=$((inodes - first_inodes))
    echo "$size kB and $inodes inodes; one copy has $copy_size and $copy_inodes"
    ((size * 10 <= copy_size * jobs && inodes * 10 <= copy_inodes * jobs))
  }
  is_small
  assert_equal "$(within cat jobs/j{0,7}/work/version | xargs)" 'edit 0 edit 7'

  for ((i = 1; i <= ended; i++)); do within tee "jobs/j$i/ctl" <<<release >/dev/null; done
  for ((i = 1; i <= ended; i++)); do assert_equal "$(PATIENCE=3000 within cat "jobs/j$i/wait")" COMPLETED; done
  PATIENCE=600 await is_small
  [[ ! ${SOAK:-} ]] || is_small >&3
  assert_equal "$(within cat jobs/j2/stdout)" "edit 2 $(git -C "$P" rev-parse HEAD)"
  assert_equal "$(within head -n 1 jobs/j2/work/d0/aa)" changed
  within cmp jobs/j0/work/d0/aa "$P/d0/aa"
  within cmp jobs/j2/work/d1/aa "$P/d1/aa"
}

@test "a second machine syncs the same project, and respects what the first has protected" {
  mount_cluster
  submit kept <<<'{sync: ~/bert, command: sleep 600, protect: true}'
  id=$(job_id kept)
  await remote test -e ".slurmfs/protected/.$id"
  unmount_cluster

  mkdir ~/code && mv "$P" ~/code/
  XDG_CACHE_HOME=~/cache2 mount_cluster "state=$HOME/second"
  submit other <<<'{sync: ~/code/bert, command: cat version}'
  assert_equal "$(within cat jobs/other/{wait,stdout} | xargs)" 'COMPLETED monday'
  refute within rm -r "jobs/kept-$id"
  within grep 'protected from another machine' "jobs/kept-$id/events"
  within tee ctl <<<'cancel all'
  assert_matches "$(slurm_state "$id")" 'RUNNING|PENDING'
  within tee "jobs/kept-$id/ctl" <<<unprotect
  within rm -r "jobs/kept-$id"
  await_output CANCELLED slurm_state "$id"
}
