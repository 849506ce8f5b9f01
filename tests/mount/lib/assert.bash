# Asserting and waiting. A part of the harness.
# shellcheck shell=bash

fail() {
  printf '%s\n' "$@" >&2
  return 1
}

assert_equal() { # ACTUAL EXPECTED
  [[ $1 == "$2" ]] || fail "expected: $2" "  actual: $1"
}

assert_contains() { # TEXT PART
  [[ $1 == *"$2"* ]] || fail "expected a text with: $2" "              actual: $1"
}

assert_matches() { # TEXT REGEX
  [[ $1 =~ $2 ]] || fail "expected a match of: $2" "             actual: $1"
}

# bats takes no notice of a failing `! COMMAND`.
refute() { # COMMAND...
  if "$@"; then fail "expected to fail: $*"; fi
}

within() { # PROGRAM...
  timeout --kill-after 5 "$PATIENCE" "$@"
}

await() { # COMMAND...: until it succeeds, for at most PATIENCE seconds
  local deadline=$((SECONDS + PATIENCE)) pause=0.05 said
  until said=$(
    trap - DEBUG
    "$@" 2>&1
  ); do
    ((SECONDS < deadline)) || fail "waited $PATIENCE s in vain for: $*" "$said" || return
    sleep "$pause"
    pause=0.2
  done
}

prints() { # EXPECTED COMMAND...
  assert_equal "$("${@:2}")" "$1"
}

await_output() { # EXPECTED COMMAND...
  await prints "$@"
}
