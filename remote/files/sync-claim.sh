# shellcheck shell=sh
# Makes sure that a sync may go ahead. Arguments: VERB STAGE_DIR REMOTE_PATH SOURCE JOIN, then for sync-store.sh,
# which follows this, six more, then LINK...
#
# REMOTE_PATH has a file with a line for each folder that is synced to it. If SOURCE is not among them, and JOIN is not
# y, the answer is "owners" and those lines, and nothing happens.
#
# With the VERB "mirror" or "in-place", rsync is about to write to REMOTE_PATH. The input is the items to come, as
# item_list.h has them. The answer is what tells that file from any other, and in place "MTIME ./PATH" for each file that
# is there. Each is ended by NUL.
fail() {
  printf '%s\n' "$*" >&2
  exit 1
}
export LC_ALL=C
verb=$1 stage_dir=$2 root=$3 source=$4 join=$5
# shellcheck disable=SC2034
stage=$6 bundle=$7 previous=$8 digest=$9
shift 9
# shellcheck disable=SC2034
inode=$1 earlier=$2 owners=$root/.slurmfs-source mirrored=$root/.slurmfs-mirror
shift 2

# FILE LINE: the shell's own words for a full disk are "I/O error", and it ignores a quota that NFS reports at close.
append() {
  printf '%s\n' "$2" | tee -a -- "$1" >/dev/null
}

# FOLDER. go= keeps a setgid bit, but the kernel clears it for a user who is not in that group.
close_folder() {
  if [ -g "$1" ] && ! id -G | grep -qw "$(stat -Lc %g -- "$1")"; then return 0; fi
  [ ! -d "$1" ] || chmod go= -- "$1" 2>/dev/null
}

# Closes stage_dir to others, however it was made, unless it also serves for something else.
make_private() {
  close_folder "$stage_dir/projects"
  for entry in "$stage_dir"/*; do
    case ${entry##*/} in projects | code | images | environments | protected | '*') ;; *) [ -d "$entry/.slurmfs" ] || return 0 ;; esac
  done
  [ "$stage_dir" = "$HOME" ] || close_folder "$stage_dir"
}

# KIND BUNDLE PATH...: a transfer would delete what stands in the way of another kind.
check_kind() {
  kind=$1
  shift 2
  [ "$verb" != in-place ] || [ "$kind" = d ] || stat --printf '%.9Y %n\0' -- "$@" 2>/dev/null
  for path; do
    if [ -L "$path" ]; then there=l; elif [ -d "$path" ]; then there=d; elif [ -e "$path" ]; then there=f; else continue; fi
    case $verb.$there$kind in *.dd | *.ff | *.ll | mirror.[fl][fl] | store.[fl][fl]) continue ;; esac
    fail "$root/${path#./} on the cluster is another kind of file than here, and sync deletes nothing." \
      "Move it away there, or name it under exclude or link"
  done
}

[ "$verb" = store ] || command -v rsync >/dev/null ||
  fail "the cluster has no rsync on its PATH; load its module in your profile there"
[ -d "$stage_dir" ] || (umask 077 && mkdir -p -- "$stage_dir") || exit
case $root in "$stage_dir"/projects/*) [ -d "$stage_dir/projects" ] || (umask 077 && mkdir -p -- "$stage_dir/projects") || exit ;; esac
[ -d "$root" ] || mkdir -p -- "$root" || exit
cd -- "$root" || exit
facts=$(stat -L -c '%i %a' -- "$root" "$stage_dir") || exit
case $facts in *00) ;; *) make_private ;; esac
if ! grep -qsxF -- "$source" "$owners"; then
  if [ -s "$owners" ] && [ "$join" != y ]; then
    echo owners
    exec head -c 65536 -- "$owners"
  fi
  append "$owners" "$source" || exit
fi
for link; do
  [ -e "./$link" ] || fail "link: there is no $root/$link on the cluster; put it there, or take it out of link"
done
case $verb in mirror | in-place)
  rm -f -- "$mirrored"
  stat --printf '%i %Z\0' -- "$owners" || exit
  # shellcheck disable=SC2034
  action=check_kind
  eval "$(cat)" || exit
  exit 0
  ;;
esac
