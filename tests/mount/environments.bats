#!/usr/bin/env bats
# `environment` with the real pip, uv and micromamba, and an index that is a folder on the cluster.
# shellcheck disable=SC2016,SC2088
load ../harness/harness
load jobs

BUILDERS=/opt/slurmfs-builders/bin

setup() {
  P=$HOME/bert INDEX=$REMOTE_HOME/index
  mkdir -p "$P/src/own"
  echo 'DAY = "monday"' >"$P/src/own/__init__.py"
  echo 'import greet, own; print(greet.VERSION, own.DAY)' >"$P/train.py"
  remote python3 - <<'END'
import os, zipfile
os.mkdir("index")
for version in "12":
    with zipfile.ZipFile(f"index/greet-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greet.py", f"VERSION = {version}")
        info = f"greet-{version}.dist-info/"
        wheel.writestr(info + "METADATA", f"Metadata-Version: 2.1\nName: greet\nVersion: {version}\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(info + "RECORD", "")
END
  remote_write .bash_profile <<<"export PIP_NO_INDEX=1 PIP_FIND_LINKS=$INDEX UV_OFFLINE=1"
}

need_builders() {
  [[ -x $BUILDERS/uv ]] || skip 'uv and micromamba are missing; ./dev test installs them where micromamba exists'
  remote tee -a .bash_profile <<<"PATH=\$PATH:$BUILDERS"
}

builds() {
  remote squeue -h -t all --me -o '%j %P' | grep ^build-
}

gives() { # NAME TEXT
  assert_equal "$(PATIENCE=150 within cat "jobs/$1"/{wait,stdout} | xargs)" "COMPLETED $2"
}

# bats test_tags=slow
@test "requirements are built by a CPU job once for each content, and the project's own code is the job's copy" {
  printf '%s\n' '-r base.txt' '-e .' >"$P/requirements.txt"
  echo greet==1 >"$P/base.txt"
  spec='{sync: ~/bert, environment: requirements.txt, command: python train.py, partition: gpu, gpus: 1}'
  mount_cluster "$FAST_POLL"
  submit a <<<"$spec"
  job_id a
  sed -i s/monday/tuesday/ "$P/src/own/__init__.py"
  submit b <<<"$spec"
  gives a '1 monday'
  gives b '1 tuesday'
  assert_matches "$(builds)" '^build-pip\.[0-9a-f]+ cpu$'

  echo greet==2 >"$P/base.txt"
  submit c <<<"$spec"
  gives c '2 tuesday'
  assert_equal "$(within jq '[.items[] | select(.kind == "environment")] | length' cluster/storage.json)" 2
  within tee jobs/{a,b}/ctl <<<purge
  within tee ctl <<<'purge older=1h'
  assert_equal "$(remote ls .slurmfs/environments | wc -l)" 1
}

@test "a failed build ends the job with the build's log, and leaves nothing half made" {
  echo x >"$P/packages.list"
  keys='file: packages.list, build: "mkdir -p $SLURMFS_ENV/bin; cat packages.list ~/mended"'
  mount_cluster "$FAST_POLL"
  submit a <<<"{sync: ~/bert, environment: {$keys}, command: echo \$PATH}"
  assert_equal "$(within cat jobs/a/wait)" CANCELLED
  assert_matches "$(within cat jobs/a/diagnosis)" '^It never ran: the environment could not be built.*mended: No such file'
  rejected 'could not be built*mended: No such file' <<<"{sync: ~/bert, environment: {$keys, on: login}, command: x}"
  assert_no_output remote find .slurmfs/environments -name env -o -name seal
  remote touch mended
  within tee jobs/a/ctl <<<resubmit
  assert_matches "$(within cat jobs/a/{wait,stdout})" $'^COMPLETED\n[^:]*/environments/own[^:]*/env/bin:'

  rejected 'cannot read*requirements.txt' <<<'{sync: ~/bert, environment: requirements.txt, command: x}'
  rejected sync <<<'{environment: requirements.txt, command: x}'
  rejected 'add `build`' <<<'{sync: ~/bert, environment: packages.list, command: x}'
}

@test "builders: uv.lock is built on the login node, and uv run uses it" {
  need_builders
  printf '%s\n' '[project]' 'name = "own"' 'version = "1"' 'requires-python = ">=3.9"' 'dependencies = ["greet==1"]' \
    '[tool.uv]' 'no-index = true' "find-links = [\"$INDEX\"]" | tee "$P/pyproject.toml" | remote_write locking/pyproject.toml
  remote sh -c "cd locking && $BUILDERS/uv lock --offline -q && cat uv.lock" >"$P/uv.lock"
  mount_cluster "$FAST_POLL"
  submit a <<<'{sync: ~/bert, environment: {file: uv.lock, on: login}, command: python train.py; uv run train.py}'
  gives a '1 monday 1 monday'
  assert_equal "$(slurm_jobs | wc -l)" 1
}

@test "builders: environment.yml is built by micromamba, and its activation scripts run" {
  need_builders
  remote sh -ec 'mkdir -p package/info package/bin package/etc/conda/activate.d channel/noarch; cd package
    printf "#!/bin/sh\necho hello \$WHO\n" >bin/greet; chmod +x bin/greet
    echo "export WHO=conda" >etc/conda/activate.d/who.sh
    find bin etc -type f >info/files
    echo "$0" >info/index.json
    tar -cjf ../channel/noarch/greet-1-0.tar.bz2 info bin etc
    echo "{\"packages\": {\"greet-1-0.tar.bz2\": $0}}" >../channel/noarch/repodata.json' \
    '{"name": "greet", "version": "1", "build": "0", "build_number": 0, "depends": [], "noarch": "generic", "subdir": "noarch"}'
  printf '%s\n' 'name: bert' "channels: [file://$REMOTE_HOME/channel, nodefaults]" 'dependencies: [greet]' >"$P/environment.yml"
  mount_cluster "$FAST_POLL"
  submit a <<<'{sync: ~/bert, environment: environment.yml, command: greet}'
  gives a 'hello conda'
}

@test "a secret comes from a file as it is at the save, and stays out of the journal" {
  printf '%s\r\n' '# tokens' 'export TOKEN="first sesame"' 'OTHER=unasked' >~/tokens
  spec='{secrets: TOKEN, secrets_file: ~/tokens, command: echo $TOKEN $OTHER | rev}'
  mount_cluster "$FAST_POLL"
  submit a <<<"$spec"
  gives a 'emases tsrif'
  echo 'TOKEN = sesame2 # new' >~/tokens
  submit b <<<"$spec"
  gives b 2emases
  rejected 'neither in `secrets_file`' <<<'{secrets: NONE, secrets_file: ~/tokens, command: x}'
  unmount_cluster
  refute grep -r sesame "$XDG_STATE_HOME"
}

@test "with ntasks_per_node each process has its rank, and without it the variables count nodes" {
  line='command: "echo $NODE_RANK ${RANK-none} ${LOCAL_RANK-none} $WORLD_SIZE $NNODES", nodes: 2, distributed: true, mem: 1G'
  mount_cluster "$FAST_POLL"
  submit ranks <<<"{$line, ntasks_per_node: 2}"
  submit nodes <<<"{$line}"
  within cat jobs/{ranks,nodes}/wait
  prints $'0 0 0 4 2\n0 1 1 4 2\n1 2 0 4 2\n1 3 1 4 2' within sort jobs/ranks/stdout
  prints $'0 none none 2 2\n1 none none 2 2' within sort jobs/nodes/stdout
}
