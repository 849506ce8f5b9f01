#!/bin/sh
# The cluster's end of a lane: serve.sh NONCE TICK PATH. It evaluates each input line that starts with NONCE and
# skips all others, so what a script leaves of its payload is never run. frame.h describes what it prints.
#
# This shell never waits for a script, which may be beyond killing. It waits for events, and answers for a
# script that is late. Scripts print through a relay, so that dropping the relay cuts a late one off.
#
#   1  the lane's output      3  the lane's input                   5  the relay's input, or 1 while there is none
#   2  beats and slow replies 4  events: tick, feed, fed, free, done
#
# Times are hundredths of a second since the login node booted: no fork reads them, and nobody can set them.
_nonce=$1 _tick=$2 _locale=${LC_ALL-}
command -v sbatch >/dev/null || PATH=$PATH:$3
LC_ALL=C
set --

link_clock() {
  read -r _now _rest </proc/uptime
  _now=${_now%.*}${_now#*.}
  _now=${_now#0}
}

# KIND [ID]
link_mark() {
  printf '%s %s %s 0 %s .\n' "$_nonce" "$1" "${2-$_id}" "$_now"
}

link_make_fifo() {
  _dir=$({ mktemp -d || mktemp -d -p /dev/shm || mktemp -d -p "$HOME"; } 2>/dev/null) || {
    echo "slurmfs: no temporary folder can be made in /tmp, /dev/shm or the home folder" >&2
    exit 1
  }
  mkfifo "$_dir/fifo" || exit
}

link_open_relay() {
  link_make_fifo
  cat "$_dir/fifo" 2>/dev/null 3<&- 4>&- 5>&- &
  _relay=$!
  exec 5>"$_dir/fifo"
  rm -r "$_dir"
}

link_script() {
  exec 3<&- 4>&-
  [ -z "$_locale" ] || LC_ALL=$_locale
  cd 2>/dev/null || cd / || exit
  eval "$_script"
}

link_feed() {
  if [ "$_size" = 0 ]; then
    link_script "$@"
  elif [ "$_size" -le 65536 ]; then
    head -c "$_size" <&3 2>/dev/null | link_script "$@"
  else
    {
      read -r _self _rest </proc/self/stat
      echo "feed $_id $_self" >&4
      exec head -c "$_size" <&3
    } | {
      (link_script "$@")
      _status=$?
      cat >/dev/null
      exit "$_status"
    }
  fi
}

link_work() {
  exec </dev/null >&5 2>/dev/null
  trap : PIPE
  _said=$(
    exec 2>&1 >&5 5>&-
    link_feed "$@"
  )
  _status=$?
  link_clock
  printf '%s out %s 0 0 .\n%.65536s%s end %s %s %s .\n' \
    "$_nonce" "$_id" "$_said" "$_nonce" "$_id" "$_status" "$_now"
  echo "done $_id $?" >&4
}

# PID: sets _count to the bytes it has written, if the kernel tells.
link_written() {
  { read -r _rest && read -r _rest _count; } 2>/dev/null <"/proc/$1/io"
}

# A script's time starts anew whenever 16 KB have moved in or out.
link_in_time() {
  ! link_written "$_relay" || _out=$_count
  ! link_written "$_feeder" || _in=$_count
  if [ -z "$_first" ]; then
    _first=$_out _moved=$((_in + _out))
    return
  fi
  [ $((_in + _out - _moved)) -lt 16384 ] || _since=$_now _moved=$((_in + _out))
  [ $((_now - _since)) -lt "$_limit" ] && [ $((_out - _first)) -le $((_most + 1048576)) ]
}

# PID,...: ends these and their descendants. What has left the process tree or the session, or ignores TERM, was
# meant to go on. pgrep is slow on a crowded login node, so the lane shows meanwhile that it is alive.
link_abandon() {
  _doomed=$(
    _level=$1
    while [ -n "$_level" ]; do
      echo "$_level" | tr , ' '
      link_mark beat 0 >&2
      _level=$(pgrep -d , -s 0 -P "$_level" 2>/dev/null)
    done
  )
  # shellcheck disable=SC2086
  kill $_doomed 2>/dev/null
}

# Waits for the next event, and meanwhile shows that the lane is alive.
link_await() {
  if [ -z "$_ticker" ]; then
    {
      exec >&4 2>&- 3<&- 5>&-
      sleep "$_tick"
      echo tick
    } &
    _ticker=$!
  fi
  read -r _event _whose _value <&4
  link_clock
  if [ "$_event" = tick ]; then
    wait "$_ticker"
    _ticker=
    link_mark beat >&2
    link_review
  elif [ "$_event" = 'done' ]; then
    link_review "$_whose"
  fi
}

link_supervise() {
  [ -n "$_relay" ] || link_open_relay
  link_work "$@" &
  _worker=$! _since=$_now _feeder=none _first='' _in=0 _out=0
  while :; do
    link_await
    case $_event.$_whose in
      "done.$_id")
        [ "$_value" = 0 ] || exit
        wait "$_worker"
        return
        ;;
      "feed.$_id") _feeder=$_value ;;
      tick.) link_in_time || break ;;
    esac
  done
  _late_at=$_now _late_one="$_script $_subject"
  link_abandon "$_worker"
  kill -9 "$_relay"
  wait "$_relay" 2>/dev/null
  _relay=''
  exec 5>&1
  link_mark late || exit
}

# Turns lines of base64 into frames that are small enough to be written whole, since stderr has many writers.
link_cut() {
  MOST=$_most PIECE="$_nonce piece $_id 0 0 ." WHOLE="$_nonce whole $_id $_packed 0 ." exec awk '
    { printf "\n%s%s\n", $0, ENVIRON["PIECE"]; fflush() }
    NR * 2250 > ENVIRON["MOST"] + 131072 { exit }
    END { print ENVIRON["WHOLE"] }'
}

link_pack() {
  [ "$_packed" = 0 ] || exec gzip -1
  exec cat
}

link_work_aside() {
  read -r _self _rest </proc/self/stat
  echo "$_self" >&6
  exec 3<&0 4>/dev/null 5>&1 6>&-
  link_work "$@"
}

# Starts a slow request, whose output goes to stderr. Prints its worker's and its last writer's process ids.
link_start_aside() {
  exec 6>&1 >&2 3<&- 4>&- 5>&-
  { [ -z "$_held" ] || printf %s "$_held" | base64 -d; } | link_work_aside "$@" |
    { exec 6>&- && link_pack; } | { exec 6>&- && exec base64 -w 3000; } | { exec 6>&- && link_cut; } &
  echo "$!" >&6
}

# PID: whether it runs in this session. A laptop may sleep for long enough that the number is given out again.
link_is_running() {
  { read -r _rest _rest _state _rest _rest _its_session _rest; } 2>/dev/null <"/proc/$1/stat" &&
    [ "$_state" != Z ] && [ "$_its_session" = "$_session" ]
}

# ID LIMIT SINCE WRITTEN PID PID: shows that a slow request is alive and keeps it in `_asides`, or answers that it is
# late. Its time starts anew whenever 16 KB have moved out.
link_review_aside() {
  _alive='' _written=0
  for _pid in "$5" "$6"; do
    link_is_running "$_pid" || continue
    _alive=${_alive:+$_alive,}$_pid
    ! link_written "$_pid" || _written=$((_written + _count))
  done
  [ -n "$_alive" ] || return 0
  [ $((_written - $4)) -lt 16384 ] || set -- "$1" "$2" "$_now" "$_written" "$5" "$6"
  if [ $((_now - $3)) -lt "$2" ]; then
    link_mark beat "$1" >&2
    _asides="$_asides link_review_aside $1 $2 $3 $4 $5 $6;"
  else
    link_mark late "$1" >&2
    link_abandon "$_alive"
  fi
}

# [ID]: `_turns` has ID:PID:DEADLINE for each request that takes turns and still runs. This drops ID, and those that
# have died or are late. It shows that the rest are alive, and counts them in `_running`. Slow requests are reviewed too.
link_review() {
  eval "_asides=''; $_asides"
  _rest=$_turns _turns='' _running=0
  while [ -n "$_rest" ]; do
    _turn=${_rest%% *} _rest=${_rest#* }
    _pid=${_turn#*:}
    if [ "${_turn%%:*}" = "${1-}" ] || ! kill -0 "${_pid%:*}" 2>/dev/null; then
      continue
    elif [ "$_now" -gt "${_pid#*:}" ]; then
      link_mark late "${_turn%%:*}" >&2
    else
      [ -n "${1-}" ] || link_mark beat "${_turn%%:*}" >&2
      _turns="$_turns$_turn " _running=$((_running + 1))
    fi
  done
}

# A pipe holds a small payload whole, so only a large one can be stuck behind a script that does not read.
link_feed_turn() {
  exec 5>&-
  if [ "$_size" -le 32768 ]; then
    [ "$_size" = 0 ] || head -c "$_size" <&3 2>/dev/null
  else
    while [ "$_size" -gt 0 ] && read -r _piece <&3 &&
      timeout $((_limit / 100 + 1)) head -c "$_piece" <&3 2>/dev/null; do
      _size=$((_size - _piece))
      link_mark taken >&2
    done
  fi
  echo "fed $_id" >&4
}

link_work_turn() {
  exec >&2 3<&- 5>&-
  _said=$(
    exec 6>&4 2>/dev/null
    # shellcheck disable=SC2034
    link_go_on="free $_id" link_await_turn="while { read -r _ _ _state _; } </proc/$_before/stat &&
      [ \$_state != Z ] && read -r _now _ </proc/uptime && [ \${_now%.*}\${_now#*.} -lt $_before_until ]; do
      sleep 0.01; done"
    link_script "$@"
  )
  _status=$?
  echo "done $_id 0" >&4
  exec </dev/null
  # shellcheck disable=SC2154
  if [ "${#_said}" -lt 3000 ] && [ "${_said%%"$_nl"*}" = "$_said" ]; then
    printf '\n%s%s line %s %s 0 .\n' "$_said" "$_nonce" "$_id" "$_status"
  else
    printf '%s\n%s out %s 0 0 .\n%s end %s %s 0 .\n' "$_said" "$_nonce" "$_id" "$_nonce" "$_id" "$_status" |
      link_pack | base64 -w 3000 | link_cut
  fi
}

# LinkRequest's `at_once` has the rules. The lane never goes on while the payload is still being read from its input.
link_take_turn() {
  while [ "$_running" -ge "$_at_once" ]; do link_await; done
  [ "$_running" != 0 ] || _patience=100 _before=none
  link_feed_turn | link_work_turn "$@" &
  _worker=$! _fed='' _freed='' _done=''
  while :; do
    link_await
    case $_event.$_whose in
      "fed.$_id") _fed=$_now ;;
      "free.$_id") _freed=$_now ;;
      "done.$_id") _done=yes ;;
    esac
    [ -n "$_fed" ] || continue
    [ -z "$_done" ] || return 0
    if [ -n "$_freed" ]; then
      [ "$_running" = 0 ] || _patience=0
      _before=$_worker _before_until=$((_freed + _patience))
      break
    fi
    [ $((_now - _fed)) -lt "$_limit" ] || break
  done
  _turns="$_turns$_id:$_worker:$((_fed + 4 * _limit)) "
}

# A change expires at its deadline. Anything else does if it has queued behind its like, the same script with the
# same last argument, and that was late: each further piece of a file that hangs would stop the lane anew.
link_has_expired() {
  if [ "$_changes" = 1 ]; then
    [ "$_at_once" = 0 ] || [ "$_asked" -gt "$_turned_at" ] || _asked=$_turned_at
    [ "$_now" -gt $((_asked + _limit)) ]
  else
    [ "$_asked" -lt "$_late_at" ] && [ "$_script $_subject" = "$_late_one" ]
  fi
}

# ID SCRIPT SLOW AT_ONCE CHANGES ASKED LIMIT MOST_OUTPUT PAYLOAD_SIZE ARGUMENT...
link_run() {
  _id=$1 _script=$2 _slow=$3 _at_once=$4 _changes=$5 _asked=$6 _limit=$7 _most=$8 _size=$9 _held='' _subject=''
  shift 9
  for _subject; do :; done
  link_clock
  link_review
  if link_has_expired; then
    [ "$_at_once" != 0 ] || head -c "$_size" <&3 >/dev/null
    link_mark expired >&5
  elif [ "$_at_once" != 0 ]; then
    link_take_turn "$@"
    _turned_at=$_now
    link_mark aside >&5
  elif [ "$_slow" = 1 ]; then
    [ "$_size" = 0 ] || _held=$(head -c "$_size" <&3 | base64)
    # shellcheck disable=SC2046
    set -- $(link_start_aside "$@")
    _asides="$_asides link_review_aside $_id $_limit $_now 0 $1 $2;"
    link_mark aside >&5
  else
    link_supervise "$@"
  fi
}

# ID
link_ping() {
  _id=$1
  link_clock
  link_review
  link_mark end >&5
}

# SIZE: `read` costs a system call for each byte, so a long request follows its line like a payload.
link_long() {
  eval "$(head -c "$1" <&3)"
}

cd / || exit
exec 3<&0
link_make_fifo
exec 4<>"$_dir/fifo" 5>&1
rm -r "$_dir"
trap : PIPE
read -r _rest _rest _rest _rest _rest _session _rest </proc/self/stat
_id=0 _late_at=0 _late_one='' _relay='' _ticker='' _turns='' _asides='' _packed=0
_turned_at=0 _patience=100 _before=none _before_until=0
! command -v gzip >/dev/null || _packed=1
link_clock
link_mark ready
link_mark ready >&2
while IFS= read -r _line; do
  case $_line in
    "$_nonce "*) eval "${_line#* }" ;;
  esac
done
# Nobody listens any more, but a slow request that hangs must still be ended.
while [ -n "$_asides" ]; do link_await; done
