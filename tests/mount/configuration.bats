#!/usr/bin/env bats
# ~/.cluster.yaml, a project's own file, the SLURM_* variables, the preflight of one job, and secrets.
# shellcheck disable=SC2016,SC2088
load ../harness/harness
load jobs

# As mount_cluster, for a command line that names no cluster, or another one.
mount_with() { # ARGUMENT...
  # shellcheck disable=SC2317,SC2034
  mount_arguments() { ARGUMENTS=("${GIVEN[@]}" "$MNT" -F "$SSH_CONFIG"); }
  GIVEN=("$@")
  mount_cluster
}

@test "a template is filled from the spec, the project's file and the server's defaults" {
  mkdir -p ~/templates ~/bert ~/plain
  cat >~/.cluster.yaml <<'END'
default: big
slurm_dir: ~/templates
editor: vim
servers:
  small: {host: nowhere.invalid}
  big:
    host: cluster
    stage_dir: ~/stage
    remote_path: ~/works/{project}
    tasks: {quick: quick.sh, fixed: fixed.sh}
    defaults: {partition: gpu, time: 7m, comment: usual, env: {A: default, B: default}}
END
  printf '%s\n' '#!/bin/bash' '#SBATCH -J {project}-run -t 5' 'echo server {project}' '{command}' >~/templates/quick.sh
  printf '%s\n' '#!/bin/sh' 'echo "fixed $A"' >~/templates/fixed.sh
  printf '%s\n' '#!/bin/bash' 'echo own {project}' '{command}' >~/bert/own.sh
  cat >~/bert/.cluster.yaml <<'END'
server: big
remote_path: ~/elsewhere/{project}
tasks: {quick: own.sh}
on_change: touch ~/ran
defaults: {comment: cloned}
END
  mount_with
  submit a <<<'{sync: ~/plain, task: quick, command: echo $A $B, env: {B: mine}}'
  submit b <<<'{sync: ~/bert, task: quick, command: echo $SLURM_JOB_PARTITION, partition: cpu}'
  submit c <<<'{sync: ~/bert, task: fixed, comment: }'
  assert_equal "$(within cat jobs/{a,b,c}/wait | xargs)" 'COMPLETED COMPLETED COMPLETED'
  assert_equal "$(within cat jobs/{a,b,c}/stdout)" $'server plain\ndefault mine\nown bert\ncpu\nfixed default'
  assert_equal "$(within jq -r '"\(.name) \(.partition) \(.time_limit) \(.comment)"' jobs/{a,b,c}/info.json)" \
    $'plain-run gpu 300 usual\nb cpu 420 usual\nc gpu 420 null'
  assert_contains "$(job_field a staging_dir)" "$REMOTE_HOME/stage/"
  remote test -d works/plain -a -f elsewhere/bert/own.sh
  [[ ! -e ~/ran ]]
}

@test "the SLURM_* variables describe a cluster, and a login host that is down is passed over" {
  start_sshd down
  cluster stop "$CLUSTER_USER-down"
  mv "$SANDBOX/ssh/id_ed25519" ~/key
  sed -i '/^ *User /d; /IdentityFile/d' "$SSH_CONFIG"
  SLURM_USER=$CLUSTER_USER SLURM_HOSTNAME=cluster-down,cluster SLURM_PARTITION=gpu SLURM_ACCOUNT=research \
    SSH_KEY_PATH='~/key' mount_with
  submit a <<<'command: echo $SLURM_JOB_PARTITION $SLURM_JOB_ACCOUNT'
  await_output 'gpu research' within cat jobs/a/stdout
  within grep -q -e --account=research jobs/a/script
}

# bats test_tags=ssh_links
@test "when its login host goes down, a mount moves to the next one and syncs there" {
  start_sshd first
  mkdir ~/p && echo hello >~/p/data
  echo "servers: {pair: {host: [cluster-first, cluster], link: $LINK}}" >~/.cluster.yaml
  mount_with pair
  within grep -q '^host:.*cluster-first' connection
  cluster stop "$CLUSTER_USER-first"
  await within grep -qE '^host: +cluster( |$)' connection
  await within grep -q '^state: *connected' connection
  submit a <<<'{sync: ~/p, command: cat data}'
  await_output hello within cat jobs/a/stdout
}

@test "a broken configuration or an unknown server mounts nothing, and says why" {
  for pair in $'servers:\n\tbig: {}|.cluster.yaml:2:1: *tab' 'servers: [big]|.cluster.yaml:1:*servers' \
    '{default: bog, servers: {big: {}}}|`bog` is not a server*big' \
    'servers: {big: {host: cluster, defaults: {tiem: 1h}}}|tiem*time' '|no cluster is named'; do
    echo "${pair%|*}" >~/.cluster.yaml
    run -1 within slurmfs "$MNT" -F "$SSH_CONFIG" 3>&-
    # shellcheck disable=SC2053
    [[ $output == *${pair#*|}* ]] || fail "expected ${pair#*|}, not: $output"
    refute is_mounted
  done
}

# bats test_tags=remote
@test "a job that could not work is refused with its cause, and a dry run submits nothing" {
  mkdir ~/other ~/broken ~/p
  echo 'server: snellius' >~/other/.cluster.yaml
  echo 'tasks: [' >~/broken/.cluster.yaml
  echo 'servers: {cluster: {tasks: {quick: gone.sh}}}' >~/.cluster.yaml
  mount_cluster
  rejected 'spec.yaml:1:7: *quick' <<<'task: quack'
  rejected 'gone.sh' <<<'task: quick'
  rejected 'for the server `snellius`' <<<'{command: x, sync: ~/other}'
  rejected 'broken/.cluster.yaml:' <<<'{command: x, sync: ~/broken}'
  rejected '/srv/data/wiki does not exist' <<<'{command: x, requires: [/etc, /srv/data/wiki]}'
  rejected 'secret HF_TOKEN is not set' <<<'{command: x, secrets: [HF_TOKEN]}'
  rejected 'is not an image' <<<'{command: x, container: "Ubuntu::22"}'
  rejected 'no Pyxis' <<<'{command: x, container: registry.invalid/a}'
  rejected 'no apptainer' <<<'{command: x, container: {image: registry.invalid/a, runtime: apptainer}}'
  rejected '/srv/data/wiki does not exist' <<<'{command: x, requires: /srv/data/wiki, dry_run: true}'

  submit dry <<<'{command: python train.py, sync: ~/p, requires: /etc, dry_run: true}'
  await within grep -q 'dry run passed' jobs/dry/info
  await_status dry DRAFT
  within grep -q train.py jobs/dry/script
  assert_no_output slurm_jobs
}

# bats test_tags=links
@test "a secret reaches the program and nothing else, and its file goes when the job has ended for good" {
  secret="hf_$RANDOM$RANDOM$RANDOM"
  sum=$(echo "$secret 'q" | cksum)
  printf '%s\n' '#!/bin/bash' 'echo "$HF_TOKEN" | cksum' >~/job.sh
  HF_TOKEN="$secret 'q" mount_cluster
  submit runs <<'END'
secrets: [HF_TOKEN]
srun: []
command: echo "$HF_TOKEN" | cksum; until [ -e ~/go ]; do sleep 0.2; done
END
  submit held <<<'{secrets: HF_TOKEN, command: x, hold: true}'
  submit array <<<'{secrets: HF_TOKEN, script: ~/job.sh, array: 0-1}'
  await_output "$sum" within cat jobs/runs/stdout
  await_output "$sum" within cat jobs/array/tasks/1/stdout
  file=$(job_field runs staging_dir)/.slurmfs/secrets
  assert_equal "$(remote stat -c %a "$file")" 600
  ps -eww -o args >/tmp/commands
  refute grep -aFf <(echo "$secret") /tmp/commands
  refute admin grep -rlF "$secret" /var/spool/slurmctld

  within tee jobs/held/ctl <<<cancel
  assert_equal "$(within cat jobs/{held,array}/wait | xargs)" 'CANCELLED COMPLETED'
  await_output "$file" remote grep -rlF "$secret" "$REMOTE_HOME"
  refute within grep -rlF "$secret" jobs events queue.json connection
  unmount_cluster
  remote touch go
  await remote test ! -e "$file"
  refute grep -rqF "$secret" "$HOME" "$SANDBOX/log"
}

@test "events names the process that asked for each submission, cancellation and credential write" {
  KEY=value mount_cluster
  within mkdir jobs/{a,b}
  echo '{command: x, hold: true}' >~/spec.yaml
  asked() { # EVENT PROGRAM...
    within sh -c 'echo $$ >~/pid && exec "$@"' - "${@:2}"
    await within grep -E "$1.*\(by $2\W+(pid )?$(<~/pid)\W*$" events
  }
  asked ' a .*submit' cp ~/spec.yaml jobs/a/
  asked ' b .*submit' dd of=jobs/b/spec.yaml <~/spec.yaml
  asked ' a [0-9]+ .*cancel' tee jobs/a/ctl <<<cancel
  asked ' b [0-9]+ .*(cancel|remov)' rm -r jobs/b
  asked 'registry-login to registry.invalid' tee ctl <<<'registry-login registry.invalid me KEY'
}
