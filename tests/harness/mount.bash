# Mounting, and jobs through the mount. A part of the harness.
# shellcheck shell=bash

# For a test that would otherwise only wait, for many polls in a row.
# shellcheck disable=SC2034
FAST_POLL=poll=1,poll_floor=0.2

mount_arguments() { # [OPTION,...]...: sets ARGUMENTS, for `slurmfs "${ARGUMENTS[@]}"`
  local IFS=,
  local options=("$@")
  ARGUMENTS=("$HOST" "$MNT")
  [[ $HOST == local ]] || ARGUMENTS+=(-F "$SSH_CONFIG") options=("link=$LINK" "${options[@]}")
  ((${#options[@]} == 0)) || ARGUMENTS+=(-o "${options[*]}")
}

is_mounted() {
  grep -qF " $MNT " /proc/self/mounts
}

mounted_or_ended() {
  is_mounted || has_ended "$DAEMON_PID"
}

# In the foreground form, so that its stderr and exit status can be judged.
mount_cluster() { # [OPTION,...]...: sets DAEMON_PID and enters the mount
  MOUNT_OPTIONS=("$@")
  mount_arguments "$@"
  cd "$HOME" || return
  slurmfs -f "${ARGUMENTS[@]}" </dev/null &>>"$SANDBOX/log/daemon" 3>&- &
  DAEMON_PID=$!
  await mounted_or_ended
  is_mounted || fail 'slurmfs ended without mounting' || return
  within cat "$MNT/connection" >/dev/null
  cd "$MNT" || return
}

unmount_cluster() {
  local pid=$DAEMON_PID status=0
  cd "$HOME" || return
  DAEMON_PID=
  # A reader left in the background keeps the mount busy, and then the daemon must be told to go.
  ! is_mounted || within fusermount3 -u "$MNT" 2>/dev/null || kill "$pid"
  await has_ended "$pid" || return
  wait "$pid" || status=$?
  ((status == 0)) || fail "slurmfs exited with status $status"
}

remount_cluster() { # [OPTION,...]...: by default those of the last mount
  (($#)) || set -- "${MOUNT_OPTIONS[@]}"
  [[ ! $DAEMON_PID ]] || unmount_cluster
  mount_cluster "$@"
}

kill_daemon() { # as a crash would; the dead mount is cleared away
  cd "$HOME" || return
  kill -KILL "$DAEMON_PID"
  wait "$DAEMON_PID" 2>/dev/null || :
  DAEMON_PID=
  ! is_mounted || fusermount3 -uz "$MNT"
}

submit() { # NAME <SPEC; fails if the spec is rejected
  within mkdir -p "$MNT/jobs/$1" && within tee "$MNT/jobs/$1/spec.yaml" >/dev/null
}

job_id() { # NAME
  within cat "$MNT/jobs/$1/id"
}

connection_field() { # KEY
  within sed -n "s/^$1: //p" "$MNT/connection"
}

await_status() { # NAME STATE
  await_output "$2" within cat "$MNT/jobs/$1/status"
}

allow_stderr() { # REGEX: lines of the daemon's stderr that this test expects
  echo "$1" >>"$SANDBOX/log/allowed"
}

show_mount() {
  is_mounted || return 0
  timeout -k 1 5 sh -c 'cd "$0" && tail -v -n 30 connection queue events jobs/*/error' "$MNT" 2>/dev/null || :
}

show_daemon_complaints() { # and fail if there are any
  touch "$SANDBOX"/log/{allowed,daemon}
  ! cat "$SANDBOX"/log/{daemon,sanitizer.*} 2>/dev/null | grep -Evf "$SANDBOX/log/allowed" | head -n 150 |
    sed 's/^/slurmfs said: /' | grep .
}
