# The body of the `shell` executables. It runs on this machine, after shell.c has defined:
#   connect OPTION LINE   runs LINE in the login shell; OPTION is ssh's -t or -T
#   prelude               sh that prepares the login node
#   name                  the job in words, or nothing for the login node
#   refusal               why no command can run, or nothing
#   state, reason         the job's status and its cause, if it has yet to start
#   launcher, id          the srun command that enters the job, and its id for scancel
#   pick, several         the text of shell-node.sh with what it needs; whether the job has several nodes
#   enter, host           the text of shell-enter.sh with what it needs, but for the options; its slurmfs_host
#   slurmfs, tunnel       this program, and the text of tunnel.sh
# shellcheck shell=sh disable=SC2154

place=${name:+the first node of $name}
place=${place:-the login node}
node='' container='' plain='' end='' port='' sshd=''

usage() {
  printf '%s\n' \
    "shell                    an interactive shell on $place" \
    "shell 'LINE'             a line of bash" \
    'shell PROGRAM WORD...    a program with exactly these arguments' \
    'shell -L [LOCAL:]PORT    make PORT there reachable on this machine, until Ctrl-C'
  [ -z "$name" ] || printf '%s\n' '' 'Before any of these:' \
    '--node NAME|NUMBER       on this node of the job; numbers start at 0' \
    "--container              in the job's container" \
    "--plain                  without the job's variables, and without waiting for its setup" \
    '--end                    cancel the job afterwards, unless the connection dropped'
}

fail() {
  printf 'shell: %s\n' "$2" >&2
  exit "$1"
}

quote() {
  for word; do
    printf " '"
    printf '%s' "$word" | LC_ALL=C sed "s/'/'\\\\''/g"
    printf "'"
  done
}

# The login shell may be tcsh or fish, which quote differently: it sees nothing but base64.
remote_line() {
  coded=$(printf '%s\n%s' "$prelude" "$1" | base64 | tr -d '\n')
  printf "exec /bin/sh -c 'eval \"\$(echo %s | base64 -d)\"'" "$coded"
}

# -t|-T user, or sshd, or line LINE, or program PROGRAM WORD...: runs it in the place that the options name.
start() {
  terminal=$1
  shift
  if [ -n "$name" ]; then
    [ -z "$plain" ] || host=''
    [ "$terminal" = -T ] || launcher="$launcher --pty"
    # Slurm would hold back sshd's bytes until a line ends.
    [ -z "$sshd" ] || launcher="$launcher --unbuffered"
    line="exec $launcher"
    [ -z "$node$several" ] || line=$(printf 'node=%s\n%s\n%s' "$node" "$pick" "$line"' --nodelist="$node" $gpus')
    line=$line$(quote bash --norc -pc "slurmfs_host=$host slurmfs_container=$container; $enter" shell "$@")
  else
    case $1 in
      user) line='exec "${SHELL:-/bin/sh}" -l' ;;
      line) line=exec$(quote bash -c "$2") ;;
      program) shift && line=exec$(quote sh -c 'exec "$@"' shell "$@") ;;
    esac
  fi
  connect "$terminal" "$(remote_line "$line")"
}

is_port() {
  case $1 in '' | *[!0-9]* | 0?* | ??????*) return 1 ;; esac
  [ "$1" -le 65535 ]
}

# Sets the options, and `used` to the number of words that they take.
read_options() {
  used=$#
  while [ $# != 0 ]; do
    case $1 in
      -h | --help) usage && exit ;;
      --node | --node=* | --container | --plain | --end | --sshd)
        [ -n "$name" ] || fail 2 "$1 is for a job's shell, such as jobs/NAME/shell"
        ;;
    esac
    case $1 in
      --node) node=${2:--} && shift $(($# > 1)) ;;
      --node=*) node=${1#*=} && node=${node:--} ;;
      --container) container=yes ;;
      --plain) plain=yes ;;
      --end) end=yes ;;
      --sshd) sshd=yes ;;
      -L) port=${2:--} && shift $(($# > 1)) ;;
      -L*) port=${1#-L} ;;
      --) shift && break ;;
      -*) fail 2 "there is no flag $1; see shell --help" ;;
      *) break ;;
    esac
    shift
  done
  used=$((used - $#))
  case $node in -* | *[!A-Za-z0-9._-]*) fail 2 "--node takes a node's name or number, as in: shell --node 1" ;; esac
  [ -z "$node" ] || place="node $node of $name"
  near=${port%%:*} far=${port#*:}
  if [ -n "$port" ] && { [ $# != 0 ] || [ -n "$end" ] || ! is_port "$near" || ! is_port "$far" || [ "$far" = 0 ]; }; then
    fail 2 '-L takes PORT or LOCAL:PORT, as in: shell -L 8888'
  fi
}

# Starts this program anew once the job's status has changed. An open `events` tells the mount that somebody waits,
# and reading it costs the cluster nothing. It has no line for each task of an array.
await_start() {
  printf 'shell: waiting for %s, which is %s\n' "$name" "$state${reason:+ ($reason)}" >&2
  while now='' && read -r now 2>/dev/null <"${self%/*}/status" && [ "$now" = "$state" ]; do
    naps=0
    until read -r _ || [ $((naps += 1)) = 25 ]; do sleep 0.2; done
    while read -r _; do :; done
  done <"${self%/*}/events"
  [ -x "$self" ] || fail 1 "$name is not running: its status is ${now:-gone}"
  exec "$self" "$@"
}

# shellcheck disable=SC2317
through() {
  exec "$@"
}

case $0 in /*) self=$0 ;; *) self=$PWD/$0 ;; esac
read_options "$@"
[ -z "$refusal" ] || fail 1 "$refusal"
# Staying in the mount would keep it from being unmounted.
cd / || exit
[ -z "$state" ] || await_start "$@"
shift "$used"

if [ -n "$port" ]; then
  # shellcheck disable=SC2317
  through() {
    exec "$slurmfs" --forward -- "$near" "port $far of $place" "$@"
  }
  plain=yes container=''
  set -- bash -c "$tunnel" slurmfs-tunnel "$far"
fi
case $#$sshd in
  0yes) set -- sshd ;;
  0) set -- user ;;
  1) set -- line "$1" ;;
  *) set -- program "$@" ;;
esac
# A terminal merges the streams and rewrites line ends, so there is none once any stream is redirected.
if [ -z "$port" ] && [ -t 0 ] && [ -t 1 ] && [ -t 2 ]; then set -- -t "$@"; else set -- -T "$@"; fi
[ -n "$end" ] || start "$@"

(start "$@")
status=$?
[ "$status" != 255 ] || fail 255 "the connection dropped, so $name goes on; to come back, run $self --end"
(connect -T "$(remote_line "scancel --quiet $id")") </dev/null ||
  printf 'shell: %s could not be cancelled\n' "$name" >&2
exit "$status"
