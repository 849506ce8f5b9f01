#!/usr/bin/env bats
# Real containers. Nothing is pulled from outside: the images are made of this machine's own programs.
# shellcheck disable=SC2016,SC2088
load ../harness/harness
load jobs

APPTAINER=/opt/slurmfs-apptainer/bin
SINGULARITY=/opt/slurmfs-singularity/bin
PYXIS=/opt/slurmfs-pyxis
REGISTRY=127.0.0.1:5000

make_root() { # FOLDER, on the cluster
  remote bash -ec 'mkdir -p "$0"/{etc,tmp,proc,sys,dev,var/tmp} && cd "$0"
    programs=(/bin/{sh,bash,cat,sleep,ls,id,env,echo,grep,readlink})
    cp -L --parents "${programs[@]}" $(ldd "${programs[@]}" | grep -o "/[^ ]* (" | cut -d" " -f1 | sort -u) .
    touch etc/{passwd,group}
    echo first >etc/image' "$1"
}

# What a container must get right, on one node and on two. The image's own A must lose to the spec's.
run_in() { # CONTAINER_KEYS
  mkdir ~/p && echo code >~/p/file
  remote_write data/set <<<data
  submit one <<END
sync: ~/p
container: {$1, mounts: ["~/data:/data"]}
env: {A: 'mine \$(x) \`y\` "q" \\n\\'}
secrets: TOKEN
command: |
  echo \$(cat /etc/image file /data/set) "\$A" \${#TOKEN}
  echo result >"\$SLURMFS_OUT/r"
  exit 6
fetch: true
END
  submit two <<END
container: {$1}
nodes: 2
partition: gpu
gpus_per_node: 1
distributed: {port: 29500}
command: [bash, -c, 'echo \$NODE_RANK \$(</proc/sys/kernel/hostname) \$NNODES \$NUM_GPU_PER_NODE \$MASTER_ADDR:\$MASTER_PORT \$(cat /etc/image)']
END
}

judge_runs() {
  run within cat jobs/{one,two}/wait jobs/{one,two}/stderr
  assert_equal "${lines[*]:0:2} $(job_field one exit_code)" 'FAILED COMPLETED 6'
  assert_equal "$(within cat jobs/one/stdout ~/p/slurm-runs/*/out/r)" $'first code data mine $(x) `y` "q" \\n\\ 6\nresult'
  assert_equal "$(within sort jobs/two/stdout)" $'0 n3 2 1 n3:29500 first\n1 n4 2 1 n3:29500 first'
}

# Each rank saves at the signal, which it must get once, and the next attempt finds what it saved.
checkpoints_in() { # CONTAINER_KEYS...: a job for each
  local keys name names=()
  remote_write data/train <<'END'
state=$SLURMFS_OUT/state$NODE_RANK
[ ! -e "$state" ] || exec echo "resumed after $(cat "$state")"
trap 'got=${got}USR1' USR1
echo ready
until [ "$got" ]; do sleep 0.1; done
for pause in 1 2 3 4 5; do sleep 0.2; done
echo "$got" >"$state"
END
  for keys; do
    names+=("saves${#names[@]}")
    submit "${names[-1]}" <<<"{container: {$keys, mounts: ['~/data:/data']}, checkpoint: true, distributed: true, nodes: 2,
      command: sh /data/train}"
  done
  for name in "${names[@]}"; do
    await_output 2 within grep -c ready "jobs/$name/stdout"
    await_status "$name" RUNNING
    within tee "jobs/$name/ctl" <<<'signal USR1'
  done
  for name in "${names[@]}"; do
    assert_equal "$(within cat "jobs/$name"/{wait,stdout} | xargs)" \
      'COMPLETED ready ready resumed after USR1 resumed after USR1'
  done
}

enters_container() { # NAME
  assert_equal "$(within "jobs/$1/shell" --container 'echo $(cat /etc/image) $A')" 'first mine'
  run -3 within script -qec "jobs/$1/shell --container" /dev/null <<<'cat /etc/image; exit 3'
  assert_contains "$output" first
  within tee "jobs/$1/ctl" <<<cancel
}

shell_in() { # CONTAINER_KEYS
  submit lab <<<"{container: {$1}, idle: 10m, env: {A: mine}}"
  enters_container lab
}

hold_imports() {
  wrap sbatch <<<'case "$*" in *=import-*) exec "$REAL" --hold "$@" ;; esac; exec "$REAL" "$@"'
}

imports() {
  remote squeue -h -t all --me -S i -o '%i %j' | awk '$2 ~ /^import-/ { print $1 }'
}

never_started() { # NAME CAUSE
  assert_equal "$(within cat "jobs/$1/wait") $(job_field "$1" nodes)" 'CANCELLED null'
  await within grep -E "could not be imported.*$2" "jobs/$1/events"
  within grep -qE "$2" "jobs/$1/info"
  within grep -qE "$2" "jobs/$1/diagnosis"
}

make_sif() {
  make_root root
  remote_write image.def <<<$'Bootstrap: scratch\n%files\n  root/* /\n%environment\n  export A=theirs'
  remote env PATH="$APPTAINER:/usr/bin:/bin" apptainer -q build image.sif image.def
}

@test "Apptainer runs a job on one node and on two, and carries a checkpoint signal" {
  [[ -x $APPTAINER/apptainer ]] || skip 'Apptainer is missing; ./dev test installs it where micromamba exists'
  remote_write .bash_profile <<<"PATH=\$PATH:$APPTAINER"
  make_sif
  TOKEN=sesame mount_cluster
  run_in 'image: ~/image.sif, runtime: apptainer'
  submit own <<<'{command: "apptainer exec --env A=mine ~/image.sif sh -c \"echo ready; sleep 600\""}'
  checkpoints_in 'image: ~/image.sif, runtime: apptainer'
  shell_in 'image: ~/image.sif, runtime: apptainer'
  await_output ready within cat jobs/own/stdout
  enters_container own
  judge_runs
  rejected 'the image*none.sif does not exist' <<<'{command: x, container: {image: ~/none.sif, runtime: apptainer}}'
}

@test "Singularity 3.8, which evaluates the values of variables, does the same" {
  [[ -x $SINGULARITY/singularity && -x $APPTAINER/apptainer ]] || skip "this needs Singularity in $SINGULARITY, and Apptainer"
  remote_write .bash_profile <<<"PATH=\$PATH:$SINGULARITY"
  make_sif
  TOKEN=sesame mount_cluster
  run_in 'image: ~/image.sif, runtime: apptainer'
  judge_runs
}

@test "jobs share one import on a CPU, and if it fails they end with its log and without an allocation" {
  # The faults: the preflight is led to believe in Pyxis, and the import fails.
  wrap srun <<<'echo --container-image'
  remote_write "/srv/wrappers/$CLUSTER_USER/enroot" <<<$'#!/bin/sh\necho "no space left" >&2; exit 1'
  remote chmod +x "/srv/wrappers/$CLUSTER_USER/enroot"
  hold_imports
  mount_cluster
  spec='command: x, container: registry.invalid/a/b:1, partition: gpu, gpus: 1'
  submit first <<<'{command: x, hold: true}'
  submit alone <<<"{$spec}"
  submit later <<<"{$spec, after: first, array: 0-3}"
  within cat jobs/{alone,later}/id
  import=$(imports)
  assert_equal "$(remote squeue -h -j "$import" -o '%P %b %m' | sed 's/(null)/N\/A/')" 'cpu N/A 32G'
  assert_contains "$(within cat jobs/alone/info)" 'Pyxis is older than 0.15'
  remote scontrol release "$import"
  never_started alone 'no space left'
  never_started later 'no space left'

  submit again <<<'{command: x, container: {image: a, arch: ppc64le, import: [-p, gpu, --mem-per-cpu=1G]}}'
  job_id again
  assert_matches "$(remote squeue -h -j "$(imports | tail -n 1)" -o '%P %m %j')" '^gpu 1G import-ppc64le-a-'
  remote scancel "$(imports | tail -n 1)"
  assert_equal "$(within cat jobs/again/wait) $(job_field again nodes)" 'CANCELLED null'
}

start_pyxis() {
  local plugin
  # Importing and unpacking an image takes long beside other tests.
  # shellcheck disable=SC2034
  PATIENCE=180
  plugin=$PYXIS/lib/slurm-$(remote sinfo --version | grep -o '[0-9]*\.[0-9]*' | head -n 1)/spank_pyxis.so
  [[ -e $plugin ]] || skip "this needs Pyxis for this Slurm, Enroot, docker-registry and skopeo in $PYXIS; see docs/contributing/soak.md"
  admin sh -ec 'mkdir -p /run/pyxis; echo "required $0" >/etc/slurm/plugstack.conf' "$plugin"
  # This hook of Enroot's wants every cgroup hierarchy of the machine, and the cluster sees only its own.
  admin mount --bind /bin/true "$PYXIS/etc/enroot/hooks.d/10-cgroups.sh"
  # Pyxis looks for Enroot on slurmd's PATH.
  admin mount -t overlay -o "lowerdir=$PYXIS/bin:/usr/sbin" overlay /usr/sbin
  remote_write .bash_profile <<<"PATH=\$PATH:$PYXIS/bin"
  # The nodes share one /tmp, and each needs folders of its own.
  admin sh -ec 'mkdir -p /tmp/enroot.d && cat >/tmp/enroot.d/test.conf && mount --bind /tmp/enroot.d "$0"' \
    "$PYXIS/etc/enroot/enroot.conf.d" <<'END'
ENROOT_ALLOW_HTTP y
ENROOT_CONFIG_PATH ${HOME}/enroot
ENROOT_RUNTIME_PATH /tmp/enroot-$(id -u)-$(hostname)/run
ENROOT_DATA_PATH /tmp/enroot-$(id -u)-$(hostname)/data
END
  cluster configure PlugStackConfig=/etc/slurm/plugstack.conf
}

start_registry() { # PASSWORD
  remote_write registry/users <<<"me:$(perl -e 'print crypt $ARGV[0], q($2b$04$) . "." x 22' "$1")"
  remote_write registry/config.yml <<END
version: 0.1
storage: {filesystem: {rootdirectory: registry/store}}
http: {addr: "$REGISTRY"}
auth: {htpasswd: {realm: test, path: registry/users}}
END
  remote setsid -f docker-registry serve registry/config.yml </dev/null &>/dev/null 3>&-
}

push_image() { # PASSWORD
  remote tar -C root -czf image.tar.gz .
  await remote skopeo copy -q --format v2s2 --dest-tls-verify=false --dest-creds "me:$1" tarball:image.tar.gz \
    "docker://$REGISTRY/team/image:1"
}

# bats test_tags=own_cluster,slow
@test "Pyxis runs an image that Enroot imported once, from a registry that wants a login" {
  start_pyxis
  start_registry 'pa$s'
  make_root root
  push_image 'pa$s'
  image=$REGISTRY/team/image:1
  KEY='pa$s' TOKEN=sesame mount_cluster
  submit locked <<<"{command: x, container: '$image', partition: gpu, gpus: 1}"
  never_started locked anonymous
  refute remote test -e enroot/.credentials

  within tee ctl <<<"registry-login $REGISTRY me KEY"
  hold_imports
  run_in "image: '$image'"
  within cat jobs/{one,two}/id
  assert_equal "$(imports | wc -l)" 2
  unwrap sbatch
  remote scontrol release "$(imports | tail -n 1)"
  judge_runs

  remote_write root/etc/image <<<second
  push_image 'pa$s'
  reads() { submit "$1" <<<"{command: cat /etc/image, container: {image: '$2', ${3-}}, ${4-}}"; }
  read_by() { for name; do within cat "jobs/$name"/{wait,stdout}; done | xargs; }
  reads cached "$image"
  reads pulled "$image" 'cache: false'
  assert_equal "$(read_by cached)" 'COMPLETED first'
  reads fresh "$image" 'refresh: true'
  assert_equal "$(read_by pulled fresh)" 'COMPLETED second COMPLETED second'
  assert_equal "$(imports | wc -l) $(remote find .slurmfs/images -type f ! -name '*.log' | wc -l)" '3 1'

  # An earlier release's name for the cached file has no kind of CPU in it.
  remote sh -c 'cd .slurmfs/images && file=$(echo *.sqsh) && mv "$file" "${file%.*.sqsh}.sqsh"'
  digest=$(remote skopeo inspect --tls-verify=false --creds 'me:pa$s' -f '{{.Digest}}' "docker://$image")
  # The fault: Slurm says that the nodes of partition gpu have another kind of CPU than they do.
  wrap scontrol <<<'case "$*" in *node*n3*) "$REAL" "$@" | sed "s/Arch=[^ ]*/Arch=ppc64le/" ;; *) exec "$REAL" "$@" ;; esac'
  reads kept "$image"
  reads pinned "$REGISTRY/team/image:gone@$digest"
  reads unsaved "$REGISTRY/team/image@$digest" 'cache: false'
  reads other "$image@$digest" '' 'partition: gpu, hold: true'
  assert_equal "$(read_by kept pinned unsaved)" 'COMPLETED second COMPLETED second COMPLETED second'
  await remote sh -c 'grep -q "!= ppc64le" .slurmfs/images/*.log && ls .slurmfs/images/*.ppc64le.sqsh'
  assert_equal "$(imports | wc -l)" 5
  remote sh -c "rm .slurmfs/images/*sha256*.$(uname -m).sqsh"
  within tee jobs/other/ctl <<<release
  assert_equal "$(within cat jobs/other/wait)" FAILED
  assert_contains "$(within cat jobs/other/diagnosis)" "write \`arch: $(uname -m)\`"
}

# bats test_tags=own_cluster,slow
@test "Pyxis carries a checkpoint signal to every rank under cgroups, also into an image without bash" {
  need_cgroups
  start_pyxis
  make_root root
  remote_write root/etc/environment <<<$'A=theirs\nB=theirs'
  remote bash -lec 'mksquashfs root bash.sqsh -quiet; rm root/bin/bash; mksquashfs root sh.sqsh -quiet'
  mount_cluster
  submit own <<<'{container: ~/sh.sqsh, env: {A: mine}, command: echo $A $B}'
  checkpoints_in 'image: ~/bash.sqsh' 'image: ~/sh.sqsh'
  assert_equal "$(within cat jobs/own/{wait,stdout} | xargs)" 'COMPLETED mine theirs'
}
