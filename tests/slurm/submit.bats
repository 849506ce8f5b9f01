#!/usr/bin/env bats
# One submission makes one job, however often it is sent and whatever dies.
# bats file_tags=link:local
# shellcheck disable=SC2016,SC2030,SC2031
load ../harness/harness
load driver

# Holds up `prepare` or a wrapper until the test lets go.
gate() {
  echo "echo >$REMOTE_HOME/waiting; until [ -e $REMOTE_HOME/go ]; do sleep 0.1; done"
}

kill_the_worker() {
  local group
  read -r _ group <"$PRIVATE/turn.1"
  kill -KILL -- "-$group"
}

@test "files arrive exactly, in a private folder, and the job keeps the login's settings" {
  long=$(printf 'n%.0s' {1..200})
  mkdir -p "files/$long/empty"
  head -c 300000 /dev/urandom >"files/$long/"$'-odd\n\xff'
  install -m 751 /dev/null files/tool
  ln -s "$long/$long" files/link
  echo 'export KEY=x' >files/.slurmfs/secrets
  job_script 'echo "$(umask) $SLURM_SUBMIT_DIR $SLURM_JOB_NAME $SLURM_JOB_PARTITION ${SLURM_TIME_FORMAT-$token}"'
  umask 027
  token=plain SBATCH_WAIT=1 SBATCH_PARTITION=gpu SBATCH_JOB_NAME=loses drive submit "$STAGE" files '--job-name=$(wins)'
  the_only_job_is_the_reply
  diff -r --no-dereference -x .slurmfs -x '*.out' files "$STAGE"
  assert_equal "$(stat -c %a "${STAGE%/*}" "$STAGE" "$PRIVATE"{,/secrets} "$STAGE/tool" | xargs)" '700 700 700 600 751'
  await_output "0027 $STAGE \$(wins) gpu plain" cat "$STAGE/slurm-$(field .id).out"
}

@test "copies sent at once and later make one job, and leave its files alone" {
  for copy in 1 2 3 4 5 6; do
    { drive --prepare 'echo >>prepared; echo warning careful' submit "$STAGE" files && field .outcome; } >"copy$copy" &
    copies+=($!)
  done
  wait "${copies[@]}"
  refute grep -vxE 'accepted|later' copy?
  echo edited >"$PRIVATE/job.sh"
  submit_gives accepted
  expect .warnings careful
  the_only_job_is_the_reply
  gives .outcome accepted withdraw "$STAGE"
  the_only_job_is_the_reply
  assert_equal "$(cat "$PRIVATE/job.sh") $(wc -l <"$STAGE/prepared")" 'edited 1'
}

@test "a refusal by sbatch or prepare stands for every repeat, and takes the secrets away" {
  touch files/.slurmfs/secrets
  gives .outcome refused submit "$STAGE" files --partition=none
  submit_gives refused
  assert_contains "$(field .message)" 'nvalid partition'
  STAGE=$PWD/second submit_gives refused --prepare 'echo no data >&2; false'
  STAGE=$PWD/second submit_gives refused
  expect .message 'no data'
  STAGE=$PWD/third submit_gives refused --directory /missing
  STAGE=$PWD/fourth submit_gives refused --dependency 'afterok:1?afterok:2' --prepare 'echo after afterok:3'
  assert_contains "$(field .message)" 'cannot be combined'
  STAGE=/usr/stage submit_gives refused
  assert_contains "$(field .message)" 'Permission denied'
  assert_no_output slurm_jobs
  assert_no_output find . -name secrets -not -path './files/*'
}

@test "a dry run submits nothing and leaves the folder open" {
  touch files/.slurmfs/secrets
  gives .outcome accepted --prepare 'echo "# dry $SLURMFS_DRY_RUN" >>.slurmfs/job.sh' test "$STAGE" files -n1 : -n2
  assert_contains "$(field .message)" 'to start at'
  expect .script $'#!/bin/sh\ntrue\n# dry 1'
  gives .outcome refused test "$STAGE" files --time=2h
  assert_no_output slurm_jobs
  assert_no_output find "$STAGE" -name secrets
  submit_gives accepted
  the_only_job_is_the_reply
}

@test "what prepare adds goes to the first component" {
  first=$(sbatch --parsable --hold --wrap true)
  drive --dependency "after:$first" --prepare "echo 'arg --comment=a  * b'; echo after afterok:$first" \
    submit "$STAGE" files -n1 : -n2
  assert_matches "$(squeue -h -j "$(field .id)" -S i -o '%i %k %E' | sort | head -n 1)" \
    "^$(field .id)\+0 a  \* b after:$first.*,afterok:$first"
}

@test "notices and a cluster's name do not hide the id" {
  wrap sbatch <<<'echo Welcome; echo "7 days" >&2; echo "$("$REAL" "$@");test"; echo "12 hours left"'
  submit_gives accepted
  the_only_job_is_the_reply
  expect .message $'Welcome\n7 days\n12 hours left'
}

@test "a number that a wrapper prints before or after the id is not taken for it" {
  for script in 'echo 7777 >&2; "$REAL" "$@"' '"$REAL" "$@"; echo 7777 >&2' '"$REAL" "$@"; echo 7777'; do
    wrap sbatch <<<"$script"
    STAGE=$(mktemp -d -p "$PWD") submit_gives accepted
    assert_equal "$(slurm_jobs | tail -n 1)" "$(field .id)"
  done
}

@test "an sbatch that prints an id and fails, or prints nothing, has still queued its job" {
  wrap sbatch <<<'"$REAL" "$@"; echo "no mail was sent" >&2; exit 1'
  submit_gives accepted
  the_only_job_is_the_reply
  unwrap sbatch
  first=$(field .id)
  job_script '#SBATCH --quiet'
  STAGE=$PWD/quiet submit_gives accepted
  assert_equal "$(slurm_jobs | xargs)" "$first $(field .id)"
}

@test "a withdrawal stops a submission that comes later or is being prepared" {
  touch files/.slurmfs/secrets
  STAGE=$PWD/new/early
  gives .outcome withdrawn withdraw "$STAGE"
  submit_gives withdrawn
  STAGE=$PWD/new/busy
  submit_gives withdrawn --prepare "$(gate)" &
  await test -s waiting
  gives .outcome withdrawn withdraw "$STAGE"
  touch go
  wait $!
  assert_no_output slurm_jobs
  assert_no_output find new -name secrets
}

@test "sbatch outlives its request, and a repeat reads the receipt" {
  wrap sbatch <<<"$(gate)"'; exec "$REAL" "$@"'
  submit_gives later --timeout 2000
  await test -s waiting
  submit_gives later --first-sent "$EPOCHSECONDS"
  gives .outcome later withdraw "$STAGE"
  touch go
  await grep -q accepted "$PRIVATE/claim.1"
  submit_gives accepted --first-sent "$EPOCHSECONDS"
  the_only_job_is_the_reply
}

@test "an attempt that died while preparing is taken over, but not one that lives" {
  submit_gives later --prepare "$(gate)" &
  await test -s waiting
  submit_gives later
  kill_the_worker
  wait $!
  await submit_gives accepted
  submit_gives accepted
  the_only_job_is_the_reply
}

@test "an attempt on another login node is waited for until its time is up" {
  mkdir -p "$PRIVATE"
  echo 'elsewhere 1' >"$PRIVATE/turn.1"
  submit_gives later
  touch -d '1 hour ago' "$PRIVATE/turn.1"
  submit_gives accepted
  the_only_job_is_the_reply
}

@test "a stream of files that ends early is not submitted" {
  for bytes in 700 1024; do
    wrap tar <<<"head -c $bytes"' | "$REAL" "$@"'
    submit_gives later
  done
  unwrap tar
  submit_gives accepted
  the_only_job_is_the_reply
}

@test "a job whose sbatch timed out is adopted, from the queue or from accounting" {
  need_slurm 21 'keep no submit lines'
  wrap sbatch <<'END'
"$REAL" "$@" >/dev/null
echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2
exit 1
END
  submit_gives accepted
  the_only_job_is_the_reply
  grep -x "accepted $(field .id) ." "$PRIVATE/claim.1"

  : >"$PRIVATE/claim.1"
  wrap squeue <<<'exec "$REAL" "$@" --name=forgotten'
  await submit_gives accepted
  the_only_job_is_the_reply

  await_output COMPLETED slurm_state "$(field .id)"
  rm -r "$STAGE"
  submit_gives accepted --first-sent "$EPOCHSECONDS"
  the_only_job_is_the_reply
}

@test "a submission is lost only once sbatch is over, Slurm has answered and time has passed" {
  need_slurm 21 'keep no submit lines'
  wrap sbatch <<<"$(gate)"
  submit_gives later &
  await test -s waiting
  kill_the_worker
  wait $!
  unwrap sbatch
  submit_gives later
  touch -d '5 minutes ago' "$PRIVATE/over.1"
  wrap sacct <<<'exit 1'
  submit_gives later
  unwrap sacct
  submit_gives lost
  assert_no_output slurm_jobs
}

@test "a full disk is a refusal before sbatch" {
  mkdir small
  as_root mount -t tmpfs -o "size=64k,uid=$UID" small small
  head -c 200000 /dev/urandom >files/data
  STAGE=$PWD/small/stage submit_gives refused
  assert_contains "$(field .message)" 'No space left'
  STAGE=$PWD/small/stage submit_gives refused
  assert_no_output slurm_jobs
}
