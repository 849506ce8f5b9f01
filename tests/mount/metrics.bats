#!/usr/bin/env bats
# The numbers in a job's logs: metrics.tsv, metrics.svg and the columns of tasks.tsv.
# shellcheck disable=SC2016
load ../harness/harness
load slurm

table() { # FILE: its rows joined by semicolons, and its cells by commas
  within cat "$1" | tr '\t\n' ',;'
}

@test "the numbers of highlighted lines and status records become a table and charts, from new lines only" {
  mount_cluster "$FAST_POLL"
  submit train <<END
command: |
  echo '[LLM] Step 100: energy = -1.23, delta = 1.2e-05'
  echo 'not highlighted: energy=7'
  echo '{"status": "RUNNING", "time": "10:30:00", "kpi": {"acc": 0.5}}' >>status.jsonl
  head -c 3000000 /dev/urandom | base64 | sed 's/^/[LLM] 1 /'
  printf '[LLM] Step 200: energy: 4'
  $(until_there go)
  echo 2, delta=nan '<b>=1'
status_file: status.jsonl
END
  first='source,line,Step,energy,delta,acc;stdout,1,100,-1.23,1.2e-05,;status,1,,,,0.5;'
  await within sh -c 'tail -c 30 jobs/train/stdout | grep -q "Step 200"'
  await_output "$first" table jobs/train/metrics.tsv
  before=$(connection_field bytes_received)
  remote touch go
  assert_ends jobs/train COMPLETED
  line=$(remote sh -c 'grep -c "\[LLM\]" "$0"' "$(fact jobs/train .stdout)")
  assert_equal "$(table jobs/train/metrics.tsv)" "${first/;status/;stdout,$line,200,42,nan,;status}"
  (($(connection_field bytes_received) - before < 500000))
  assert_equal "$(within /usr/bin/python3 -c 'import sys, xml.dom.minidom as x
print(*(t.firstChild.data for t in x.parse(sys.argv[1]).getElementsByTagName("text") if t.getAttribute("class")))' jobs/train/metrics.svg)" \
    'energy delta nan acc'
}

@test "a status file that is written anew, or by another run, leaves no old numbers" {
  remote sh -c 'echo "{\"acc\": 9}" >old.jsonl && touch -d yesterday old.jsonl'
  mount_cluster "$FAST_POLL"
  submit second <<<'{command: "true", status_file: ~/old.jsonl}'
  submit rewrites <<END
command: |
  echo '{"acc": 1}' >status.jsonl
  $(until_there go)
  echo '{"acc": 22}' >status.jsonl
status_file: status.jsonl
END
  await_output 'source,line,acc;status,1,1;' table jobs/rewrites/metrics.tsv
  remote touch go
  assert_ends jobs/rewrites COMPLETED
  assert_equal "$(table jobs/rewrites/metrics.tsv)" 'source,line,acc;status,1,22;'
  assert_ends jobs/second COMPLETED
  assert_equal "$(table jobs/second/metrics.tsv)" 'source,line;'
}

@test "a sweep's table has each point's last values, and its charts a line for each point" {
  mount_cluster "$FAST_POLL"
  submit grid <<'END'
command: |
  for s in 1 2 3; do echo "[LLM] step=$s train loss=$((LR * 10 - s))"; done; echo "[LLM] LR=$LR val loss: $LR.5"
sweep: {LR: [3, 1, 2]}
END
  submit packed <<<'{command: "echo [LLM] x=$SLURM_ARRAY_TASK_ID", array: 0-2, pack: 3}'
  assert_ends jobs/grid COMPLETED
  assert_equal "$(within cut -f 1,7- jobs/grid/tasks.tsv | tr '\t\n' ',;')" \
    'task,step,train loss,LR.value,val loss;0,3,27,3,3.5;1,3,7,1,1.5;2,3,17,2,2.5;'
  assert_equal "$(within jq -c '.[1].metrics["val loss"]' jobs/grid/tasks.json)" 1.5
  assert_equal "$(within grep -c '<title>task 1: LR=1</title>' jobs/grid/metrics.svg)" 3
  assert_equal "$(within grep -c . jobs/grid/{,tasks/2/}metrics.tsv -h | xargs)" '13 5'
  assert_ends jobs/packed COMPLETED
  assert_equal "$(within cut -f 6 jobs/packed/tasks.tsv | xargs)" 'x 0 1 2'
}

@test "very many lines are thinned evenly, and keep the rare ones, the first nan and the last" {
  local count=$((${SOAK:-0} ? 1000000 : 50000))
  mount_cluster "$FAST_POLL"
  submit long <<END
command: |
  seq $count | awk '{ print "[LLM] step=" \$1 " loss=" (\$1 == 33334 ? "nan" : 1 / \$1) } \$1 % 9999 == 0 { print "[LLM] acc=" \$1 }'
END
  assert_ends jobs/long COMPLETED
  within cat jobs/long/metrics.tsv >~/table
  (($(wc -l <~/table) > 4000 && $(wc -l <~/table) < 20000))
  assert_equal "$(awk -F '\t' 'NR > 1 && $5 != "" { n++ } $4 == "nan" { at = $3 } $3 { last = $3 } END { print n, at, last }' ~/table)" \
    "$((count / 9999)) 33334 $count"
  assert_no_output awk -F '\t' 'NR > 1 && $3 && $4 != "nan" && ($3 * $4 < 0.9999 || $3 * $4 > 1.0001)' ~/table
  assert_contains "$(within cat jobs/long/metrics.svg)" 'loss (log scale)'
  (($(within cat jobs/long/metrics.svg | wc -c) < 50000))
  [[ ! ${SOAK:-} ]] || (($(awk '$1 == "VmHWM:" { print $2 }' "/proc/$DAEMON_PID/status") < 60000))
}
