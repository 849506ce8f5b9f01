#!/usr/bin/env bats
load ../harness/harness
load drive

setup() {
  LOG=$REMOTE_HOME/log CACHE=$HOME/cache
  cd "$HOME" || return
}

@test "a log travels compressed, with zstd or gzip, and only once; afterwards it reads offline" {
  relay_start
  remote sh -c 'seq 1000000 >log && mkdir few && ln -s /usr/bin/* few && rm few/zstd'
  for cache in zstd gzip; do
    FIGURES=1 drive cat "$HOME/$cache" "$LOG" 2>figures | cmp - <(seq 1000000)
    (($(cut -d ' ' -f 5 figures) < 3000000))
    remote_write .bash_profile <<<'PATH=$HOME/few'
  done
  FIGURES=1 drive cat "$HOME/zstd" "$LOG" 2>figures | cmp - <(seq 1000000)
  (($(cut -d ' ' -f 5 figures) < 1000))
  relay_cut
  drive cat "$HOME/zstd" "$LOG" | cmp - <(seq 1000000)
  fails_with 'No route to host' cat "$CACHE" "$LOG"
}

@test "a follower loses and repeats no byte across an outage" {
  relay_start
  remote sh -c 'seq 10 >log'
  drive follow "$CACHE" "$LOG" "$(seq 200000 | wc -c)" >seen 3>&- &
  follower=$!
  await grep -qx 10 seen
  relay_cut
  remote sh -c 'seq 11 200000 >>log'
  relay_start
  wait "$follower"
  seq 200000 | cmp - seen
}
