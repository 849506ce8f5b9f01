#!/bin/sh
# git-state.sh PATTERNS: runs on this machine, in a project. Outside a checkout it prints nothing. Else it prints lines:
# the commit, the way from git's top to here, each entry of `git status`, and "end". A \1 stands for a name's newline.
# A repository's configuration can name programs to run (filters, fsmonitor, hooks, remotes), so whatever looks at the
# files does so from an empty repository that borrows only the objects, the index and the patterns to ignore.
set -eu
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY
export GIT_OPTIONAL_LOCKS=0 GIT_ALLOW_PROTOCOL=none GIT_NO_LAZY_FETCH=1 LC_ALL=C
cd -P .
above=$PWD
until [ -f "$above/.git" ] || [ -f "$above/.git/HEAD" ]; do
  [ -n "$above" ] || exit 0
  above=${above%/*}
done

# Five questions in one call. git prints each --next as a line between the answers, and gives 1 if there is no commit.
ask() {
  git rev-parse --show-toplevel --next --show-prefix --next --git-common-dir --next --git-path index --next \
    --verify --quiet HEAD || [ $? = 1 ]
}

if ! rest=$(ask 2>/dev/null && echo .); then
  said=$(ask 2>&1 >/dev/null) || :
  # Somebody else's checkout above the project, or one on another disk, is not the project's.
  case $said in *'not a git repository ('* | *'dubious ownership'* | *'unsafe repo'*) [ "$above" = "$PWD" ] || exit 0 ;; esac
  echo "$said" >&2
  exit 1
fi
next='
--next
'
top=${rest%%"$next"*} rest=${rest#*"$next"}
prefix=${rest%%"$next"*} rest=${rest#*"$next"}
shared=${rest%%"$next"*} rest=${rest#*"$next"}
index=${rest%%"$next"*} rest=${rest#*"$next"}
commit=${rest%%[!0-9a-f]*}
case $shared in /*) ;; *) shared=$PWD/$shared ;; esac
case $index in /*) ;; *) index=$PWD/$index ;; esac
modes=$(git config --bool core.filemode) || modes=true
excludes=$(git config --path core.excludesfile) || excludes=''

empty=$(mktemp -d)
trap 'rm -rf "$empty" >/dev/null 2>&1 &' EXIT
trap exit TERM
mkdir "$empty/refs" "$empty/info"
echo "${commit:-ref: refs/heads/none}" >"$empty/HEAD"
{ [ ! -f "$shared/info/exclude" ] || cat -- "$shared/info/exclude"; } >"$empty/info/exclude"
printf '\n%s' "$1" >>"$empty/info/exclude"
if [ ${#commit} = 64 ]; then
  printf '[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n' >"$empty/config"
fi
for part in "${index%/*}"/sharedindex.*; do
  [ ! -f "$part" ] || cp -- "$part" "$empty/"
done
export GIT_DIR="$empty" GIT_WORK_TREE="$top" GIT_OBJECT_DIRECTORY="$shared/objects" GIT_INDEX_FILE="$index"

{
  printf '%s\0' "$commit" "$prefix"
  git -c core.fsmonitor= -c core.filemode="$modes" ${excludes:+-c "core.excludesfile=$excludes"} status --porcelain -z \
    --no-renames --untracked-files=all --ignored=matching --ignore-submodules=dirty -- .
  printf 'end\0'
} | tr '\n\0' '\1\n'
