# What exactly_once.bats, outages.bats and journal.bats share. SOAK=1 chooses their long form, and SEED other dice.
# shellcheck shell=bash disable=SC2034
load ../harness/harness

TIMEOUT=4
STATE=$HOME/state
GATES=$EXCHANGE/$CLUSTER_USER-gates
HELD=$'command: "true"\nhold: true'

setup() {
  mkdir -m 777 "$GATES"
  RANDOM=${SEED:=1}
}

# The first login has the usual patience. A later one that is too slow for this machine only mounts offline.
mount_impatient() { # [OPTION,...]
  allow_stderr 'warning: mounting offline'
  mount_cluster "state=$STATE"
  remount_cluster "state=$STATE,timeout=$TIMEOUT" "$@"
  await_link connected
}

await_link() { # connected|offline
  await within grep -qx "state: $1" "$MNT/connection"
}

await_event() { # NAME REGEX
  await within grep -Eq "^[^ ]+ $1 [^ ]+ .*($2)" "$MNT/events"
}

# Each later mount has the faults of machine.c, which are files in $GATES.
use_faulty_machine() {
  # shellcheck disable=SC2317
  slurmfs() {
    exec env ASAN_OPTIONS="$ASAN_OPTIONS:verify_asan_link_order=0" MACHINE_FAULTS="$GATES" \
      LD_PRELOAD="$BUILD_DIR/tests/mount/machine.so" slurmfs "$@"
  }
}

set_machine() { # clock|slept|disk NUMBER
  echo "$2" >"$GATES/new" && mv "$GATES/new" "$GATES/$1"
}

# COMMAND then has the gates COMMAND.before and COMMAND.after, and waits at one that is closed.
add_gates() { # COMMAND...
  local name
  for name; do
    wrap "$name" <<END
pass() { while [ -e "\$1" ]; do : >"\$1.reached" && sleep 0.1; done; }
pass $GATES/$name.before
"\$REAL" "\$@"
status=\$?
pass $GATES/$name.after
exit \$status
END
  done
}

close_gate() { # GATE
  rm -f "$GATES/$1.reached"
  : >"$GATES/$1"
}

await_gate() { # GATE
  await test -e "$GATES/$1.reached"
}

open_gate() { # GATE
  rm -f "$GATES/$1"
}

# The next Slurm poll kills the shell that serves it.
kill_remote_shell() {
  wrap squeue <<END
! mkdir $GATES/killed 2>/dev/null || kill -KILL \$(ps -o sid= -p \$\$)
exec "\$REAL" "\$@"
END
  within tee "$MNT/ctl" <<<refresh &>/dev/null || :
  await test -e "$GATES/killed"
  unwrap squeue
  remote rmdir "$GATES/killed"
}

break_with() { # kill|cut|silence
  case $1 in
    kill) kill_daemon ;;
    cut) relay_cut ;;
    silence)
      relay_silence
      within tee "$MNT/ctl" <<<refresh &>/dev/null || :
      ;;
  esac
  [[ $1 == kill ]] || await_link offline
}

undo() { # kill|cut|silence
  case $1 in
    kill) mount_cluster "${MOUNT_OPTIONS[@]}" ;;
    cut) relay_start ;;
    silence) relay_resume ;;
  esac
}

mend() { # kill|cut|silence
  undo "$1"
  await_link connected
}

# Failures in quick succession make the pauses between logins grow, which these tests need not sit out.
mend_now() { # kill|cut|silence
  undo "$1"
  within grep -qx 'state: connected' "$MNT/connection" || within tee "$MNT/ctl" <<<reconnect &>/dev/null || :
  await_link connected
}

slurm_has() { # NAME: the id and state of each job of that name that the controller remembers
  remote squeue -h -t all --me -n "$1" -o '%i %T'
}

assert_once() { # NAME: Slurm has one such job, waiting, and it is the directory's
  await_status "$1" PENDING
  assert_equal "$(slurm_has "$1")" "$(job_id "$1") PENDING"
}

status_of() { # NAME
  within cat "$MNT/jobs/$1/status"
}

# Starts PROGRAM as a terminal would, adds it to WAITERS, and returns once it waits for the daemon.
start_waiter() { # PROGRAM...
  env --default-signal "$@" &>/dev/null 3>&- &
  WAITERS+=($!)
  await is_waiting $!
}

is_waiting() { # PID
  grep -Eq 'request_wait_answer|fuse_|wait_for_partner|fifo_open|pipe_wait' "/proc/$1/wchan" && sleep 0.2 &&
    grep -Eq 'request_wait_answer|fuse_|wait_for_partner|fifo_open|pipe_wait' "/proc/$1/wchan"
}

await_waiters() {
  local pid
  for pid in "${WAITERS[@]}"; do
    await has_ended "$pid" || fail "still there: $(tr '\0' ' ' <"/proc/$pid/cmdline")"
  done
  WAITERS=()
}
