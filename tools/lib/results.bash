# The tally that checks running side by side add to.
# shellcheck shell=bash

results_open() {
  SCRATCH=$(mktemp -d /tmp/slurmfs-dev.XXXXXX)
  export SCRATCH
  touch "$SCRATCH/results"
  trap 'rm -rf "$SCRATCH"' EXIT
}

result() { # ok|FAIL|skip NAME [DETAILS]
  {
    flock 9
    printf '%s %s\n' "$1" "$2" >&9
    printf '%-4s %s\n' "$1" "$2"
    [[ -z ${3:-} ]] || printf '       %s\n' "${3//$'\n'/$'\n       '}"
  } 9>>"$SCRATCH/results"
}

check() { # NAME COMMAND...
  local said
  if said=$("${@:2}" 2>&1); then result ok "$1"; else result FAIL "$1" "$said"; fi
}

# Prints the last line, and succeeds if something passed and nothing failed.
results_close() {
  local passed failed skipped
  passed=$(grep -c '^ok' "$SCRATCH/results") || :
  failed=$(grep -c '^FAIL' "$SCRATCH/results") || :
  skipped=$(grep -c '^skip' "$SCRATCH/results") || skipped=
  echo
  grep -v '^ok' "$SCRATCH/results" || :
  echo "$passed passed, $failed failed${skipped:+, $skipped skipped}"
  ((passed > 0 && failed == 0))
}
