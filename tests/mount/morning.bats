#!/usr/bin/env bats
# How work is going, at a glance: the queue's causes, the links whose names tell states, the month's bill and limits.
# shellcheck disable=SC2016
load ../harness/harness
load slurm

@test "the queue has ends, time left and causes, agrees with info on phases, and clean completed keeps failures" {
  mount_cluster "$FAST_POLL"
  submit good <<<'command: "true"'
  submit typo <<<'command: pyhton train.py'
  submit raises <<<'command: /usr/bin/python3 -c "{}[3]"'
  submit quiet <<<$'command: |\n  echo \'{"status": "FAILURE"}\' >s.json\nstatus_file: s.json'
  submit long <<<$'command: sleep 600\ntime: 10m'
  within cat jobs/{good,typo,raises,quiet}/wait >/dev/null
  await_status long RUNNING
  row() { within jq -r --arg d "$1" ".jobs[] | select(.directory == \$d) | $2" queue.json; }
  assert_equal "$(row quiet .phase) $(fact jobs/quiet .phase)" 'error error'
  assert_equal "$(row typo .cause); $(row raises .cause); $(row good .cause)" 'a command was not found; exit status 1; null'
  assert_contains "$(within cat overview.html)" 'KeyError: 3'
  assert_equal "$(date -d "$(row good .ended)" +%s)" "$(remote env SLURM_TIME_FORMAT=%s squeue -h -t all -j "$(job_id good)" -o %e)"
  assert_equal "$(row long '.time_left + .elapsed')" 600
  assert_matches "$(within grep '^typo' queue)" ' 20[0-9-]+T[0-9:]{5} +- +a command was not found$'

  assert_equal "$(within ls overview | xargs -d '\n' printf '%s; ')" \
    'COMPLETED - good; COMPLETED - quiet; FAILED - raises; FAILED - typo; RUNNING - long; '
  assert_equal "$(within readlink 'overview/FAILED - typo') $(within ls jobs/{typo,long} | grep STATE | xargs)" \
    '../jobs/typo STATE-RUNNING STATE-FAILED'
  assert_contains "$(within cat jobs/typo/STATE-FAILED)" 'command was not found'
  timeout 100 inotifywait -m -e create,delete --format '%e %f' overview jobs/long >~/seen 2>~/watching 3>&- &
  watcher=$!
  await grep -q established ~/watching
  remote scancel "$(job_id long)"
  for change in 'DELETE RUNNING - long' 'CREATE CANCELLED - long' 'DELETE STATE-RUNNING' 'CREATE STATE-CANCELLED'; do
    await_status long CANCELLED
    await grep -qx "$change" ~/seen
  done
  kill "$watcher"

  tell . 'clean completed'
  assert_equal "$(within ls jobs | xargs)" 'long quiet raises typo'
}

@test "a new directory offers a starter, a lone script can be submitted, and ctl takes a save of GLib's" {
  mount_cluster "$FAST_POLL"
  within mkdir jobs/{new,dropped}
  within cat jobs/new/starter.yaml >~/starter
  assert_equal "$(sed -n 's/^# partition: \([^ ]*\).*/\1/p' ~/starter | sort | xargs)" "$(remote sinfo -h -o %R | sort | xargs)"
  sed 's/^# \(partition: gpu\|gpus\|mem\)/\1/' ~/starter | within tee jobs/new/spec.yaml >/dev/null
  assert_ends jobs/new COMPLETED
  assert_equal "$(fact jobs/new .partition)" gpu
  assert_absent jobs/new/starter.yaml

  printf '%s\n' '#!/bin/sh' '#SBATCH --hold' 'echo ran' >"$HOME/my job.sh"
  within cp "$HOME/my job.sh" jobs/dropped/
  assert_contains "$(within cat jobs/dropped/starter.yaml)" 'script: "my job.sh"'
  within gio save jobs/dropped/ctl <<<submit
  await_output JobHeldUser fact jobs/dropped .reason
  refute -2 within gio save jobs/dropped/ctl <<<nonsense
  within gio save jobs/dropped/ctl <<<release
  assert_equal "$(within cat jobs/dropped/{wait,stdout} | xargs)" 'COMPLETED ran'
  within gio save ctl <<<clean
  assert_no_output within ls jobs
}

# bats test_tags=site:qos
@test "a month's and a day's hours agree with sacct, and the limits of a QOS show with what is used" {
  limit_qos MaxSubmitJobsPerUser=20 MaxTRESPerUser=gres/gpu=6,mem=64G GrpTRES=cpu=100 MaxWall=2-00:00:00
  count_calls
  sbatch_elsewhere -J '=one' -c 4 --wrap 'timeout 2 sh -c "while :; do :; done" || :'
  sbatch_elsewhere -t 20 -p gpu -G 2 -a 0-1 --wrap 'sleep 2; exit 1'
  await_output 'COMPLETED FAILED FAILED' eval 'remote sacct -nXP -o state | xargs'
  mount_cluster
  within ls -lR history >/dev/null
  for period in "$(date +%F)" "$(date +%Y-%m)"; do
    before=$(calls sacct)
    assert_equal "$(within awk -F '\t' 'NR > 1 { cpu += $12; gpu += $13 } END { printf "%d %.0f %.0f", NR - 1, cpu * 3600, gpu * 3600 }' "history/$period/jobs.tsv")" \
      "$(remote sacct -nXP -o cputimeraw,elapsedraw,partition | awk -F '|' '{ cpu += $1 } $3 == "gpu" { gpu += 2 * $2 } END { print NR, cpu, gpu }')"
    assert_matches "$(within cat "history/$period/usage")" $'\n\\(all\\) +3 +1 +2 +0.0[01] +0.00 '
    (($(calls sacct) - before <= 6))
  done
  assert_matches "$(within grep one "history/$period/jobs.tsv")" $'\t\'=one\t.*\tCOMPLETED\t.*\t0\\.[0-3][0-9]$'
  assert_equal "$(within grep -c . history/2020-02/jobs.tsv)" 1
  assert_absent history/2020-13 history/2999-01

  sbatch_elsewhere -t 20 -p gpu -G 2 -c 3 --wrap 'sleep 600'
  sbatch_elsewhere -H -a 0-2 --wrap true
  limits() { within sed -n '/^QOS /,$p' cluster/accounts | tail -n +2 | sort | xargs -L 1 | paste -sd ';'; }
  await_output 'normal cpu everyone 3 100;normal gres/gpu you 2 6;normal mem you 100 MiB 64 GiB;normal submitted you 4 20;normal time job - 2-00:00:00' limits
}
