#!/usr/bin/env bats
# What is too large is refused at once and with its cause, and what is just small enough is cheap.
load ../harness/harness

# These end slurmfs when it passes 512 MiB or a minute of CPU time.
setup() {
  cd "$HOME" || return
  ASAN_OPTIONS+=:hard_rss_limit_mb=512:quarantine_size_mb=16:malloc_context_size=5
  CAPS=(--cpu=60)
  grep -qaE '__[at]san_init' "$BUILD_DIR/slurmfs" || CAPS+=(--data=$((512 << 20)))
}

mount_capped() {
  mount_cluster
  prlimit --pid "$DAEMON_PID" "${CAPS[@]}"
}

repeat() { # COUNT TEXT; an & in it is the number
  seq "$1" | sed "s|.*|$2|" | tr -d '\n' | tr '^' '\n'
}

padded() { # SIZE <TEXT
  { cat && yes '# padding'; } | head -c "$1"
}

nested() { # DEPTH, with the file's own map
  echo "extra: $(repeat $(($1 - 1)) '[')$(repeat $(($1 - 1)) ']')"
}

# Each line stands for ten of the line before.
aliases() { # LINES
  local line
  echo 'a0: &a0 [x, x, x, x, x, x, x, x, x, x]'
  for line in $(seq "$1"); do echo "a$line: &a$line [$(repeat 10 "*a$((line - 1)), ")]"; done
}

is_rejected() { # CAUSE <SPEC
  cat >"$HOME/spec.yaml"
  within mkdir -p jobs/big
  refute within cp "$HOME/spec.yaml" jobs/big/spec.yaml
  assert_equal "$(within cat jobs/big/status)" REJECTED
  assert_matches "$(within cat jobs/big/error)" "^spec.yaml:[0-9]+:[0-9]+: .*$1"
}

is_accepted() { # NAME <SPEC: as a dry run
  { echo 'dry_run: true' && cat; } >"$HOME/spec.yaml"
  within mkdir "jobs/$1"
  within cp "$HOME/spec.yaml" "jobs/$1/spec.yaml"
  await within grep -q . "jobs/$1/script"
  await_status "$1" DRAFT
}

# bats test_tags=site:large_arrays
@test "a spec, a sweep or a ctl line over its limit is refused with the cause, and one at the limit is not" {
  mount_capped
  echo 'command: hostname' | padded $((1024 * 1024 + 1)) | is_rejected '1 MiB'
  echo 'command: hostname' | padded $((30 << 20)) | is_rejected '1 MiB'
  echo 'command: hostname' | padded $((1024 * 1024 - 14)) | is_accepted largest
  aliases 20 | is_rejected 'aliases expanded .* over 1 MiB'
  nested 32 | is_rejected extra
  nested 33 | is_rejected 'nested over 32 deep'
  nested 400000 | is_rejected 'nested over 32 deep'
  echo 'env: &loop {A: *loop}' | is_rejected ''

  echo "{command: hostname, sweep: {A: [$(repeat 11 '&,')], B: [$(repeat 9091 '&,')]}}" | is_rejected 'over 100,000 points'
  echo "{command: hostname, sweep: {$(repeat 64 'A&: [1, 2],')}}" | is_rejected 'over 100,000 points'
  printf 'command: hostname\nsweep: {%s}\n' "$(repeat 5 'A&: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9],')" | is_accepted widest
  within grep -q -e '--array=0-99999$' jobs/widest/script

  printf '%-4096s\n' refresh >"$HOME/line"
  within dd if="$HOME/line" of=ctl bs=1M status=none
  for size in 4097 1000000; do
    printf '%-*s\n' "$size" refresh >"$HOME/line"
    run -1 within dd if="$HOME/line" of=ctl bs=1M status=none
    assert_contains "$output" 'too long'
    assert_contains "$(within tail -n 1 events)" '4096 bytes at most'
  done
  assert_no_output slurm_jobs
}

configuration_is_refused() { # CAUSE <CONFIGURATION
  cat >.cluster.yaml
  refute within prlimit "${CAPS[@]}" slurmfs "${ARGUMENTS[@]}" 2>said
  assert_matches "$(<said)" "\.cluster.yaml:[0-9]+:[0-9]+: .*$1"
}

@test "a configuration over its limits is refused with the cause, and one at the limits is not" {
  mount_arguments
  padded $((1024 * 1024 + 1)) </dev/null | configuration_is_refused 'over 1 MiB'
  aliases 20 | configuration_is_refused 'aliases expanded .* over 1 MiB'
  nested 33 | configuration_is_refused 'nested over 32 deep'
  nested 400000 | configuration_is_refused 'nested over 32 deep'
  nested 32 | padded $((1024 * 1024)) >.cluster.yaml
  mount_capped
}

# Specs with COUNT of one thing each. 40,000 fill up to half of 1 MiB.
many() { # SHAPE COUNT
  echo 'dry_run: true'
  [[ $1 == @(arguments|lines|anchors) ]] || echo 'command: hostname'
  case $1 in
    variables) echo "env: {$(repeat "$2" 'V&: x,^')}" ;;
    one_line) echo "env: {$(repeat "$2" 'V&: x, ')}" ;;
    arguments) echo "command: [$(repeat "$2" 'a&,^ ')]" ;;
    lines) echo "command: |$(repeat "$2" '^  echo &')" ;;
    values) echo "sweep: {A: [$(repeat "$2" '&,^')]}" ;;
    axes) echo "sweep: {$(repeat "$2" 'A&: [1],^')}" ;;
    anchors) echo "command: [$(repeat $(($2 / 2)) '\&a& x, *a&,^ ')]" ;;
    merges) echo "env: {<<: [$(repeat $(($2 / 2)) '{V&: x},^')]}" ;;
    paths) echo "requires: [$(repeat "$2" '/tmp,^')]" ;;
    modules) echo "modules: [$(repeat "$2" 'm&,^')]" ;;
    parents) echo "after: [$(repeat "$2" '&,^')]" ;;
  esac
}

ticks() { # of CPU time so far
  awk '{ print $14 + $15 }' "/proc/$DAEMON_PID/stat"
}

cost_of() { # SHAPE COUNT: sets `spent` in ticks and `peak` in KiB
  local job=jobs/$1$2
  many "$@" >"$HOME/spec.yaml"
  (($(stat -c %s "$HOME/spec.yaml") <= 1024 * 1024))
  spent=$(ticks)
  within mkdir "$job"
  within cp "$HOME/spec.yaml" "$job/spec.yaml"
  refute within cat "$job/id"
  await_output DRAFT within cat "$job/status"
  within grep -q . "$job/script"
  spent=$(($(ticks) - spent))
  peak=$(awk '/^VmHWM/ { print $2 }' "/proc/$DAEMON_PID/status")
  within rm -r "$job"
}

# Eight times the size would cost 64 times as much if the cost were quadratic.
grows_linearly() { # SHAPE
  local small
  mount_capped
  cost_of "$1" 5000
  small=("$spent" "$peak")
  cost_of "$1" 40000
  echo "# $1: $((small[0] * 10)) ms and ${small[1]} KiB for 5,000, $((spent * 10)) ms and $peak KiB for 40,000" >&3
  ((spent <= 20 * (small[0] + 2) && peak <= 8 * small[1]))
  unmount_cluster
}

# bats test_tags=site:large_arrays
@test "below the limits, time and memory grow no faster than the spec" {
  if [[ $SOAK ]]; then
    for shape in variables one_line arguments lines values axes anchors merges paths modules parents; do
      grows_linearly "$shape"
    done
  else
    mount_capped
    cost_of variables 40000
    cost_of values 40000
  fi
}
