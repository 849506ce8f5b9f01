# Reading the logs of jobs that have ended.
# shellcheck shell=bash

# What a training run prints. Its figures are random, so that it packs no better than the real thing.
write_text() {
  remote sh -c 'awk "$0" | head -c 140M >text' 'BEGIN {
    for (step = 0;; step++)
      printf "2026-01-%02d %02d:%02d:%02d INFO epoch %d step %d loss %.6f lr %.3e grad_norm %.4f tokens/s %d\n",
        step / 86400 + 1, step / 3600 % 24, step / 60 % 60, step % 60, step / 5000, step, rand() * 3, rand() / 1000,
        rand() * 9, 40000 + rand() * 9000
  }'
}

job_with_log() { # NAME SCRIPT: sets LOG to the log in the mount. SCRIPT writes it as "$0", unless it is there.
  if ! remote test -e "$1.id"; then
    remote sh -c 'sbatch --parsable -J "$0" -o "$0" --wrap true >"$0.id"' "$1"
    await queue_is_empty
    remote sh -c "$2" "$1"
  fi
  LOG=jobs/$1-$(remote cat "$1.id")/stdout
}

text_log() { # MEGABYTES
  job_with_log "text$1" "for i in 1 2 3 4 5 6 7 8; do cat text; done | head -c $1M >\$0"
}

assert_read() { # FILE: the last sample printed this file of the cluster
  assert_equal "$(cksum <"$OUT")" "$(remote sh -c 'cksum <"$0"' "$1")"
}

row_read() { # MEGABYTES [MOST]
  text_log "$1"
  timed_peer "peer-cat-$1" 3 master cat "text$1"
  mount_sshfs
  timed_peer "peer-sshfs-$1" 1 cat "$SSHFS/text$1"
  for _ in 1 2 3; do
    mount_uncached
    timed ours cat "$LOG"
  done
  assert_read "text$1"
  compare "first read of a $1 MB log" ours 'ssh cat' "peer-cat-$1" "${2:-}"
  compare "first read of a $1 MB log" ours sshfs "peer-sshfs-$1"
}

row_tail() { # GIGABYTES
  local before
  job_with_log "long$1" "truncate -s $1G \$0 && head -c 4M text >>\$0"
  timed_peer "peer-tail-$1" 7 master tail -n 20 "long$1"
  mount_sshfs
  timed_peer "peer-sshfs-tail-$1" 1 tail -n 20 "$SSHFS/long$1"
  for _ in 1 2 3; do
    mount_uncached
    before=$(relay_count down)
    timed ours tail -n 20 "$LOG"
    sample moved $(($(relay_count down) - before))
  done
  assert_equal "$(<"$OUT")" "$(remote tail -n 20 "long$1")"
  compare "first tail -n 20 of a $1 GB log" ours 'ssh tail' "peer-tail-$1" 1
  compare "first tail -n 20 of a $1 GB log" ours sshfs "peer-sshfs-tail-$1"
  report_amount '  bytes moved' "$(median moved)" bytes 1000000
}

tail_all() { # GLOB
  # shellcheck disable=SC2086
  tail -qn1 $1
}

run_many() { # COUNT: as many jobs, and an array of as many tasks, once
  remote sh -c '[ ! -d "jobs$0" ] || exit 0
    mkdir "jobs$0" "tasks$0"
    sbatch -Q -J "array$0" -a "1-$0" -o "tasks$0/%a" --wrap "$1"
    for i in $(seq "$0"); do sbatch -Q -J "one$0" -o "jobs$0/$i" --wrap "$1"; done' "$1" \
    'tail -c +$((SLURM_JOB_ID % 2000 * 50000 + 1)) text | head -n 2000'
  await queue_is_empty
}

row_tails() { # COUNT [MOST]
  local kind
  local -A globs=([jobs]="jobs/one$1-*/stdout" [tasks]="jobs/array$1-*/tasks/*/stdout")
  run_many "$1"
  mount_sshfs
  timed_peer "peer-tails-$1" 1 tail_all "$SSHFS/jobs$1/*"
  for kind in jobs tasks; do
    for _ in 1 2 3; do
      mount_uncached
      timed "$kind" tail_all "${globs[$kind]}"
    done
    assert_equal "$(grep -c ' step ' "$OUT")" "$1"
    compare "tail -qn1 over $1 $kind' logs, cold" "$kind" sshfs "peer-tails-$1" "${2:-}"
  done
}

# The bytes that still move ask whether the file has changed.
row_again() { # MEGABYTES
  local before
  text_log "$1"
  mount_uncached
  timed first cat "$LOG"
  mount_settled
  before=$(relay_count down)
  timed again cat "$LOG"
  compare "a $1 MB log again, after a remount" again 'first read' first
  report_amount '  bytes moved' $(($(relay_count down) - before)) bytes 10000
  assert_read "text$1"
}

sample_jobs() { # WHEN NUMBER
  timed "submit-$1" save_and_read_id "$1-$2-$LINK-$DAEMON_PID"
  for _ in {1..9}; do timed "status-$1" cat "jobs/$1-$2-$LINK-$DAEMON_PID/status"; done
}

row_busy() { # MEGABYTES
  local i reader
  text_log "$1"
  mount_uncached
  for i in {1..7}; do sample_jobs idle "$i"; done
  cat "$LOG" >/dev/null &
  reader=$!
  for ((i = 0; i < 25; i++)); do
    sample_jobs busy "$i"
    ! has_ended "$reader" || break
  done
  wait "$reader"
  remote scancel --me
  compare "cat status during a $1 MB read" status-busy idle status-idle 2
  compare "a submission during a $1 MB read" submit-busy idle submit-idle 2
}

main() {
  write_text
  measure read 14
  measure read 140 0.45
  measure tail 1
  measure tail 10
  measure again 14
  measure again 140
  measure busy 100
  measure busy 1000
  measure tails 10
  measure tails 100 0.1
}
