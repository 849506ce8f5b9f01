# The far end of `shell -L`: carries any number of connections to port $1 of this node over stdin and stdout,
# so that they cost one job step and one ssh session, and nothing listens here. The near end is
# fs/command/forward.c.
#   in:  "open ID", "close ID", or "data ID LENGTH" followed by that many bytes
#   out: "slurmfs-tunnel" once, then "data ID BASE64", "closed ID" or "refused ID"
# shellcheck shell=bash
port=$1
sockets=() readers=()

# Each line fits in PIPE_BUF, so the lines of different connections do not mix.
read_socket() {
  local socket lines line
  for socket in "${sockets[@]}"; do exec {socket}>&-; done
  while lines=$(dd bs=1M count=1 | base64 -w 4000) && [[ $lines ]]; do
    for line in $lines; do echo "data $1 $line"; done
  done
  echo "closed $1"
}

open_socket() {
  local host socket
  for host in 127.0.0.1 ::1 "$HOSTNAME"; do
    exec {socket}<>"/dev/tcp/$host/$port" || continue
    sockets[$1]=$socket
    # In a process group of its own, so that its dd can be ended with it.
    set -m
    read_socket "$1" <&"$socket" &
    set +m
    readers[$1]=$!
    return
  done
  echo "refused $1"
}

close_socket() {
  local socket=${sockets[$1]}
  [[ $socket ]] || return 0
  kill -- "-${readers[$1]}"
  exec {socket}>&-
  unset "sockets[$1]" "readers[$1]"
}

serve() {
  local verb id length
  printf '\nslurmfs-tunnel\n'
  while read -r verb id length; do
    case $verb in
      open) open_socket "$id" ;;
      close) close_socket "$id" ;;
      data) head -c "$length" | { cat >&"${sockets[id]}" || cat >/dev/null; } ;;
    esac
  done
  for id in "${!sockets[@]}"; do close_socket "$id"; done
}

serve 2>/dev/null | cat
