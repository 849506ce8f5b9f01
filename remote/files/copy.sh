#!/bin/sh
# copy.sh VERB STAGE: fills a job's copy of its project from the bundles (remote/files/bundles.h). The copy is
#
#   empty   until something needs it;
#   shared  after `show` or `share`: its unchanged files are read-only hard links to the bundles', and cost no space;
#   own     after `own`, which the job runs as it starts: every file is its own, and it may write to any.
#
# code.tgz has a list of paths for each bundle, and one of the folders. The job's tasks and the mount may all come at
# once, on different nodes, so they take turns. Turn N belongs to whoever creates copy.N, who writes the verb there, a
# dot every five seconds, and at last " end STATE".
export LC_ALL=C
verb=$1 private=$2/.slurmfs copy=$2/project code=${2%/*}/code
state=empty turn=1 lists='' beats='' looks=0

fail() {
  printf 'slurmfs: %s\n' "$*" >&2
  exit 1
}

# Sets `state` to what the turn has left. One that is silent for 90 seconds has been killed.
await_turn() {
  seen='' silent=0
  while :; do
    read -r said <"$private/copy.$turn"
    case $said in *' end '*)
      state=${said##* end } state=${state%%.*}
      return
      ;;
    esac
    if [ "$said" = "$seen" ]; then silent=$((silent + 1)); else seen=$said silent=0; fi
    if [ "$silent" -ge 450 ] || [ -e "$private/copy.$((turn + 1))" ]; then break; fi
    if [ $((looks += 1)) -le 20 ]; then sleep 0.01; else sleep 0.2; fi
  done
  case $said in share*) state=shared ;; esac
}

end_turn() {
  kill "$beats" 2>/dev/null
  [ -z "$lists" ] || rm -rf -- "$lists"
  printf ' end %s' "$state" >>"$private/copy.$turn"
}

take_turn() {
  while :; do
    if [ -e "$private/copy.$turn" ]; then
      await_turn
      turn=$((turn + 1))
      continue
    fi
    case $verb.$state in own.own | show.own | show.shared | share.empty | share.shared) exit 0 ;; esac
    if said=$({ set -C && true >"$private/copy.$turn"; } 2>&1); then break; fi
    [ -e "$private/copy.$turn" ] || fail "cannot make the job's copy of the project: $said"
  done
  trap end_turn EXIT
  trap 'exit 143' HUP INT TERM
  printf %s "$verb" >>"$private/copy.$turn"
  while sleep 5 && kill -0 $$; do printf . >>"$private/copy.$turn"; done </dev/null >/dev/null 2>&1 &
  beats=$!
}

# ACTION...: what find does with those of the paths on the input that exist.
select_paths() {
  # shellcheck disable=SC2016
  xargs -0 -r sh -c 'set -f; exec find "$@" -maxdepth 0 $0' "$*" 2>/dev/null
  return 0
}

# BUNDLE OPTION...: copies the paths on the input from there. cp --preserve=mode would also copy ACLs, which fails from
# NFSv4 to another filesystem. Without a umask, a new file gets its source's mode anyway.
bring() (
  cd -- "$code/$1/files" && umask 0 && shift && exec xargs -0 -r cp -P --parents "$@" -t "$copy" --
)

can_link() {
  probe=$(find "$code/$1/files" -type f -print -quit)
  [ -z "$probe" ] || { ln -f -- "$probe" "$private/copy.probe" 2>/dev/null && rm -f -- "$private/copy.probe"; }
}

# BUNDLE. What is to be copied is written down first, since a file that a killed turn has left half made looks like one
# that the job has changed. A log that Slurm has opened in the copy already stays.
make_own() {
  todo=$private/todo.$1
  if [ ! -e "$todo" ]; then
    if [ "$state" = shared ]; then
      select_paths -type f -links +1 ! -perm -u+w -print0 <"$lists/$1"
    else
      grep -zavxFf "$lists/present" <"$lists/$1" || [ $? = 1 ]
    fi >"$todo.new" && mv -- "$todo.new" "$todo" || return
  fi
  bring "$1" --remove-destination --preserve=timestamps --reflink=auto <"$todo" || return
  select_paths -type f -print0 <"$todo" >"$lists/regular" && xargs -0 -r chmod u+w -- <"$lists/regular" || return
  xargs -0 -r sha256sum -- <"$lists/regular" | awk 'FILENAME != "-" { known[$0]; next } !($0 in known) {
    print "slurmfs: " substr($0, 69) " has been altered on the cluster"; exit 1 }' "$code/$1/sums" - >&2
}

# BUNDLE. sha256sum escapes a name that holds a line break or backslash, and such a file is not shared.
share() {
  can_link "$1" || return 0
  select_paths -type f -links 1 -print0 <"$lists/$1" >"$lists/regular"
  (cd -- "$code/$1/files" && xargs -0 -r sha256sum -- <"$lists/regular") 2>/dev/null | sha256sum -c 2>/dev/null |
    sed -n 's|^\(\./[^\\]*\): OK$|\1|p' | tr '\n' '\0' | bring "$1" -lf
}

[ -e "$private/code.tgz" ] || fail "the list of the project's files is gone from $private; save again"
take_turn
lists=$(mktemp -d -p "$private") && tar -xzf "$private/code.tgz" -m -C "$lists" && cd -- "$copy" || exit
set --
for list in "$lists"/*.*; do
  [ ! -e "$list" ] || set -- "$@" "${list##*/}"
done

if [ "$verb" = share ]; then
  state=shared
  # A folder that the job has replaced by a symlink leads to files that are not the job's.
  [ -z "$(select_paths -type l -print <"$lists/folders")" ] || exit 0
  for bundle; do share "$bundle"; done
  exit 0
fi

[ "$state" != empty ] || xargs -0 -r mkdir -p -- <"$lists/folders" || exit
if [ "$verb" = show ] && { [ $# = 0 ] || can_link "$1"; }; then
  for bundle; do bring "$bundle" -lf <"$lists/$bundle" || exit; done
  state=shared
  exit 0
fi
[ "$state" != empty ] || find . ! -type d \( -links 1 -o -type f -perm -u+w \) >"$lists/present" || exit
for bundle; do
  make_own "$bundle" || fail "cannot make the job's copy of the project from $code/$bundle; save again"
done
rm -f -- "$private"/todo.*
state=own
