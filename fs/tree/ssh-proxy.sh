# proxy has|connect JOB.CLUSTER: what ssh runs on this machine for such a host. JOB is a directory in jobs/, or an id.
# It follows `mount`, `cluster` and `folder`, which holds the keys. The far end is slurmfs_serve_ssh in shell-sshd.sh.
# shellcheck shell=sh disable=SC2154
job=${2%."$cluster"}
case $job in
  */* | .*) exit 1 ;;
  *[!0-9_+]*) shell=$mount/jobs/$job/shell ;;
  *) if [ -d "$mount/jobs/$job" ]; then shell=$mount/jobs/$job/shell; else shell=$mount/by-id/$job/shell; fi ;;
esac

make_keys() {
  [ ! -s "$folder/known_hosts" ] || return 0
  rm -f "$folder/user" "$folder/host"
  ssh-keygen -q -t ed25519 -N '' -C slurmfs -f "$folder/user" && ssh-keygen -q -t ed25519 -N '' -C slurmfs -f "$folder/host" &&
    echo "slurmfs-job $(cat "$folder/host.pub")" >"$folder/known_hosts"
}

if [ "$1" = has ]; then
  timeout 30 test -e "$shell" && (flock 9 && make_keys) 9>"$folder/lock"
  exit
fi
# The host's key goes ahead of ssh's own words, so that no command line holds it.
# Nothing waits for cat, which ends only after ssh has seen this script end.
exec 3<&0
{ { cat "$folder/user.pub" && base64 -w 0 "$folder/host" && echo && exec cat <&3; } & } | exec "$shell" --sshd 3<&-
