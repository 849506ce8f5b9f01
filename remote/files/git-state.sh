#!/bin/sh
# Runs on this machine, in a project. Prints its commit, then "changed" or "clean", then what git does not track.
# A repository's configuration can name programs to run (filters, fsmonitor, hooks, remotes), so whatever looks at the
# files does so from an empty repository that borrows only the objects and the index.
set -eu
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY
export GIT_OPTIONAL_LOCKS=0 GIT_ALLOW_PROTOCOL=none GIT_NO_LAZY_FETCH=1
commit=$(git rev-parse --verify --quiet HEAD)
top=$(git rev-parse --show-toplevel)
objects=$(realpath -- "$(git rev-parse --git-path objects)")
index=$(realpath -- "$(git rev-parse --git-path index)")
modes=$(git config --bool core.filemode) || modes=true

empty=$(mktemp -d)
trap 'rm -rf "$empty"' EXIT
trap exit TERM
mkdir "$empty/refs"
echo "$commit" >"$empty/HEAD"
if [ ${#commit} = 64 ]; then
  printf '[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n' >"$empty/config"
fi
export GIT_DIR="$empty" GIT_WORK_TREE="$top" GIT_OBJECT_DIRECTORY="$objects" GIT_INDEX_FILE="$index"

echo "$commit"
changes=$(git -c core.fsmonitor= -c core.filemode="$modes" status --porcelain -uno --ignore-submodules=dirty -- .)
if [ -n "$changes" ]; then echo changed; else echo clean; fi
git -c core.fsmonitor= ls-files -z --others --exclude-standard --directory --no-empty-directory | tr '\0' '\n'
