#!/usr/bin/env bats
# Jobs that the released version submitted. `./dev soak upgrade` builds that version.
# shellcheck disable=SC2016,SC2088
load ../harness/harness
load jobs

@test "jobs of the released version are followed, fetched and purged" {
  [[ ${SOAK:-} ]] || skip 'it needs a build of the released version: ./dev soak upgrade'
  mkdir ~/bert && echo monday >~/bert/version
  PATH=$TOP/build-released/build:$PATH mount_cluster
  assert_absent run
  submit ended <<<'{sync: ~/bert, command: cp version "$SLURMFS_OUT/day"}'
  submit live <<<'{sync: ~/bert, fetch: true, command: until test -e ~/go; do sleep 1; done; tee "$SLURMFS_OUT/day" <version}'
  submit held <<<'{sync: ~/bert, sweep: {N: [4, 5]}, hold: true, command: echo $N $(cat version)}'
  within cat jobs/{live/id,held/id,ended/wait}
  await_status live RUNNING

  remount_cluster "$FAST_POLL"
  echo tuesday >~/bert/version
  prints tuesday within ./run sync=~/bert -- cat version
  within tee jobs/held/ctl <<<release
  remote touch go
  assert_equal "$(within cat jobs/live/{wait,stdout} jobs/held/{wait,tasks/{0,1}/stdout} jobs/ended/out/day | xargs)" \
    'COMPLETED monday COMPLETED 4 monday 5 monday monday'
  prints monday cat ~/bert/slurm-runs/live-*/out/day
  prints $'task\tN\n0\t4\n1\t5' within cut -f 1,2 jobs/held/tasks.tsv

  refute within tee jobs/ended/ctl <<<purge
  within tee ctl <<<'purge older=0s'
  assert_matches "$(remote ls .slurmfs | xargs)" '^code ended-[^ ]* projects$'
  within tee jobs/ended/ctl <<<$'fetch ~/kept\npurge'
  assert_equal "$(cat ~/kept/out/day) $(remote ls .slurmfs | xargs)" 'monday code projects'
}
