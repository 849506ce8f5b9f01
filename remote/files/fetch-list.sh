#!/bin/sh
# WORKDIR OUT BASE COUNT LOG... PATTERN..., where COUNT logs come, which keep their path below any BASE. Lists what a
# fetch is to bring, as four fields each, ended by NUL: "TYPE SIZE MTIME", the path here, the path in the destination,
# and a symlink's target.
# The types ? and ! carry a pattern that matched nothing, and one that could not be read in full.
workdir=$1 out=$2 base=$3 count=$4
shift 4
command -v rsync >/dev/null || {
  echo "the cluster has no rsync on its PATH; load its module in your profile there" >&2
  exit 1
}

# For purge.sh.
[ -z "$out" ] || touch -- "${out%/*}/.slurmfs/listed" 2>/dev/null

remark() {
  printf '%s 0 0\0\0%s\0\0' "$1" "$2"
}

# In the current folder, lists ./PATH under PREFIX. Only PATH itself is followed if it is a symlink.
tree() {
  here=$(pwd -P | sed 's/[%\]/&&/g')
  find -H "$1" \( -type f -o -type d -o -type l \) -printf "%y %s %T@\\0$here/%p\\0$2%p\\0%l\\0" || remark ! "$2$1"
}

while [ "$count" -gt 0 ]; do
  folder=${base:-${1%/*}/}
  if [ -f "$1" ]; then (cd -- "$folder" && tree "./${1#"$folder"}" ''); fi
  count=$((count - 1))
  shift
done
if [ -e "${out%/*}/.slurmfs/carries" ]; then
  # The tasks that an earlier run did are symlinks to its folders.
  for task in "$out"/*; do
    [ ! -e "$task" ] || (cd -- "$out" && tree "./${task##*/}" out/)
  done
elif [ -d "$out" ] && [ -n "$(find -H "$out" ! -type d -print -quit)" ]; then (cd -- "$out" && tree . out/); fi

cd -- "$workdir" 2>/dev/null || gone=yes
IFS=
for pattern; do
  found=
  if [ -n "${gone-}" ]; then
    :
  elif [ -e "./$pattern" ]; then
    found=yes
    tree "./$pattern" ''
  else
    for path in ./$pattern; do
      case $path/ in */../* | */./*) continue ;; esac
      [ -e "$path" ] && found=yes && tree "$path" ''
    done
  fi
  [ -n "$found" ] || remark '?' "$pattern"
done
