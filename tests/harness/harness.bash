# What every bats file loads: `load ../harness/harness`.
# docs/contributing/testing.md describes it. A file that defines its own teardown ends it with `harness_teardown`.
# shellcheck shell=bash disable=SC2034

bats_require_minimum_version 1.8.0
: "${SANDBOX:?is not set: run this file with ./dev test FILE}"

MNT=$SANDBOX/mnt
SSH_CONFIG=$SANDBOX/ssh/ssh_config
REMOTE_HOME=/srv/home/$CLUSTER_USER
EXCHANGE=$CLUSTER_DIR/exchange
HOST=cluster
[[ $LINK != local ]] || HOST=local
PATIENCE=60

export ASAN_OPTIONS=log_path=$SANDBOX/log/sanitizer UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
export TSAN_OPTIONS=$ASAN_OPTIONS G_SLICE=always-malloc G_DEBUG=fatal-criticals
export LSAN_OPTIONS=suppressions=$TOP/tests/harness/known-leaks:print_suppressions=0

load "$TOP/tests/harness/assert"
load "$TOP/tests/harness/cluster"
load "$TOP/tests/harness/mount"

harness_teardown() {
  local failed=
  cd /
  [[ ${BATS_TEST_COMPLETED:-} || ${BATS_TEST_SKIPPED:-} ]] || show_mount
  if [[ ${DAEMON_PID:-} ]]; then
    kill -CONT "$DAEMON_PID" || :
    unmount_cluster || failed=yes
  fi
  show_daemon_complaints || failed=yes
  ! hangs | grep . || failed=yes
  [[ ! $failed ]]
}

teardown() {
  harness_teardown
}
