# Sweeps of many short points.
# shellcheck shell=bash

run_sweep() { # NAME POINTS [LINE]
  mkdir "jobs/$1"
  printf 'command: "true"\narray: 0-%d\nmem: 100M\n%s\n' $(($2 - 1)) "${3-}" >"jobs/$1/spec.yaml"
  assert_equal "$(cat "jobs/$1/wait")" COMPLETED
}

row_pack() {
  mount_settled
  timed_peer peer_plain 1 run_sweep plain 2000
  timed ours run_sweep "packed-$LINK" 2000 'pack: 100'
  compare '2,000 empty points with pack: 100, save to wait' ours 'a plain array' peer_plain 0.1
}

read_status() { # NAME
  local i state
  for ((i = 0; i < 2000; i++)); do read -r state <"jobs/$1/status"; done
  assert_equal "$state" COMPLETED
}

# The second link reads the sweep from the journal, as any later mount does.
row_points() {
  local requests
  mount_settled
  [[ -d jobs/huge ]] || { run_sweep one 1 && run_sweep huge 100000 'pack: 5000'; }
  for _ in {1..9}; do
    timed one read_status one
    timed ours read_status huge
  done
  compare '2,000 reads of status, 100,000 points' ours 'one point' one 1.2
  requests=$(connection_field requests)
  timed table cat jobs/huge/tasks.tsv
  assert_equal "$(grep -c COMPLETED "$OUT")" 100000
  report_amount 'requests for its tasks.tsv' $(($(connection_field requests) - requests)) requests 5
  report_amount 'peak memory' $(($(awk '$1 == "VmHWM:" { print $2 }' "/proc/$DAEMON_PID/status") * 1024)) bytes 150000000
}

main() {
  measure pack
  measure points
}
