#!/usr/bin/env bats
# Slurm's load depends neither on how many read nor on how many jobs there are.
# shellcheck disable=SC2016
load ../harness/harness

other_calls() { # all but the poll's
  echo $(($(calls) - $(calls squeue)))
}

# With a poll of five seconds.
assert_calls() { # MOST PROGRAM...: it succeeds, and costs at most so many calls besides the poll's
  local others polls began=$SECONDS
  others=$(other_calls) polls=$(calls squeue)
  PATIENCE=150 within "${@:2}" >"$HOME/walked"
  others=$(($(other_calls) - others)) polls=$(($(calls squeue) - polls))
  # What is known of a running job expires, so a walk on a busy machine asks for some of it again.
  ((others <= $1 + ($1 ? (SECONDS - began) / 2 : 0))) ||
    fail "$others calls besides squeue in $((SECONDS - began)) s for: ${*:2:3}"
  # One more is cluster/queue's.
  ((polls <= (SECONDS - began) / 5 + 3)) || fail "$polls squeue calls in $((SECONDS - began)) s for: ${*:2:3}"
}

count_states() {
  within jq -r '.jobs | group_by(.state) | map("\(length) \(.[0].state)") | join(", ")' queue.json
}

# bats test_tags=slow
@test "walking 500 jobs and an array of 1000 costs a handful of calls, and reads their real content" {
  need_slurm 21 'keep no scripts'
  # Names sort against the order of the ids.
  remote bash -ec 'submit() { sbatch --parsable -J "j$((--n))" "${@:2}" --wrap "echo [LLM] marked $n; $1"; }
    n=999
    for _ in {1..20}; do submit true; submit "nosuch"; done
    for _ in {1..5}; do submit "sleep 600"; done
    for _ in {1..200}; do submit true -H; done
    scancel $(for _ in {1..249}; do submit true -H; done)' >/dev/null
  count_calls
  mount_cluster
  for name in a b c; do submit "own-$name" <<<'command: echo [LLM] own'; done
  submit own-live <<<'command: sleep 600'
  submit big <<<$'command: echo [LLM] task; ((SLURM_ARRAY_TASK_ID < 10)) || sleep 600\narray: 0-999%1'
  within mkdir jobs/draft
  await_output '249 CANCELLED, 23 COMPLETED, 1 DRAFT, 20 FAILED, 200 PENDING, 7 RUNNING' count_states
  await_status big/tasks/10 RUNNING
  # Accounting lags behind the controller.
  recorded() { remote sacct -nX -j "$(job_id big)_10" -o state%7; }
  await_output 'RUNNING ' recorded
  submitted=$(calls sbatch)

  assert_calls 0 ls -lR .
  assert_calls 0 du -a .
  assert_calls 0 find . -size +1 -newer README
  assert_calls 12 tar -c --warning=no-file-changed --ignore-failed-read jobs/j*
  mkdir "$HOME/copy" && tar -C "$HOME/copy" -xf "$HOME/walked"
  assert_equal "$(grep -l 'LLM. marked' "$HOME"/copy/jobs/*/script | wc -l)" 494
  assert_equal "$(grep -l 'LLM. marked' "$HOME"/copy/jobs/*/highlights | wc -l)" 45
  assert_equal "$(grep -l 'nosuch: not found' "$HOME"/copy/jobs/*/diagnosis | wc -l)" 20
  assert_equal "$(grep -lE '^cpu +[0-9]' "$HOME"/copy/jobs/*/usage | wc -l)" 45

  assert_calls 20 grep -r '' .
  refute grep -i 'not fetched\|not been fetched\|again in a few' "$HOME/walked"
  assert_calls 6 grep -r '' jobs/big/tasks/
  assert_equal "$(grep -c 'highlights:.LLM. task' "$HOME/walked")" 11
  assert_equal "$(calls sbatch) $(calls scancel) $(calls srun)" "$submitted 0 0"
}

@test "one squeue serves every reader, and an ended job's state costs none" {
  count_calls
  mount_cluster poll=2
  submit live <<<'command: sleep 600'
  submit over <<<'command: "true"'
  await_status live RUNNING
  await_status over COMPLETED
  polls=$(calls squeue) began=$SECONDS readers=()
  for _ in {1..16}; do
    within sh -c 'for _ in 1 2 3 4 5 6 7 8; do cat jobs/*/status jobs/live/info queue && sleep 0.5; done' >/dev/null 3>&- &
    readers+=($!)
  done
  for reader in "${readers[@]}"; do wait "$reader"; done
  polls=$(($(calls squeue) - polls))
  ((polls >= 1 && polls <= (SECONDS - began) / 2 + 2)) || fail "$polls squeue calls in $((SECONDS - began)) s"

  within rm -r jobs/live
  prints CANCELLED within cat history/*/live-*/wait
  remount_cluster poll=0.2,poll_floor=0.2
  within cat queue >/dev/null
  # A new mount may still be catching up with accounting.
  costs_nothing() {
    local before
    before=$(calls)
    for _ in {1..5}; do within cat jobs/over/{status,id,info,info.json} >/dev/null && sleep 0.3 || return; done
    (($(calls) == before))
  }
  await costs_nothing
}

# bats test_tags=no_accounting
@test "where each script costs a call, a walk gets a few, and a later read gets any" {
  remote bash -ec 'for n in {1..30}; do sbatch -H -J held --wrap "echo number $n"; done' >/dev/null
  count_calls
  mount_cluster
  await_output '30 PENDING' count_states
  before=$(calls scontrol) began=$SECONDS
  within grep -r '' jobs >"$HOME/walked"
  (($(calls scontrol) - before <= 6 + (SECONDS - began) / 2)) || fail "$(calls scontrol) scontrol calls"
  grep -q 'script:echo number' "$HOME/walked"
  paused() { sleep 2 && "$@"; }
  await paused within grep -x 'echo number 9' "jobs/held-$(remote squeue -h -S i -o %i | sed -n 9p)/script"
}
