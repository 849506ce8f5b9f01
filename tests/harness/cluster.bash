# The cluster as a test sees it, behind the mount's back. A part of the harness.
# shellcheck shell=bash

as_root() { # PROGRAM...
  "$SANDBOX/tools/setpriv" --reuid 0 --regid 0 --clear-groups "$@"
}

cluster() { # VERB ARGUMENT...: tests/cluster/cluster, on this test's cluster
  if [[ ! $OWN_CLUSTER && ($1 == configure || $1 == @(stop|signal) && $2 != "$CLUSTER_USER"-*) ]]; then
    fail "cluster $1 would disturb other tests; put '# bats test_tags=own_cluster' above this one"
    return
  fi
  as_root "$TOP/tests/cluster/cluster" "$1" "$CLUSTER_DIR" "${@:2}"
}

admin() { # PROGRAM...
  cluster admin "$@"
}

remote() { # PROGRAM...: as the test's user, in their home; no wrapper sees it
  cluster run "$CLUSTER_USER" "$@"
}

remote_write() { # PATH <CONTENT
  remote sh -c 'mkdir -p -- "$(dirname -- "$0")" && cat >"$0"' "$1"
}

slurm_state() { # ID
  remote squeue -h -t all -j "$1" -o %T
}

slurm_jobs() { # the ids of all the user's jobs that the controller remembers, ended ones too
  remote squeue -h -t all --me -S i -o %i
}

limit_qos() { # SETTING...: for the QOS `normal`, which every job has. It needs the tag site:qos.
  [[ $OWN_CLUSTER ]] || fail "put '# bats test_tags=site:qos' above this test" || return
  admin sacctmgr -i modify qos normal set "$@" >/dev/null
}

# The body of slurm_job_submit(job_desc, part_list, submit_uid). It needs the tag site:job_submit.
job_submit_rule() { # <LUA
  admin test -e /etc/slurm/job_submit.lua || fail "put '# bats test_tags=site:job_submit' above this test" || return
  { echo 'local job_desc, part_list, submit_uid = ...' && cat; } | admin tee /etc/job_submit_rule.lua >/dev/null
}

# For a test of what only happens under proctrack/cgroup.
need_cgroups() {
  [[ ! -e $CLUSTER_DIR/warning ]] || skip "$(<"$CLUSTER_DIR/warning")"
}

slurm_is_at_least() { # MAJOR
  local version
  version=$(remote sinfo --version)
  version=${version##* }
  ((${version%%.*} >= $1))
}

login_shell() { # PATH
  cluster shell "$CLUSTER_USER" "$1"
}

start_sshd() { # NAME [LINE...]: sets SSHD_PORT, and adds the host cluster-NAME. As a part, it is $CLUSTER_USER-NAME.
  SSHD_PORT=$(cluster sshd "$CLUSTER_USER-$1" "${@:2}")
  add_host "cluster-$1" "$SSHD_PORT"
}

add_host() { # ALIAS PORT
  printf 'Host %s\n  Port %s\n' "$1" "$2" >>"$SSH_CONFIG"
  echo "[127.0.0.1]:$2 $(<"$CLUSTER_DIR/host_key.pub")" >>"$SANDBOX/ssh/known_hosts"
}

# The script stands in front of COMMAND for this user's logins and jobs; "$REAL" is the command itself.
wrap() { # COMMAND <SCRIPT
  { printf '#!/bin/sh\nREAL=%s\n' "$(remote sh -c 'command -v "$0"' "$1")" && cat; } |
    remote sh -c 'cat >"$0.new" && chmod +x "$0.new" && mv "$0.new" "$0"' "/srv/wrappers/$CLUSTER_USER/$1"
}

unwrap() { # COMMAND
  remote rm "/srv/wrappers/$CLUSTER_USER/$1"
}

count_calls() { # wraps every Slurm command so that `calls` can count
  remote sh -c 'cd "$0" && : >>.calls && for name; do
    printf "#!/bin/sh\necho $name >>$0/.calls\nexec %s \"\$@\"\n" "$(command -v "$name")" >"$name"
    chmod +x "$name"
  done' "/srv/wrappers/$CLUSTER_USER" sacct sacctmgr sbatch scancel scontrol sinfo sprio squeue srun sshare sstat
}

calls() { # [COMMAND]: how many so far
  remote grep -cx "${1:-.*}" "/srv/wrappers/$CLUSTER_USER/.calls" || (($? == 1))
}

# A COMMAND waits that long before it runs, and `calls` counts it. `open` delays the opening of each file in the
# user's home, for the logins that follow.
slow_down() { # COMMAND=SECONDS|open=MILLISECONDS...
  local setting name delay
  for setting; do
    name=${setting%=*} delay=${setting#*=}
    if [[ $name == open ]]; then
      remote_write "/srv/wrappers/$CLUSTER_USER/open.so" <"$BUILD_DIR/tests/mount/slow-open.so"
      remote tee -a .profile .bashrc >/dev/null \
        <<<"export SLOW_OPEN_MS=$delay LD_PRELOAD=/srv/wrappers/$CLUSTER_USER/open.so"
    else
      wrap "$name" <<<"echo $name >>/srv/wrappers/$CLUSTER_USER/.calls; sleep $delay; exec \"\$REAL\" \"\$@\""
    fi
  done
}

busy_site() { # the benchmark's
  count_calls
  slow_down squeue=6 sbatch=2 sacct=20 open=20
  relay_start 100 2000
}

# Started again after relay_cut, it has the same port.
relay_start() { # [ROUND_TRIP_MS [KB_A_SECOND]]: sets RELAY_PID, and HOST to cluster-relay
  local port
  [[ $LINK != local ]] || skip 'the local link has no network'
  read -r port < <(exec "$CLUSTER_DIR/bin/relay" "${RELAY_PORT:-0}" "$(<"$CLUSTER_DIR/ports/sshd")" "${1:-0}" \
    "$SANDBOX/log/relay" "${2:-0}" 3>&-)
  RELAY_PID=$! HOST=cluster-relay
  [[ ${RELAY_PORT:-} ]] || add_host "$HOST" "$port"
  RELAY_PORT=$port
}

relay_silence() {
  kill -STOP "$RELAY_PID"
}

relay_resume() {
  kill -CONT "$RELAY_PID"
}

relay_cut() {
  kill -KILL "$RELAY_PID"
  await has_ended "$RELAY_PID"
}

relay_count() { # up|down|connections, since relay_start
  local up down connections
  # shellcheck disable=SC2034
  read -r up down connections <"$SANDBOX/log/relay"
  echo "${!1}"
}

has_ended() { # PID
  ! grep -qs '^State:[^Z]*$' "/proc/$1/status"
}

need_slurm() { # MAJOR WHY
  slurm_is_at_least "$1" || skip "it needs Slurm $1, since older ones $2"
}
