# shellcheck shell=sh
# Runs the script "$1" with the other arguments, for at most "$4" seconds, and prints what it printed. It has a
# process group of its own and no parent here, so it outlives this request and the connection.
slurmfs_script=$1
slurmfs_limit=$4
shift
set -- -c "$slurmfs_script" sh "$@"
# dash would drop the login's exported functions. bash -p hands them on without defining them.
if [ -n "${BASH_VERSION-}" ]; then set -- bash --norc --posix -p "$@"; else set -- /bin/sh "$@"; fi
exec 3<&0
slurmfs_answer=$(
  timeout -s ALRM -k 30 "$slurmfs_limit" "$@" <&3 2>/dev/null 3<&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&- &
)
printf '%s\n' "$slurmfs_answer"
