# shellcheck disable=SC2016,SC2154
# bats file_tags=ssh_links
load link

@test "both lanes carry megabytes each way at once, across a change of session keys" {
  start_sshd rekeying 'RekeyLimit 4M'
  # libssh2 1.10 leaks its copy of the host key at each change.
  ASAN_OPTIONS+=:detect_leaks=0
  drive cluster-rekeying echo=12
  assert_equal "$(uniq -c <<<"$output" | awk '{ print $1 }')" 3
}

@test "a silent link goes down, fails what waits, and comes back by itself" {
  relay_start
  drive -t 3000 "$HOST" await=up "here=kill -STOP $RELAY_PID" slow=true run=true info run=true \
    "here=kill -CONT $RELAY_PID" await=up 'run=echo back'
  assert_matches "$output" '^ETIMEDOUT.*ETIMEDOUT.*down .*no answer for 3 s.*EHOSTUNREACH.*status 0: back$'
}

@test "a change that the network held past its deadline is not run" {
  relay_start
  drive "$HOST" await=up "here=kill -STOP $RELAY_PID" limit=500 'change=touch late' limit=0 'change=touch timely' \
    "here=sleep 1; kill -CONT $RELAY_PID" wait run=ls
  assert_matches "$output" '^EHOSTUNREACH.*status 0: timely$'
}

@test "deadlines hold when the two machines' clocks differ" {
  output=$(as_root unshare --time --boottime 900000 timeout "$PATIENCE" "$DRIVE" -k "$LINK" -F "$SSH_CONFIG" cluster \
    await=up 'change=echo ran' 'send=sleep 1' limit=500 'change=echo never' wait)
  assert_matches "$output" '^status 0: ran.*EHOSTUNREACH'
}

@test "a script that outlasts the link's timeout, or a stopped client, loses nothing" {
  drive -t 3000 cluster await=up limit=30000 'send=sleep 4; echo long' 'slow=sleep 4; echo slow' wait \
    'send=echo sent' 'here=(sleep 3.5; kill -CONT $PPID) & kill -STOP $PPID' wait info
  said 'status 0: long' 'status 0: slow' 'status 0: sent' "up cluster $LINK #1"
}

@test "a killed or stopped remote shell is replaced, also when nothing is asked" {
  drive -t 3000 cluster 'run=(sleep 0.2; kill -KILL $$) >/dev/null 2>&1 &' await=down await=up \
    'files=(sleep 0.2; kill -STOP $$) >/dev/null 2>&1 & echo $$ >stopped' await=down await=up \
    'run=kill -KILL $(cat stopped); echo back'
  said 'status 0: back'
}

@test "it fails over to the next host, names each that is down, and finds a restarted sshd" {
  start_sshd first
  start_sshd second
  control="$SANDBOX/tools/setpriv --reuid 0 --regid 0 --clear-groups $TOP/tests/cluster/cluster"
  drive cluster-first,cluster-second info \
    "here=$control stop $CLUSTER_DIR $CLUSTER_USER-first" await=down await=up info \
    "here=$control stop $CLUSTER_DIR $CLUSTER_USER-second" reconnect info \
    "here=$control start $CLUSTER_DIR $CLUSTER_USER-first" await=up info
  assert_matches "$output" '^up cluster-first .*up cluster-second .*down .*up cluster-first [a-z0-9]+ #3'
  assert_matches "$output" 'error: cluster-second: connect to host .*refused; cluster-first: connect to host'
}

@test "a server that never speaks is given up for the next host" {
  relay_start
  relay_silence
  drive -t 3000 "$HOST,cluster" info
  said "up cluster $LINK #1"
}

@test "nothing outlives kill -9 or holds the caller's output" {
  run timeout "$PATIENCE" "$DRIVE" -k "$LINK" -F "$SSH_CONFIG" cluster await=up 'here=kill -KILL $PPID' 3>&-
  assert_equal "$status" 137
  await no_ssh_is_left
  await refute remote pgrep -u "$CLUSTER_USER" -x 'sh|cat'
}

# bats test_tags=link:auto
@test "a login that took a second factor survives a silence without asking again" {
  start_second_factor
  answer_with sesame
  read -r port < <(exec "$CLUSTER_DIR/bin/relay" 0 "$SSHD_PORT" 0 "$SANDBOX/log/relay" 0 3>&-)
  relay=$!
  add_host cluster-far "$port"
  drive -t 3000 cluster-far await=up "here=kill -STOP $relay" run=true "here=kill -CONT $relay" await=up 'run=echo back'
  said ETIMEDOUT 'status 0: back'
  assert_equal "$(wc -l <~/asked)" 1
}
