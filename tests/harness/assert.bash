# Asserting and waiting. A part of the harness.
# shellcheck shell=bash
#
# An assertion returns 1 when it does not hold, and 2 when it could not tell. `refute` accepts only the first.

fail() {
  printf '%s\n' "$@" >&2
  return 1
}

cannot_tell() {
  printf '%s\n' "$@" >&2
  return 2
}

# A command that fails inside "$(...)" yields an empty text, so these three never succeed on one.
assert_equal() { # ACTUAL EXPECTED
  [[ $2 ]] || cannot_tell 'a command that failed prints nothing too; use assert_no_output or prints' "actual: $1" || return
  [[ $1 == "$2" ]] || differs "$1" "expected: $2" "  actual: $1"
}

assert_contains() { # TEXT PART
  [[ $2 ]] || cannot_tell 'every text contains the empty text' || return
  [[ $1 == *"$2"* ]] || differs "$1" "expected a text with: $2" "              actual: $1"
}

assert_matches() { # TEXT REGEX
  [[ $2 ]] || cannot_tell 'every text matches the empty pattern' || return
  [[ $1 && $1 =~ $2 ]] || differs "$1" "expected a match of: $2" "             actual: $1"
}

differs() { # ACTUAL MESSAGE...
  if [[ $1 ]]; then fail "${@:2}"; else cannot_tell "${@:2}"; fi
}

prints() { # EXPECTED COMMAND...: it also has to succeed
  local printed
  printed=$(
    # An empty text proves nothing unless every part of a pipeline has succeeded.
    [[ $1 ]] || set -o pipefail
    "${@:2}"
  ) || cannot_tell "status $? from: ${*:2}" "expected: $1" "  actual: $printed" || return
  [[ $printed == "$1" ]] || fail "expected: $1" "  actual: $printed"
}

assert_no_output() { # COMMAND...
  prints '' "$@"
}

# `test -e` also fails on an I/O error, a dead mount or a closed folder.
assert_absent() { # PATH...
  local path said
  for path; do
    if said=$(LC_ALL=C within stat -c %F -- "$path" 2>&1); then fail "expected no $path, but it is a $said" || return; fi
    [[ $said == *': No such file or directory' ]] || cannot_tell "expected no $path" "$said" || return
  done
}

# bats takes no notice of a failing `! COMMAND`. The status must be the expected one, 1 by default, because any other
# usually means that the question was never asked: grep says 2 for a file it cannot read, and timeout 124.
refute() { # [-STATUS|-any] COMMAND...: -any is for a table of programs, and accepts 1 to 123 and 255
  local refute_wanted=1 refute_status=0 refute_hangs
  [[ $1 != -* ]] || { refute_wanted=${1#-} && shift; }
  refute_hangs=$(hangs)
  "$@" || refute_status=$?
  [[ $(hangs) == "$refute_hangs" ]] || cannot_tell "expected to fail, but it hung: $*" || return
  ((refute_status)) || fail "expected to fail: $*" || return
  [[ $refute_status == "$refute_wanted" ||
    $refute_wanted == any && ($refute_status -lt 124 || $refute_status == 255) ]] ||
    cannot_tell "expected to fail with status $refute_wanted, not $refute_status: $*"
}

# A hang is written down, so that it fails the test even where its status is lost, as in a pipeline or after `run !`.
within() { # PROGRAM...
  local began=${EPOCHREALTIME/./} status=0
  timeout --kill-after 5 "$PATIENCE" "$@" || status=$?
  if ((status >= 124 && ${EPOCHREALTIME/./} - began >= PATIENCE * 1000000)); then
    echo "hung for $PATIENCE s: $*" >>"$SANDBOX/log/hangs"
  fi
  return "$status"
}

hangs() {
  [[ ! -e $SANDBOX/log/hangs ]] || cat "$SANDBOX/log/hangs"
}

await() { # COMMAND...: until it succeeds, for at most PATIENCE seconds
  local deadline=$((SECONDS + PATIENCE)) pause=0.05 said
  until said=$(
    trap - DEBUG
    "$@" 2>&1
  ); do
    ((SECONDS < deadline)) || cannot_tell "waited $PATIENCE s in vain for: $*" "$said" || return
    sleep "$pause"
    pause=0.2
  done
}

await_output() { # EXPECTED COMMAND...
  await prints "$@"
}
