#!/usr/bin/env bats
# cluster/: what the cluster has and who uses it.
load ../harness/harness

row() { # TOPIC FIRST_CELL: that row of the table, with single spaces
  within cat "cluster/$1" | tr -s ' ' | grep "^$2 "
}

pick() { # TOPIC FILTER
  within jq -c "$2" "cluster/$1.json"
}

# bats test_tags=own_cluster
@test "cluster/ shows partitions, drained nodes, free GPUs, accounts and everyone's queue" {
  admin sacctmgr -Qi modify user "$CLUSTER_USER" set MaxJobs=7 MaxWall=1-00:00:00
  admin scontrol update nodename=n4 state=drain reason='fan | "2" broke'
  other=$(cluster run demo sbatch --parsable -J $'their\njob' -p gpu --gres gpu:h200:3 -c 4 --mem 100G -t 90 --wrap 'sleep 600')
  await_output RUNNING slurm_state "$other"
  mount_cluster

  await_output 'h200 5 3 8 16 5 cpu,gpu' row gpus h200
  assert_equal "$(row partitions cpu)" 'cpu yes up 2-00:00:00 2/4 188/256 5/16 64 500 GiB h200'
  assert_equal "$(row partitions gpu)" 'gpu no up 4:00:00 0/2 60/128 5/16 64 500 GiB h200'
  assert_equal "$(row nodes n3)" 'n3 mixed cpu,gpu 60/64 400 GiB/500 GiB 5/8 h200 - -'
  assert_matches "$(row nodes n4)" '^n4 drained cpu,gpu 0/64 .* 0/8 h200 - fan \| "2" broke$'
  assert_matches "$(row accounts research)" '^research yes - normal [0-9.]+ 7 - 1-00:00:00 - -$'
  assert_matches "$(row queue "$other")" "^$other demo gpu RUNNING [0-9:]+ 1:30:00 4 3 n3 - their\\\\njob\$"

  assert_equal "$(pick gpus '.[] | [.type, .free, .total]')" '["h200",5,16]'
  assert_equal "$(pick partitions 'map([.name, .time_limit])')" '[["cpu",172800],["gpu",14400]]'
  assert_equal "$(pick nodes 'map(.reason)')" '[null,null,null,"fan | \"2\" broke"]'
  assert_equal "$(pick accounts '.[] | [.account, .max_jobs]')" '["research",7]'
  assert_equal "$(pick queue '.[] | [.id, .name, .gpus]')" "[\"$other\",\"their\\njob\",3]"
  assert_matches "$(within cat overview.html)" 'Free GPUs: h200 <b[^>]*>5</b> of 16'

  admin scancel "$other"
  await_output '[8]' pick gpus 'map(.free)'
  await_output '[]' pick queue .
}

@test "cluster/ is asked for only when read, and says so when what it shows is old" {
  count_calls
  relay_start
  mount_cluster poll=60
  at_login=$(calls sinfo)
  within ls -lR . >/dev/null
  assert_equal "$(calls sinfo) $(calls sacctmgr)" "$at_login 0"
  within cat cluster/{partitions,nodes,gpus}{,.json} overview.html >/dev/null
  assert_equal "$(calls sinfo) $(calls sacctmgr)" "$((at_login + 1)) 0"

  relay_cut
  await within grep -x 'state: offline' connection
  assert_matches "$(within cat cluster/nodes)" $'^# offline: .* old.*\nn4 '
  assert_equal "$(pick nodes length)" 4
  run -1 within cat cluster/accounts
  assert_contains "$output" 'No route to host'
}

# bats test_tags=site:private_data
@test "a site that hides its nodes passes --check and --init, and the queue shows jobs in hidden partitions" {
  admin scontrol create partition=secret nodes=n1 hidden=yes
  id=$(remote sbatch --parsable --hold -p secret --wrap true)
  run -0 within slurmfs --check cluster -F "$SSH_CONFIG"
  assert_matches "$output" 'ok +controller.*note +partition +sinfo shows you none'
  within slurmfs --init cluster -F "$SSH_CONFIG"

  mount_cluster
  assert_equal "$(pick queue 'map([.id, .partition])')" "[[\"$id\",\"secret\"]]"
  run -1 within cat cluster/nodes
  assert_contains "$output" 'Permission denied'
}
