# Taking samples, and the peers.
# shellcheck shell=bash disable=SC2034,SC2119,SC2120,SC2153

declare -gA SAMPLES

wanted() { # ROW
  [[ $ROWS == *" $1 "* ]]
}

measure() { # ROW [ARGUMENT...]: over each link, if it was asked for
  wanted "$1" || return 0
  ROW=$1
  for LINK in $LINKS; do
    "row_$1" "${@:2}"
    [[ ! ${DAEMON_PID:-} ]] || unmount_cluster
    forget '!(peer*)'
  done
}

forget() { # PATTERN
  local name
  for name in "${!SAMPLES[@]}"; do
    # shellcheck disable=SC2053
    [[ $name != $1 ]] || unset 'SAMPLES[$name]'
  done
}

sample() { # NAME NUMBER
  SAMPLES[$1]+="$2 "
}

timed() { # NAME COMMAND...: its output is left in $OUT
  local began=${EPOCHREALTIME/./}
  "${@:2}" >"$OUT"
  sample "$1" $((${EPOCHREALTIME/./} - began))
}

# A slow peer does not depend on the link, so its samples, named peer*, serve both.
timed_peer() { # NAME RUNS COMMAND...
  while (($(wc -w <<<"${SAMPLES[$1]:-}") < $2)); do timed "$1" "${@:3}"; done
}

median() { # NAME
  tr ' ' '\n' <<<"${SAMPLES[$1]% }" | sort -n | awk '{ n[NR] = $1 } END { print n[int(NR / 2) + 1] }'
}

mean() { # NAME
  tr ' ' '\n' <<<"${SAMPLES[$1]% }" | awk '{ sum += $1 } END { print int(sum / NR) }'
}

compare() { # WORK OURS PEER_NAME PEER [MOST]: by their medians
  report_ratio "$1" "$(median "$2")" "$3" "$(median "$4")" "${5:-}"
}

# With the options that users get, and once what a new mount asks by itself has been answered.
mount_settled() { # [OPTION,...]
  [[ ! ${DAEMON_PID:-} ]] || unmount_cluster
  mount_cluster "$@"
  within cat queue >/dev/null
}

mount_uncached() {
  [[ ! ${DAEMON_PID:-} ]] || unmount_cluster
  rm -rf "$XDG_CACHE_HOME/slurmfs"
  mount_settled
}

master() { # COMMAND...
  ssh -F "$SSH_CONFIG" -S "$XDG_RUNTIME_DIR/master" "$HOST" "$@"
}

mount_sshfs() { # afresh, at $SSHFS
  ! mountpoint -q "$SSHFS" || fusermount3 -u "$SSHFS"
  sshfs -F "$SSH_CONFIG" "$HOST:" "$SSHFS"
}

peers_start() {
  SSHFS=$HOME/sshfs TMPFS=$HOME/tmpfs OUT=$HOME/tmpfs/out
  mkdir "$SSHFS" "$TMPFS"
  as_root mount -t tmpfs -o "uid=$UID" tmpfs "$TMPFS"
  ssh -F "$SSH_CONFIG" -S "$XDG_RUNTIME_DIR/master" -MNf "$HOST"
}

queue_is_empty() {
  assert_no_output remote squeue -h --me
}

# The job is held, so that running it takes nothing from the measurement.
save() { # NAME
  mkdir "jobs/$1"
  printf 'command: python train.py\nhold: true\n' >"jobs/$1/spec.yaml"
}

save_and_read_id() { # NAME
  save "$1"
  cat "jobs/$1/id"
}

save_many() { # PREFIX COUNT
  local i
  for ((i = 0; i < $2; i++)); do save "$1-$i"; done
  cat "jobs/$1"-*/id
}
