#!/usr/bin/env bats
# A sweep stays whole across reruns, and takes its points as people have them.
# shellcheck disable=SC2016,SC2088
load ../harness/harness
load slurm

column() { # NAME COLUMNS: of its tasks.tsv, without the header
  within cut -f "$2" "jobs/$1/tasks.tsv" | tail -n +2 | xargs
}

# bats test_tags=slow
@test "after a cancel and reruns, what is after an array runs only once every task has, and sees them all" {
  mount_cluster "$FAST_POLL"
  submit part <<END
command: |
  n=\$SLURM_ARRAY_TASK_ID; echo \$n >>~/ran; echo log\$n
  [ \$n != 1 ] || test -e ~/mended
  [ \$n != 2 ] || $(until_there mended)
  echo \$n >\$SLURMFS_OUT/result
array: 0-5%1
fetch: {to: "~/results/{job}"}
END
  submit gather <<<'{command: cat "$SLURMFS_AFTER_part"/*/result, after: part}'
  first=$(job_id part)
  await_output log2 within cat jobs/part/tasks/2/stdout
  tell jobs/part cancel
  await_output CANCELLED slurm_state "${first}_2"
  remote touch mended
  tell jobs/part 'resubmit failed'
  assert_ends jobs/part CANCELLED
  assert_equal "$(column part 2)" 'COMPLETED COMPLETED CANCELLED CANCELLED CANCELLED CANCELLED'
  assert_contains "$(within cat jobs/part/diagnosis)" 'resubmit unfinished'
  assert_equal "$(slurm_state "$(job_id gather)")" PENDING

  remount_cluster
  tell jobs/part 'resubmit unfinished'
  assert_ends jobs/part COMPLETED
  assert_equal "$(within cat jobs/gather/{wait,stdout} | xargs)" 'COMPLETED 0 1 2 3 4 5'
  assert_equal "$(remote sort ran | xargs)" '0 1 1 2 2 3 4 5'
  assert_equal "$(within cat jobs/part/{out/*/result,tasks/{0,1}/{stdout,out/result}} | xargs)" '0 1 2 3 4 5 log0 0 log1 1'
  fetched=~/results/part-$(job_id part)
  assert_equal "$(cat "$fetched"/out/*/result | xargs) $(cat "$fetched"/*.out | sort | xargs)" \
    '0 1 2 3 4 5 log0 log1 log2 log3 log4 log5'
  assert_equal "$(within cat jobs/part/tasks/0/id) $(within head -n 1 jobs/part/tasks.tsv | wc -w)" "${first}_0 5"
  assert_refused jobs/part 'resubmit unfinished' 'not permitted' 'every task has completed'

  assert_refused "by-id/$first" 'purge force' 'not permitted' 'a later run of its array'
  tell jobs/part purge
  tell . 'purge older=0s force'
  tell . 'purge older=0s force'
  assert_no_output remote find .slurmfs -maxdepth 1 -name 'part-*'
}

@test "failed tasks are listed, grouped by cause and run again while others still run" {
  mount_cluster "$FAST_POLL"
  submit grid <<END
command: test -e ~/mended || case \$KIND in missing) nosuch ;; other) exit 3 ;; *) $(until_there 'go$KIND') ;; esac
sweep: {KIND: [missing, other, missing, slow, slower]}
mem: 100M
END
  first=$(job_id grid)
  await_output 'FAILED FAILED FAILED RUNNING RUNNING' column grid 3
  assert_equal "$(within ls jobs/grid/failed/ | xargs) $(within cat jobs/grid/failed/1/id)" "0 1 2 ${first}_1"
  await within grep -Pzq '(?s)2 tasks \(0,2\) failed like task 0:\nA command was not found.*Task 1 failed.*status: 3' \
    jobs/grid/diagnosis
  assert_equal "$(within jq -c '.[1] | [.task, .sweep.KIND, .state, .exit_code]' jobs/grid/tasks.json)" '[1,"other","FAILED",3]'

  remote touch mended
  tell jobs/grid 'resubmit failed'
  await_output 'COMPLETED COMPLETED COMPLETED RUNNING RUNNING' column grid 3
  assert_no_output within ls jobs/grid/failed/
  kill_daemon
  mount_cluster "$FAST_POLL"
  assert_equal "$(within cat jobs/grid/status) $(within ls jobs)" 'RUNNING grid'
  remote touch goslow
  assert_ends jobs/grid/tasks/3 COMPLETED
  tell jobs/grid cancel
  assert_ends jobs/grid CANCELLED
  await_output CANCELLED slurm_state "${first}_4"
}

@test "with reuse, a changed sheet runs only its new points, and the table says that the code differed" {
  printf '%s\r\n' 'Sample ID;model.lr' 'a b;0.1' '$(id);1e-3' >~/samples.csv
  printf '%s\n' '#!/bin/sh' 'printf "[%s]" "$@" "$model_lr" | tee "$SLURMFS_OUT/args"; echo "$1" >>~/ran' >~/job.sh
  spec='{script: ~/job.sh, args: [$Sample_ID, $other, $SLURMFS_ARGS], sweep: ~/samples.csv, reuse: true}'
  mount_cluster "$FAST_POLL"
  submit grid <<<"$spec"
  assert_ends jobs/grid COMPLETED
  prints '[a b][$other][Sample ID=a b][model.lr=0.1][0.1]' within cat jobs/grid/tasks/0/stdout
  first=$(job_id grid)

  printf '%s\n' 'model.lr,Sample ID' '5,new' '1e-3,$(id)' '0.1,a b' >~/samples.csv
  echo '# changed' >>~/job.sh
  submit grid <<<'{comand: typo}' || :
  await_status grid REJECTED
  submit grid <<<"$spec"
  assert_ends jobs/grid COMPLETED
  assert_equal "$(remote sort ran | tr '\n' /)" '$(id)/a b/new/'
  assert_equal "$(column grid 2,4)" '5 COMPLETED 1e-3 COMPLETED 0.1 COMPLETED'
  assert_matches "$(within cat jobs/grid/{tasks/2/{id,stdout},out/2/args})" "^${first}_0.\\[a b].*\\[a b]"
  assert_equal "$(within cut -f 8 jobs/grid/tasks.tsv | uniq -c | awk '{ print $1 }' | xargs)" '1 1 2'

  sed -i /new/d ~/samples.csv
  submit grid <<<"$spec"
  await within grep 'every point has COMPLETED' jobs/grid/events
}

@test "a rerun of failed points is refused if their sheet has changed" {
  printf '%s\n' N 0 1 >~/n.csv
  mount_cluster "$FAST_POLL"
  submit grid <<<'{command: exit $N, sweep: ~/n.csv}'
  assert_ends jobs/grid FAILED
  for rows in '1 0' '0 1 2'; do
    tr ' ' '\n' <<<"N $rows" >~/n.csv
    assert_refused jobs/grid 'resubmit failed' 'Invalid argument' 'points have changed'
  done
  assert_equal "$(column grid 2,3)" '0 COMPLETED 1 FAILED'
}

@test "run with reuse runs only the new rows" {
  printf '%s\n' N a >~/n.csv
  echo '{command: echo $N >>~/ran, sweep: n.csv, reuse: true}' >~/grid.yaml
  mount_cluster "$FAST_POLL"
  within ./run ~/grid.yaml
  echo b >>~/n.csv
  within jobs/grid/run
  run -0 within ./run ~/grid.yaml
  assert_contains "$output" 'not submitted'
  assert_equal "$(remote cat ran | xargs)" 'a b'
}

@test "each point gets its values from a grid too wide for the script, and from a sheet of one row" {
  mount_cluster
  submit wide <<<"{command: echo \$A1 \$B \$A4000, sweep: {$(seq 4000 | sed 's/.*/A&: [v&],/') B: [x, y]}}"
  printf 'A,B\n1,two words\n' >~/one.csv
  submit one <<<'{command: echo $A $B, sweep: ~/one.csv}'
  for name in wide one; do assert_ends "jobs/$name" COMPLETED; done
  assert_equal "$(within cat jobs/wide/tasks/{0,1}/stdout jobs/one/tasks/0/stdout)" $'v1 x v4000\nv1 y v4000\n1 two words'
}
