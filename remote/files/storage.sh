# shellcheck shell=sh
# storage.sh STAGE_DIR, after room.sh, and as input the staging folders that need no walk, a line each. Prints a line of
# room() behind "room ", "known NAME" for each of those folders that is still there, and "size KB FILES NAME" for all
# else that slurmfs has made. A file with several names counts once, under the first: the bundles come before the jobs.
export LC_ALL=C
folder=$1
while [ ! -d "$folder" ]; do folder=$(dirname -- "$folder"); done
room "$folder" </dev/null | sed 's/^/room /'
[ "$folder" = "$1" ] || exit 0
cd -- "$1" || exit
exec 3>&1
{
  sed 's/^/known /'
  for name in code/* projects/* images/* environments/*; do
    [ ! -e "$name" ] || printf 'found %s\n' "$name"
  done
  for name in * .purging-*; do
    [ -L "$name" ] || [ ! -d "$name/.slurmfs" ] || printf 'found %s\n' "$name"
  done
} | awk '{ name = substr($0, 7) } $1 == "known" { known[name] } $1 == "found" {
    if (name in known) print "known " name >"/dev/stderr"; else print "./" name }' 2>&3 | tr '\n' '\0' |
  xargs -0 -r sh -c 'exec find "$@" -xdev -printf "%y %n %i %k %H\n" 2>/dev/null' sh |
  awk '$1 == "d" || $2 == 1 || !seen[$3]++ { name = substr($0, index($0, "./") + 2); size[name] += $4; files[name]++ }
    END { for (name in size) printf "size %.0f %.0f %s\n", size[name], files[name], name }'
