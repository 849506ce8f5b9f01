# shellcheck disable=SC2154
load ../link/link

refused() { # STATUS WORDS ARGUMENT...: with one line, and nothing mounted
  run within slurmfs "${@:3}" 3>&-
  assert_equal "$status ${#lines[@]}" "$1 1" && assert_contains "$output" "$2"
}

daemon_pid() {
  pgrep -o --ns $$ --nslist mnt -x -r R,S,D slurmfs
}

unmount_detached() { # MOUNTPOINT...
  local path
  for path; do within fusermount3 -u "$path" || return; done
  await refute daemon_pid
}

on_terminal() { # COMMAND <KEYS: what it shows goes to ~/screen
  within env --default-signal script -qefc "$1" ~/screen >/dev/null 3>&-
}

@test "a wrong command line, option, configuration or mountpoint gets one message" {
  refused 2 'usage: slurmfs [CLUSTER] MOUNTPOINT'
  refused 2 'no flag --frob' cluster "$MNT" --frob
  refused 2 '-o needs a value' cluster "$MNT" -o
  refused 2 'do not go together' --check --all "$MNT"
  refused 2 'pol=1: there is no such option' -o rw,x-a=b,pol=1 cluster "$MNT"
  refused 2 'allow_other is refused' -o allow_other cluster "$MNT"
  for option in poll poll=0 poll=-1 poll=1.2.3 timeout=nan poll_floor=1e9 max_sbatch=5 keep=x link=ssh cache_size=1Q state= ro=2; do
    refused 2 "${option%%=*} takes" cluster "$MNT" -o "$option"
  done
  refused 1 'no ssh configuration' cluster "$MNT" -F ~/none

  touch ~/file
  mkdir -m 500 ~/closed
  ln -s "$MNT" ~/link
  refused 1 'does not exist' -F "$SSH_CONFIG" cluster ~/none
  refused 1 'not a folder' -F "$SSH_CONFIG" cluster ~/file
  refused 1 'not writable' -F "$SSH_CONFIG" cluster ~/closed
  refused 1 'hide the state folder' -F "$SSH_CONFIG" cluster "$MNT" -o state=~/link/a/b
  XDG_CACHE_HOME=$MNT refused 1 'hide the cache folder' -F "$SSH_CONFIG" cluster "$MNT"
  refused 1 'no slurmfs is mounted' --login "$MNT"
  echo 'servers: {cluster: {poll: soon}}' >~/.cluster.yaml
  refused 1 'server cluster: poll=soon' -F "$SSH_CONFIG" cluster "$MNT"

  assert_matches "$(slurmfs --version)" '^slurmfs [0-9.]+ \(.+\)$'
  assert_contains "$(slurmfs --help)" poll_floor
  slurmfs --schema | jq -e .properties.command
}

# bats test_tags=links
@test "the daemon keeps nothing of its caller, and a mount left by a crash is recovered" {
  cd
  mount_arguments rw,noauto,user,_netdev,nofail,x-gvfs-show,cache_size=1.5GiB
  # The substitution returns only once every process has let go of its pipe.
  said=$(within slurmfs "${ARGUMENTS[@]}" 2>&1 7>&1 8>held)
  [[ ! $said ]] || fail "it said: $said"
  within grep -q connected "$MNT/connection"
  pid=$(daemon_pid)
  assert_equal "$(readlink "/proc/$pid/"{cwd,fd/0,fd/1,fd/2} | xargs)" '/ /dev/null /dev/null /dev/null'
  assert_equal "$(ps -o sid= "$pid" | xargs)" "$pid"
  assert_no_output find "/proc/$pid/fd" -lname '*/held'
  test -d "$XDG_STATE_HOME/slurmfs/$HOST"
  refused 1 'already mounted' "${ARGUMENTS[@]}"

  kill -KILL "$pid"
  await refute within stat -f "$MNT"
  within slurmfs "${ARGUMENTS[@]}"
  assert_equal "$(grep -cF " $MNT " /proc/self/mounts)" 1
  within ls "$MNT/jobs"
  unmount_detached "$MNT"
}

@test "Ctrl-C at the login's prompt leaves nothing, and --login resumes a mount that lost its login" {
  start_second_factor
  cd
  result=0
  on_terminal "slurmfs -F $SSH_CONFIG cluster-factor $MNT" < <(await grep -q Password: screen && printf '\003') ||
    result=$?
  assert_equal "$result" 130
  refute daemon_pid
  await no_ssh_is_left

  rm screen
  on_terminal "slurmfs -F $SSH_CONFIG cluster-factor $MNT" < <(await grep -q Password: screen && echo sesame)
  assert_equal "$(within "$MNT/shell" echo unasked)" unasked
  within "$MNT/shell" 'kill $PPID' || :
  await within grep -q -e --login "$MNT/connection"
  run -1 within "$MNT/shell" true
  said offline

  rm screen
  on_terminal "slurmfs --login $MNT" < <(await grep -q Password: screen && echo sesame)
  assert_equal "$(within "$MNT/shell" echo again)" again
  unmount_detached "$MNT"
}

@test "--all mounts every server that it can, with the command line above the server's options" {
  cat >~/.cluster.yaml <<END
servers:
  wrong: {host: cluster, link: telnet}
  one: {host: cluster, ro: true}
  ../two: {host: cluster}
END
  run -1 within slurmfs --all ~/all -F "$SSH_CONFIG" -o rw
  said 'wrong is not mounted' 'one is mounted' 'two is mounted'
  refute within mkdir ~/all/one/jobs/a
  within mkdir ~/all/_._two/jobs/a
  assert_equal "$(find "$XDG_STATE_HOME/slurmfs" -mindepth 1 -maxdepth 1 | wc -l)" 2

  within fusermount3 -u ~/all/one
  await within slurmfs one ~/all/one -F "$SSH_CONFIG" -o ro=no
  within mkdir ~/all/one/jobs/a
  run -1 within slurmfs --all ~/all
  said 'one is already mounted'
  unmount_detached ~/all/{one,_._two}
}

@test "--check names each failure and its remedy, and only remarks on optional parts" {
  echo 'servers: {cluster: {defaults: {partition: gpu, account: research}}}' >~/.cluster.yaml
  wrap sacct <<<'echo "Slurm accounting storage is disabled" >&2; exit 1'
  run -0 within slurmfs --check cluster -F "$SSH_CONFIG"
  assert_matches "$output" 'ok +fuse.*ok +login.*ok +slurm +2.*note +accounting.*disabled.*ok +staging.*ok +partition +gpu.*ok +account +research.*ok +rsync.*pyxis.*enroot.*apptainer'
  refute remote test -e .slurmfs

  echo 'servers: {cluster: {stage_dir: /srv/no/such, defaults: {partition: gpux, account: nope}}}' >~/.cluster.yaml
  run -1 within slurmfs --check cluster -F "$SSH_CONFIG"
  assert_matches "$output" 'FAIL +staging.*stage_dir.*FAIL +partition.*cpu, gpu.*FAIL +account.*research'

  make_key "$KEY" ed25519
  run -1 within slurmfs --check cluster -F "$SSH_CONFIG"
  assert_matches "$output" 'FAIL +login.*Permission denied'
}

# bats test_tags=remote
@test "--init keeps the file and its link, and its template runs" {
  mkdir ~/dots
  printf '# mine\nslurm_dir: ~/t\nservers:\n  old: {host: cluster} # keep\n' >~/dots/c
  chmod 600 ~/dots/c
  ln -s dots/c ~/.cluster.yaml
  before=$(<~/dots/c)
  within slurmfs --init cluster -F "$SSH_CONFIG"
  assert_contains "$(<~/dots/c)" "$before"$'\n  cluster:\n'
  assert_equal "$(stat -c %F ~/.cluster.yaml) $(stat -c %a ~/dots/c)" 'symbolic link 600'
  assert_contains "$(within slurmfs --init cluster)" 'nothing was changed'

  mount_cluster
  submit first <<<$'task: gpu\ncommand: echo "$SLURM_JOB_PARTITION"'
  assert_equal "$(within cat jobs/first/wait)" COMPLETED
  await_output gpu within cat jobs/first/stdout
}

# bats test_tags=remote
@test "on_change gets a job's states in order, and may read the mount" {
  cat >~/.cluster.yaml <<'END'
servers:
  cluster:
    on_change: echo "$SLURMFS_JOB $SLURMFS_STATE $SLURMFS_ID $SLURMFS_EXIT_CODE $(cat "$SLURMFS_PATH/id")" >>changes
END
  mount_cluster
  submit 'a $(b)' <<<'command: exit 3'
  id=$(job_id 'a $(b)')
  await_status 'a $(b)' FAILED
  await_output "a \$(b) FAILED $id 3 $id" tail -n 1 ~/changes
}

@test "registry-login replaces only its own hosts, and shows the password nowhere" {
  remote_write .config/enroot/.credentials <<<$'machine nvcr.io\n  login old\n  password old\n# mine\nmachine b login c password d'
  NGC_KEY='se$cr\et' SPACED='a b' DOLLAR='$x' mount_cluster
  refute within tee ctl <<<'registry-login nvcr.io me DOLLAR'
  refute within tee ctl <<<'registry-login nvcr.io me SPACED'
  refute within tee ctl <<<'registry-login nv/cr me NGC_KEY'
  within tee ctl <<<'registry-login nvcr.io $oauthtoken NGC_KEY'
  assert_equal "$(remote cat .config/enroot/.credentials)" 'machine nvcr.io login $oauthtoken password se$cr\et
machine authn.nvidia.com login $oauthtoken password se$cr\et
# mine
machine b login c password d'
  assert_equal "$(remote stat -c %a .config/enroot/.credentials)" 600
  within grep -q nvcr.io events
  refute within grep -rF 'se$cr' events "$XDG_STATE_HOME"

  unmount_cluster
  for moved in XDG_CONFIG_HOME:x:x/enroot ENROOT_CONFIG_PATH:e:e; do
    IFS=: read -r variable value folder <<<"$moved"
    remote_write .bash_profile <<<"export $variable=~/$value"
    KEY=k mount_cluster
    within tee ctl <<<'registry-login b me KEY'
    assert_equal "$(remote cat "$folder/.credentials")" 'machine b login me password k'
    await within grep -qF "$REMOTE_HOME/$folder/.credentials" events
    unmount_cluster
  done
}

@test "a login at which sinfo cannot tell its version keeps the last one" {
  mount_cluster
  version=$(connection_field slurm)
  wrap sinfo <<<'echo "sinfo: fatal: Could not establish a configuration source" >&2; exit 1'
  remount_cluster
  assert_equal "$(connection_field state) $(connection_field slurm)" "connected $version"
  unmount_cluster
  mount_arguments "state=$HOME/anew"
  run -1 within slurmfs "${ARGUMENTS[@]}"
  assert_contains "$output" 'finds no sinfo that works'
}
