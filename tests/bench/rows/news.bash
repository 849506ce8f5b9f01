# How soon what happens on the cluster shows. Both sides read the same clock.
# shellcheck shell=bash

# The jobs end one after the other, at odd times, each with a reader waiting.
row_wait() {
  local i
  mount_settled poll=30
  for i in 1 2 3; do
    submit "wait-$LINK-$i" <<<"command: sleep 1.$((i * 3)); date +%s%6N"
    assert_equal "$(cat "jobs/wait-$LINK-$i/wait")" COMPLETED
    sample late $((${EPOCHREALTIME/./} - $(<"jobs/wait-$LINK-$i/stdout")))
  done
  report_amount "a job's end to wait returning, at poll=30" "$(median late)" us 2000000
}

row_follow() {
  local written
  mount_settled
  submit "follow-$LINK" <<<'command: sleep 1; for i in {1..15}; do date +%s%6N; sleep 0.33; done; echo end'
  while read -r written && [[ $written != end ]]; do
    sample late $((${EPOCHREALTIME/./} - written))
  done < <(exec tail -f -s 0.01 -n +1 "jobs/follow-$LINK/stdout")
  kill $!
  await has_ended $!
  report_amount 'a new line to tail -f -s 0.01' "$(median late)" us 500000
}

main() {
  measure wait
  measure follow
}
