#!/usr/bin/env bats
# What the mount shows is what is so on the cluster, whatever was done and by whom.
load ../harness/harness

# The model: each directory of jobs/ has a state, and once submitted an id. `outcome` has every job ever made.
declare -gA state id protected outcome

# Each move, the states of a directory in which it applies, and `own` if that must have been made by mkdir.
MOVES=(
  'mkdir NONE' 'mkdir NONE' 'sbatch NONE'
  'save DRAFT|REJECTED|OVER own' 'save DRAFT|REJECTED|OVER own' 'save DRAFT|REJECTED|OVER own'
  'save_badly DRAFT own' 'save_unchanged COMPLETED own' 'save_while_live LIVE own' 'resubmit OVER own'
  'release PENDING' 'release PENDING' 'release PENDING' 'cancel LIVE' 'finish RUNNING' 'finish RUNNING' 'suspend RUNNING'
  'resume SUSPENDED' 'protect LIVE|OVER' 'remove DRAFT|REJECTED|LIVE|OVER' 'remove LIVE' 'clean OVER'
  'remount LIVE|DRAFT' 'cancel_while_unmounted LIVE'
)
# A requeued job waits for nine seconds.
[[ ! $SOAK ]] || MOVES+=('requeue RUNNING')

# It says who it is, then ends with the status that it is sent.
# shellcheck disable=SC2016
PROGRAM='echo "job $SLURM_JOB_ID"; gate=~/gate.$SLURM_JOB_ID; mkfifo $gate || :; read -r status <$gate; exit $status'

draw() { # LIMIT: sets `drawn` below it; the same for a seed in every bash
  random=$(((random * 1103515245 + 12345) % 2147483648))
  drawn=$((random / 65536 % $1))
}

toss() {
  draw 2
  ((drawn))
}

becomes() { # STATE
  state[$job]=$1
  [[ ! ${id[$job]:-} ]] || outcome[${id[$job]}]=$1
}

forget() { # DIRECTORY
  unset "state[$1]" "id[$1]" "protected[$1]"
}

order() { # VERB
  within tee "jobs/$job/ctl" <<<"$1" >/dev/null
}

order_or() { # VERB COMMAND...: through the mount, or behind its back
  if toss; then order "$1"; else remote "${@:2}" "${id[$job]}"; fi
}

spec() {
  printf 'command: |\n  %s\nhold: true\nrequeue: true\nmem: 100M\ncomment: step %s\n' "$PROGRAM" "$step"
}

takes_a_new_id() {
  id[$job]=$(job_id "$job")
  [[ ! ${outcome[${id[$job]}]:-} ]] || fail "$job has the id ${id[$job]} of an earlier job"
  becomes PENDING
}

move_mkdir() {
  job=own$step
  within mkdir "jobs/$job"
  becomes DRAFT
}

move_sbatch() {
  local new
  new=$(remote sbatch --parsable --hold --requeue --mem 100M -J other -e /dev/null --wrap "$PROGRAM")
  job=other-$new id[other-$new]=$new
  becomes PENDING
}

move_save() {
  if toss; then
    spec | submit "$job"
  else
    spec | within tee "jobs/$job/spec.yaml.tmp" >/dev/null
    within mv "jobs/$job/spec.yaml.tmp" "jobs/$job/spec.yaml"
  fi
  takes_a_new_id
}

move_save_badly() {
  refute submit "$job" <<<'comand: true'
  becomes REJECTED
}

move_save_unchanged() {
  within cat "jobs/$job/spec.yaml" >"$HOME/same"
  submit "$job" <"$HOME/same"
}

move_save_while_live() {
  refute submit "$job" <<<'command: hostname'
}

move_resubmit() {
  order resubmit
  takes_a_new_id
}

move_release() {
  order_or release scontrol release
  becomes RUNNING
}

move_requeue() {
  order_or requeue scontrol requeue
}

move_cancel() {
  order_or cancel scancel
  becomes CANCELLED
}

move_finish() {
  local ends=(COMPLETED FAILED)
  draw 2
  await remote test -p "gate.${id[$job]}"
  remote timeout "$PATIENCE" tee "gate.${id[$job]}" <<<"$drawn" >/dev/null
  becomes "${ends[drawn]}"
  assert_equal "$(within cat "jobs/$job/wait")" "${state[$job]}"
  await_output "job ${id[$job]}" within tail -n 1 "jobs/$job/stdout"
}

move_suspend() {
  await remote test -p "gate.${id[$job]}"
  admin scontrol suspend "${id[$job]}"
  becomes SUSPENDED
}

move_resume() {
  admin scontrol resume "${id[$job]}"
  becomes RUNNING
}

move_protect() {
  order protect
  protected[$job]=yes
}

move_remove() {
  if [[ ${protected[$job]:-} ]]; then
    refute within rm -r "jobs/$job"
    order unprotect
    unset "protected[$job]"
    return
  fi
  within rm -r "jobs/$job"
  [[ ${state[$job]} != @(PENDING|RUNNING|SUSPENDED) ]] || becomes CANCELLED
  forget "$job"
}

move_clean() {
  within tee ctl <<<clean >/dev/null
  for job in "${!state[@]}"; do
    [[ ${state[$job]} != @(COMPLETED|FAILED|CANCELLED) || ${protected[$job]:-} ]] || forget "$job"
  done
}

leave() {
  if toss; then kill_daemon; else unmount_cluster; fi
}

move_remount() {
  leave
  remount_cluster
}

move_cancel_while_unmounted() {
  leave
  remote scancel "${id[$job]}"
  becomes CANCELLED
  remount_cluster
}

playable() { # prints "CARD MOVE DIRECTORY" for all that the deck allows now
  local card move states own name names
  names=$(printf '%s\n' "${!state[@]}" | sort -V)
  for card in "${!deck[@]}"; do
    read -r move states own <<<"${deck[card]}"
    states=${states/LIVE/PENDING|RUNNING|SUSPENDED} states=${states/OVER/COMPLETED|FAILED|CANCELLED}
    [[ $states != NONE ]] || ((${#state[@]} >= 6)) || echo "$card $move -"
    for name in $names; do
      [[ ! ${state[$name]} =~ ^($states)$ || $name != "$own"* ]] || echo "$card $move $name"
    done
  done
}

# The moves are dealt like cards, so that a short run has most kinds.
choose() { # sets `move` and `job`
  local card choices
  until mapfile -t choices < <(playable) && ((${#choices[@]})); do deck+=("${MOVES[@]}"); done
  draw ${#choices[@]}
  read -r card move job <<<"${choices[drawn]}"
  unset "deck[card]"
}

# The controller forgets a job some minutes after its end.
slurm_agrees() {
  local job_id word
  local -A said
  while read -r job_id word; do said[$job_id]=$word; done < <(remote squeue -h -t all --me -o '%i %T')
  for job_id in "${!said[@]}" "${id[@]}"; do
    word=${outcome[$job_id]:-none}
    [[ ${said[$job_id]:-} == "$word" || ! ${said[$job_id]:-} && $word == @(COMPLETED|FAILED|CANCELLED) ]] ||
      fail "Slurm has job $job_id as ${said[$job_id]:-none}, the model as $word" || return
  done
}

# There is no second try: a read that starts `poll` after a change must show it, or a slow squeue's time after it.
mount_agrees() {
  local name expected
  expected=$(for name in "${!state[@]}"; do echo "$name ${state[$name]} ${id[$name]:-}"; done | sort)
  sleep "$(connection_field squeue_took | awk '{ print ($1 >= 2 ? $1 : 0) + 0.3 }')"
  # shellcheck disable=SC2016
  prints "$expected" sorted within bash -c 'shopt -s nullglob; cd jobs || exit; for name in *; do
    read -r word <"$name/status"; id=; read -r id 2>/dev/null <"$name/id"; echo "$name $word $id"
  done'
  prints "$expected" sorted within jq -r '.jobs[] | "\(.directory) \(.state) \(.id // "")"' queue.json
}

sorted() { # COMMAND...
  "$@" | sort
}

outcomes() {
  for each in "${!outcome[@]}"; do echo "$each ${outcome[$each]}"; done | sort -n
}

accounted() {
  remote sacct -nXP -j "$(IFS=, && echo "${!outcome[*]}")" -o JobIDRaw,State | awk -F '[| ]' '{ print $1, $2 }' | sort -n
}

shown_by_id() {
  for each in "${!outcome[@]}"; do echo "$each $(within cat "by-id/$each/status")"; done | sort -n
}

# bats test_tags=slow
@test "after every random move, in the mount or in Slurm, both are as a model says" {
  trap - DEBUG # bats' tracing would take most of the time
  random=$SEED steps=30 deck=()
  [[ ! $SOAK ]] || steps=300
  mount_cluster poll=0.25,poll_floor=0.1,timeout=50
  for ((step = 1; step <= steps; step++)); do
    choose
    echo "seed $SEED, step $step: $move $job ${state[$job]:-} ${id[$job]:-}"
    "move_$move"
    await slurm_agrees
    mount_agrees
  done
  prints "$(outcomes)" shown_by_id
  await_output "$(outcomes)" accounted
  [[ ! $SOAK ]] || echo "# seed $SEED: $steps moves, ${#outcome[@]} jobs" >&3
}

# Until the change shows, a read may give the log as it was, but never a mixture.
log_after() { # SHELL: changes ~/log on the cluster
  local now deadline=$((SECONDS + PATIENCE))
  now=$(remote sh -c "$1"'; cat log 2>/dev/null | cksum')
  until [[ $(within cat jobs/writer/stdout | cksum | tee "$HOME/seen") == "$now" ]]; do
    prints "${was:-}" cat "$HOME/seen"
    ((SECONDS < deadline)) || fail "the log still reads as before: $1"
    sleep 0.2
  done
  await_output "${now#* }" within stat -c %s jobs/writer/stdout
  was=$now
}

# bats test_tags=links
@test "a log that comes late, or is truncated, rewritten, replaced or deleted, reads as it is" {
  mount_cluster
  submit writer <<<"{command: 'rm ~/log; touch ~/ready; exec sleep 600', output: '~/log'}"
  await remote test -e ready
  await_status writer RUNNING
  log_after :
  tail -c +1 -f jobs/writer/stdout >"$HOME/followed" 2>/dev/null 3>&- &
  follower=$!
  log_after 'echo came late >log'
  await grep -x 'came late' "$HOME/followed"
  log_after 'echo short >log'
  await grep -x short "$HOME/followed"
  kill "$follower"

  log_after 'echo SHORT >log'
  log_after 'seq 200000 >log'
  log_after 'seq 200000 | tr 1 x >new; touch -r log new; mv new log'
  log_after 'seq 7 300000 >log'
  log_after 'truncate -s 700001 log'
  log_after 'echo more >>log'
  log_after 'rm log'
  log_after 'seq 3 100000 >log'

  within tee jobs/writer/ctl <<<cancel >/dev/null
  await_status writer CANCELLED
  log_after 'echo written after the end >>log'
  unmount_cluster
  remote sh -c 'seq 5 150000 >log'
  mount_cluster
  log_after :
}
