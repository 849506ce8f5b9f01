# shellcheck shell=sh
# purge.sh STAGE_DIR: the only shell that deletes results. Its input is calls of the functions below. A NAME is that of
# a folder in STAGE_DIR itself, which must hold .slurmfs and be no symlink.
export LC_ALL=C
stage_dir=$1

is_staging() {
  [ ! -L "./$1" ] && [ -d "./$1/.slurmfs" ] && [ ! -L "./$1/.slurmfs" ]
}

# PATH. Neither rm nor find follows a symlink, or enters another filesystem.
erase() {
  rm -rf --one-file-system -- "$1" 2>/dev/null && return
  find "./$1" -xdev -type d ! -perm -u+rwx -exec chmod u+rwx -- {} \; && rm -rf --one-file-system -- "$1"
}

# NAME FETCHED WORKDIR PATTERN...: prints the files that the job has written, but for its logs and what a fetch has
# brought. Those in out/ count whenever they were written. The project's unchanged files are links to a bundle's.
results() (
  folder=$stage_dir/$1 fetched=$2 workdir=$3
  shift 3
  began=$folder/.slurmfs/job.sh
  [ ! -e "$folder/.slurmfs/prepare" ] || began=$folder/.slurmfs/prepare
  # Each further piece of a sweep brings a new `prepare`.
  [ ! -e "$folder/.slurmfs/prepared" ] || began=$folder/.slurmfs/prepared
  [ -e "$began" ] || began=/
  listed=$folder/.slurmfs/listed
  [ -e "$listed" ] || listed=$began
  # No fetch has brought a .git, or what was written after it began.
  find_files() {
    find "$@" \( \( -newercc "$listed" -o -path '*/.git/*' \) -printf 'omitted %p\n' -o -printf 'written %p\n' \)
  }
  {
    if [ "$fetched" = y ]; then
      printf 'brought %s\n' "$folder/out"
      IFS=''
      for pattern; do
        # shellcheck disable=SC2086
        printf 'brought %s\n' "$workdir/$pattern" "$workdir"/$pattern
      done
    fi
    find_files -H "$folder/." -xdev \( -name .slurmfs -o -name '.slurmfs-*' -o -name __pycache__ \) -prune -o -type f \
      ! -name 'slurm-*.out' ! -name 'slurm-*.err' \( -links 1 -o -perm -u+w \) -newercc "$began" &&
      { [ ! -d "$folder/out" ] || find_files "$folder/out" -xdev -type f ! -newercc "$began"; } ||
      echo 'written what cannot be read'
  } | awk '{ path = substr($0, 9); while (sub(/\/\.?\//, "/", path)); sub(/\/\.?$/, "", path) }
    $1 == "brought" { brought[path]; next }
    { for (above = path; above != "" && !(above in brought);) if (!sub(/\/[^\/]*$/, "", above)) above = "" }
    above == "" || $1 == "omitted" { print path; exit }'
)

# ID NAME FETCHED WORKDIR PATTERN...: prints a line: "free", "protected", "foreign", "carried", or "results" and one of them.
examine() {
  [ -n "${carried+read}" ] || carried=$(going='' read_all carries)
  if [ -e "$HOME/.slurmfs/protected/${SLURM_CLUSTERS-}.$1" ]; then
    echo protected
  elif [ ! -e "./$2" ] && [ ! -L "./$2" ]; then
    echo free
  elif ! is_staging "$2"; then
    echo foreign
  elif used=$carried && is_used "$2"; then
    echo carried
  else
    shift
    [ ! -e "$1/.slurmfs/copy.sh" ] || /bin/sh "./$1/.slurmfs/copy.sh" share "$stage_dir/$1" >/dev/null 2>&1
    found=$(results "$@")
    printf '%s\n' "${found:+results }${found:-free}"
  fi
}

# NAME. It is renamed first, so that a purge which is killed leaves no folder that looks whole.
remove() {
  erase ".purging-$1" || exit
  ! is_staging "$1" || { mv -T -- "$1" ".purging-$1" && erase ".purging-$1"; } || exit
}

# Whether Slurm never got the job. A withdrawal must outlive any request that is still on its way, so this waits a day.
was_refused() {
  [ -n "$(find "./$1/.slurmfs" -maxdepth 0 -mmin "+$((minutes > 1440 ? minutes : 1440))")" ] || return 1
  refused=''
  for claim in "./$1"/.slurmfs/claim.* "./$1"/.slurmfs/piece.*/.slurmfs/claim.*; do
    [ -L "$claim" ] || [ -e "$claim" ] || continue
    if [ -L "$claim" ]; then last=$(readlink "$claim"); else last=$(tail -n 1 "$claim" 2>/dev/null); fi
    case ${last% .} in refused | withdrawn) refused=yes ;; void) ;; *) return 1 ;; esac
  done
  [ -n "$refused" ]
}

# FILE: that file of each staging folder that stays.
read_all() {
  for name in *; do
    case $going in *" $name "*) continue ;; esac
    [ ! -e "./$name/.slurmfs/$1" ] || printf '%s\0' "./$name/.slurmfs/$1"
  done | xargs -0 -r cat --
}

is_used() {
  case "
$used
" in *"
$1
"*) return 0 ;; esac
  return 1
}

# stage_dir may hold the user's own things, so only a name that slurmfs would give counts.
# A sync names its bundles in `uses` and then checks their seals. So the seal goes first, and `uses` is read again.
drop_unused() {
  used=$(read_all uses) || exit
  for item in code/*.* environments/*.*; do
    if ! printf '%s\n' "$item" | grep -Eqx '[^/]*/.*\.[0-9a-f]{16}' || [ ! -d "$item" ] || [ -L "$item" ] || [ -L "${item%/*}" ] || is_used "$item"; then continue; fi
    set -- "$@" "$item"
    [ "$dry" = y ] || [ ! -e "$item/seal" ] || mv -- "$item/seal" "$item/unsealed" || exit
  done
  used=$(read_all uses) || exit
  for item; do
    if is_used "$item"; then
      [ ! -e "$item/unsealed" ] || mv -- "$item/unsealed" "$item/seal"
    else
      [ "$dry" = y ] || erase "$item" || exit
      printf '%s\n' "$item"
    fi
  done
}

drop_images() {
  [ -d images ] && [ ! -L images ] || return 0
  used=$(read_all job.sh) || exit
  find images -regextype posix-extended -mindepth 1 -maxdepth 1 ! -type d -regex '.*-[0-9a-f]{12}\.([a-z0-9_]+\.)?sqsh.*' \
    -mmin "+$minutes" |
    while IFS= read -r item; do
      image=$(printf '%s\n' "$item" | sed 's/^\(.*-[0-9a-f]\{12\}\)\..*/\1/')
      case $used in *"$image"*) continue ;; esac
      [ "$dry" = y ] || rm -f -- "$item" || exit
      printf '%s\n' "$item"
    done
}

# MINUTES DRY NAME...: deletes, and prints, what no job uses. With DRY y it only prints, as if the NAMEs were gone.
collect() {
  minutes=$1 dry=$2
  shift 2
  going=" $* "
  for name in .purging-*; do
    [ "$dry" = y ] || erase "$name" || exit
  done
  for name in *; do
    { is_staging "$name" && was_refused "$name"; } || continue
    going="$going$name "
    [ "$dry" = y ] || remove "$name"
    printf '%s\n' "$name"
  done
  drop_unused
  drop_images
}

calls=$(cat)
[ -d "$stage_dir" ] || (umask 077 && mkdir -p -- "$stage_dir") || exit
cd -- "$stage_dir" || exit
eval "$calls" </dev/null
