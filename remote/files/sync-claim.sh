#!/bin/sh
# REMOTE_PATH OWNER_FILE SOURCE IN_PLACE LINK..., and as input the items to come: d, f or l, then the path and a NUL.
# IN_PLACE is y or n. Makes sure that a sync may go ahead, and prints what tells its OWNER_FILE from any other file.
# In place, "MTIME ./PATH" follows for each file that is there. Each is ended by NUL.
fail() {
  printf '%s\n' "$*" >&2
  exit 1
}
export LC_ALL=C
root=$1 owner=$1/$2 source=$3 in_place=$4
shift 4

command -v rsync >/dev/null || fail "the cluster has no rsync on its PATH; load its module in your profile there"
mkdir -p -- "$root" && cd -- "$root" || exit
[ -s "$owner" ] || printf '%s\n' "$source" >"$owner" || exit
[ "$(cat -- "$owner")" = "$source" ] ||
  fail "$root on the cluster belongs to $(head -c 4096 -- "$owner"), not to $source." \
    "Set another remote_path in this project's .cluster.yaml, or remove $owner there to hand it over"
for link; do
  [ -e "./$link" ] || fail "link: there is no $root/$link on the cluster; put it there, or take it out of link"
done

stat --printf '%i %Z\0' -- "$owner" || exit
exec 3>&1

# rsync would delete what stands in the way of another kind of file.
# shellcheck disable=SC2016
clash=$(xargs -0 -r sh -c '
  [ "$0" = n ] || printf "%s\0" "$@" | sed -z -n "s|^[fl]|./|p" | xargs -0 -r stat --printf "%.9Y %n\0" >&3 2>/dev/null
  for item; do
    path=./${item#?}
    [ -e "$path" ] || [ -L "$path" ] || continue
    if [ -L "$path" ]; then there=l; elif [ -d "$path" ]; then there=d; else there=f; fi
    case $0$there$item in
      ?dd* | ?ff* | ?ll* | nfl* | nlf*) continue ;;
    esac
    printf "%s\n" "${item#?}"
  done' "$in_place" | head -n 1)
[ -z "$clash" ] ||
  fail "$root/$clash on the cluster is another kind of file than here, and sync deletes nothing." \
    "Move it away there, or name it under exclude or link"
