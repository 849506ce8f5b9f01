#!/usr/bin/env bats
# history/, by-id/ and `keep`.
# shellcheck disable=SC2016
load ../harness/harness
load slurm

accounted() { # COUNT: of jobs and tasks that have ended
  assert_equal "$(remote sacct -nX -S now-1hour -o state | grep -c 'COMPLETED\|FAILED')" "$1"
}

@test "what is done elsewhere shows at the first read that comes a poll later" {
  mount_cluster poll=1
  within ls jobs
  id=$(sbatch_elsewhere -J other --hold --wrap true)
  submit mine <<<$'command: "true"\nhold: true'
  mine=$(job_id mine)
  sleep 1.1
  assert_equal "$(within cat "jobs/other-$id/status" jobs/mine/status | xargs)" 'PENDING PENDING'
  remote scancel "$mine"
  sleep 1.1
  assert_equal "$(within cat jobs/mine/status)" CANCELLED
  remote scancel "$id"
  sleep 1.1
  assert_equal "$(within ls by-state/cancelled | xargs)" "mine other-$id"
}

@test "a job from elsewhere stays for keep days, a named one until it is removed, and both keep their logs" {
  mount_cluster
  id=$(sbatch_elsewhere -J other --wrap 'echo theirs')
  assert_ends "by-id/$id" COMPLETED
  submit mine <<<'command: echo ours'
  assert_ends jobs/mine COMPLETED
  mine=$(job_id mine) day=$(fact "jobs/other-$id" '.submitted[:10]')
  assert_equal "$(within ls by-state/completed | xargs)" "mine other-$id"

  remount_cluster keep=0
  assert_equal "$(within ls jobs)" mine
  assert_equal "$(within readlink "by-id/$id")" "../history/$day/other-$id"
  within rm -r jobs/mine
  remount_cluster keep=1
  assert_equal "$(within cat "by-id/$mine"/{spec.yaml,stdout} "history/$day/other-$id/stdout")" \
    $'command: echo ours\nours\ntheirs'
  assert_no_output within ls jobs
  refute within rm -r "history/$day/other-$id"
  for name in history/{2999-01-01,2020-13-01,today,"$day/other-60000000"} by-id/{0,60000000,x,"${id}_0"}; do
    assert_absent "$name"
  done
}

# bats test_tags=own_cluster
@test "an old day or id is found with its logs in bounded windows, and a recycled id is another job" {
  need_slurm 21 'have other tables in accounting'
  admin sh -c 'echo MaxQueryTimeRange=07:00:00 >>/etc/slurm/slurmdbd.conf'
  cluster stop slurmdbd
  cluster start slurmdbd
  remote_write in.sh <<<$'#!/bin/sh\n#SBATCH -J scripted -o in-%j.log\necho scripted'
  remote_write gone.sh <<<$'#!/bin/sh\n#SBATCH -o gone.log\ntrue'
  one=$(sbatch_elsewhere -J same --wrap 'echo default; exit 7')
  line=$(sbatch_elsewhere -J line -o line.log --wrap 'echo line')
  script=$(sbatch_elsewhere in.sh)
  gone=$(sbatch_elsewhere gone.sh)
  array=$(sbatch_elsewhere -J array -a 0-2 --wrap 'echo task $SLURM_ARRAY_TASK_ID')
  await accounted 7
  raw=$(slurm_field "${array}_1" %A)

  # The jobs become 40 days old, and the controller starts counting anew.
  cluster stop slurmctld
  admin sh -c 'rm /var/spool/slurmctld/job_state*'
  admin mariadb -S /var/spool/db/socket slurm_acct_db -e "update test_job_table set $(
    for time in submit eligible start end; do echo "time_$time = time_$time - 40 * 86400,"; done
  ) mod_time = 0; update test_job_table set script_hash_inx = 0 where id_job = $gone"
  cluster start slurmctld
  run ! remote sacct -S now-2days
  day=$(date -d "@$(remote env SLURM_TIME_FORMAT=%s sacct -nXj "$line" -o submit | xargs)" +%F)

  mount_cluster
  assert_equal "$(within ls jobs history | xargs)" 'history: jobs:'
  assert_equal "$(within cat "by-id/$raw/stdout" "by-id/${array}_2/stdout" | xargs)" 'task 1 task 2'
  assert_equal "$(within cat "history/$day/line-$line/stdout")" line
  assert_equal "$(within ls "history/$day" | xargs)" "array-$array gone.sh-$gone line-$line same-$one scripted-$script"
  assert_equal "$(within cat "by-id/$one/stdout" "by-id/$script/stdout" | xargs)" 'default scripted'
  assert_equal "$(within cat "by-id/$script/script")" "$(remote cat in.sh)"
  assert_matches "$(within cat "by-id/$gone/info")" 'gone\.log|default log name is assumed'

  again=$(sbatch_elsewhere -J same --hold --wrap true)
  assert_equal "$again" "$one"
  await_status "same-$one" PENDING
  submit mine <<<$'command: "true"\nhold: true'
  assert_equal "$(job_id mine)" "$line"
  assert_refused "history/$day/line-$line" requeue 'not permitted' 'belongs to another job'
  tell "history/$day/same-$one" cancel
  remount_cluster
  assert_equal "$(within cat "by-id/$one/status" "history/$day/same-$one/status" jobs/mine/status | xargs)" \
    'PENDING FAILED PENDING'
  assert_equal "$(within readlink "by-id/$line")" ../jobs/mine
}
