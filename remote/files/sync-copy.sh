#!/bin/sh
# REMOTE_PATH COPY SUM LINK..., and as input the items: a letter, then the path and a NUL. The letters are d for a
# folder, s for a file that SUM covers, and f or l for the rest.
# Makes the job's copy, whole or not at all. Prints only what a fresh transfer may mend.
root=$1 copy=$2 sum=$3
shift 3
export LC_ALL=C

(umask 077 && mkdir -p -- "${copy%/*}/") && scratch=$(mktemp -d -- "$copy.XXXXXX") || exit
trap 'rm -rf -- "$scratch"' EXIT
trap 'exit 1' HUP TERM
new=$scratch/new
cat >"$scratch/items" && mkdir -- "$new" || exit

each() {
  kinds=$1
  shift
  sed -z -n "s|^[$kinds]|./|p" "$scratch/items" | xargs -0 -r "$@"
}

cd -- "$new" && each d mkdir -- || exit
# cp --preserve=mode would also copy ACLs, which fails from NFSv4 to another filesystem, and would clear the setgid
# bit of the new folders. Without a umask, a new file gets its source's mode anyway.
(cd -- "$root" && umask 0 && each sfl cp -P --parents --preserve=timestamps --reflink=auto -t "$new" --) 2>&1 || exit 0
if [ "$(each s sha256sum -- | sed 's/^\\//' | cut -c 1-64 | sha256sum)" != "$sum  -" ]; then
  echo "something changed the files in $root while they were being copied; save again"
  exit 0
fi

for link; do
  mkdir -p -- "$(dirname -- "./$link")" && ln -s -T -- "$root/$link" "./$link" || exit
done
# What an earlier attempt left may have been run in, so it is set aside.
if [ -e "$copy" ] && ! rmdir -- "$copy" 2>/dev/null; then mv -T -- "$copy" "$scratch.old" || exit; fi
mv -T -- "$new" "$copy"
