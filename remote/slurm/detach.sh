# shellcheck shell=sh disable=SC2154
# Runs the script "$1" with the other arguments, for at most "$4" seconds. It has a process group of its own, and
# the lane never kills it, so it outlives this request and the connection.
slurmfs_script="link_go_on='$link_go_on' link_await_turn='$link_await_turn'; $1"
slurmfs_limit=$4
shift
set -- -c "$slurmfs_script" sh "$@"
# dash would drop the login's exported functions. bash -p hands them on without defining them.
if [ -n "${BASH_VERSION-}" ]; then set -- bash --norc --posix -p "$@"; else set -- /bin/sh "$@"; fi
exec timeout -s ALRM -k 30 "$slurmfs_limit" "$@" 7>&- 8>&- 9>&-
