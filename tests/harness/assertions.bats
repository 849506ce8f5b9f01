#!/usr/bin/env bats
# The assertions fail when they should, above all when a command hangs or breaks.
# shellcheck disable=SC2016
load ../harness/harness

broken_pipeline() {
  false | cat
}

hang_unnoticed() {
  within sleep 600 | grep .
}

@test "an empty text passes only if its command succeeded" {
  assert_no_output true
  run -1 assert_no_output echo text
  run -2 assert_no_output false
  run -2 assert_no_output broken_pipeline
  run -2 prints text sh -c 'echo text; exit 1'
  PATIENCE=1 run -2 await_output '' false
  nothing=$(false) || :
  run -2 assert_equal "$nothing" "$nothing"
  run -2 assert_contains text "$nothing"
  run -2 assert_matches "$nothing" '^x*$'
  run -2 refute assert_contains "$nothing" secret
  run -2 refute prints secret false

  for assertion in assert_equal assert_contains assert_matches; do
    "$assertion" text text
    run -1 "$assertion" text other
  done
}

@test "a refutation needs a plain no" {
  cd
  echo text >file
  refute grep other file
  refute -2 ls missing
  refute -any sh -c 'exit 23'
  run -1 refute grep text file
  run -2 refute -2 false
  run -2 refute -any ./missing
  run -2 refute -any sh -c 'kill -SEGV $$'
  chmod 0 file
  run -2 refute grep other file
  run -2 refute within grep -qs other file

  ln -s missing link
  mkdir -m 0 closed
  assert_absent missing link/below
  run -1 assert_absent missing link
  run -2 assert_absent closed/missing
  CLUSTER_DIR=$HOME/missing run -2 refute remote test -e missing
}

@test "a hang fails a refutation, and its test too, however its status is lost" {
  run -124 within sh -c 'exit 124'
  harness_teardown
  PATIENCE=1 run -2 refute within sleep 600
  PATIENCE=1 run -2 refute hang_unnoticed
  run -1 harness_teardown
  assert_contains "$output" 'hung for 1 s: sleep 600'
  rm "$SANDBOX/log/hangs"
}
