#!/usr/bin/env bats
# Queries and actions against a real Slurm.
# bats file_tags=link:local
# shellcheck disable=SC2016
load ../harness/harness
load driver

states() { # STATES ARGUMENT...
  gives '[.records[].state] | join(" ")' "$@"
}

@test "a login's filters, time zone and banner change nothing" {
  id=$(sbatch --parsable --hold --array=1-9:2,100-400:7 --wrap true)
  wrap squeue <<<'echo "Maintenance on Monday"; exec "$REAL" "$@"'
  SQUEUE_PARTITION=gpu SQUEUE_STATES=R SQUEUE_ARRAY=1 SQUEUE_FORMAT=%i SLURM_TIME_FORMAT=relative TZ=XYZ-13 drive queue
  expect '.records[].target' "${id}_[1-9:2,100-394:7]"
  expect ".records[0].submitted - $EPOCHSECONDS | fabs < 600" true
  SCANCEL_PARTITION=gpu gives .error none cancel "${id}_[3-9:2,100-394:7]"
  gives '.records[] | select(.state == "PENDING").target' "${id}_[1]" queue
}

@test "output that is cut short or in another format is an error, not an empty queue" {
  gives '[.error, .records] | tojson' '["none",[]]' queue
  for fault in 'true' '"$REAL"' '"$REAL" "$@" | head -c 100' '"$REAL" "$@"; exit 1'; do
    wrap squeue <<<"$fault"
    gives .error EIO queue
  done
  wrap squeue <<<'exec sleep 60'
  gives .error ETIMEDOUT --timeout 2000 queue
}

@test "every log is where its record says, from squeue and from sacct" {
  need_slurm 21 'keep no submit lines'
  mkdir 'a (b)' && cd 'a (b)'
  for options in -a0-1 '-a0-1 -o task-%j.%A.%3a' '-J name -o %N.%5j.%x.%u.%%.%a.%A.%n.%t.%s.%J' '-o plain\%j' ''; do
    # shellcheck disable=SC2086
    ids+=("$(sbatch --parsable $options ../files/.slurmfs/job.sh)")
  done
  all_done=$(printf 'COMPLETED %.0s' {1..7})
  for query in queue "ids ${ids[*]}"; do
    # shellcheck disable=SC2086
    await states "${all_done% }" $query
    # shellcheck disable=SC2086
    drive $query
    assert_equal "$(field '.records[].log' | sort)" "$(find "$PWD" -type f | sort)"
  done
}

@test "accounting answers for thousands of ids, a window and scripts, for this user alone" {
  need_slurm 21 'keep no scripts'
  theirs=$(cluster run demo sbatch --parsable --hold --wrap true)
  id=$(sbatch --parsable --array=0-1 files/.slurmfs/job.sh)
  await states 'COMPLETED COMPLETED' ids "$id"
  # shellcheck disable=SC2046
  states 'COMPLETED COMPLETED' ids "$theirs" $(seq 60000000 60016000) "$id"
  TZ=XYZ-13 states 'COMPLETED COMPLETED' window $((EPOCHSECONDS - 600)) $((EPOCHSECONDS + 600))
  states '' window $((EPOCHSECONDS - 9000)) $((EPOCHSECONDS - 600))
  for verb in stored live; do
    gives ".\"$id\" | tojson" '"#!/bin/sh\ntrue\n"' "$verb" "$id"
    gives '[.error, ."60000000"] | tojson' '["none",null]' "$verb" 60000000
  done
  gives .error EPERM cancel "$theirs"
  cluster run demo scancel "$theirs"
}

@test "each action takes effect before the next squeue, and a refusal has Slurm's words" {
  job_script "trap 'touch signalled' USR1" 'touch started' 'while :; do sleep 1; done'
  id=$(sbatch --parsable --begin=now+1day --time=60 files/.slurmfs/job.sh)
  gives .error none hold "$id"
  gives '.records[].reason' JobHeldUser queue
  gives .error none update "$id" 'Comment=a $b'
  gives '.records[].comment' 'a $b' queue
  gives .error EPERM update "$id" job=1
  gives .error EPERM cancel --me
  gives .error none update "$id" StartTime=now
  gives .error none release "$id"
  await test -e started
  gives .error EPERM update "$id" TimeLimit=120
  assert_contains "$(field .message)" 'permission denied'
  gives .error EPERM signal "$id" NONSENSE
  gives .error none signal "$id" USR1
  await test -e signalled
  gives .error none requeue "$id"
  gives '.records[].restarts' 1 queue
  # Slurm records no second attempt for a job that is cancelled before the first is cleaned up.
  await states PENDING queue
  gives .error none cancel "$id"
  await states CANCELLED queue
  ! slurm_is_at_least 22 || await gives '[.records[] | .state, .restarts] | join(" ")' 'CANCELLED 1' ids "$id"
  gives .error none cancel "$id"
  gives .error none cancel 60000000
  gives .error EPERM signal "$id" USR1
}

# bats test_tags=own_cluster
@test "daemons that are down give errors, and a submission waits for the controller" {
  cluster configure MessageTimeout=2
  cluster stop slurmdbd
  gives .error EIO ids 1
  cluster stop slurmctld
  gives .error EIO queue
  gives .error EIO cancel 1
  gives .error EIO hold 1
  submit_gives later
  assert_contains "$(field .message)" 'Unable to contact'
  cluster start slurmctld
  submit_gives accepted --first-sent "$EPOCHSECONDS"
  the_only_job_is_the_reply
}

# bats test_tags=no_accounting
@test "without accounting, sacct is unsupported and a submission works" {
  gives .error EOPNOTSUPP ids 1
  ! slurm_is_at_least 21 || gives .error EOPNOTSUPP stored 1
  gives .error EOPNOTSUPP window $((EPOCHSECONDS - 60)) "$EPOCHSECONDS"
  submit_gives accepted --first-sent "$EPOCHSECONDS"
  the_only_job_is_the_reply
}
