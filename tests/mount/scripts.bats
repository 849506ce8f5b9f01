#!/usr/bin/env bats
# Batch scripts that were written without slurmfs in mind.
# shellcheck disable=SC2016,SC2088
load lib/harness
load slurm

@test "a script runs unchanged from beside the spec, this machine or the cluster, and spec keys override it" {
  mount_cluster
  within mkdir jobs/beside
  printf '%s\r\n' '#!/bin/bash -l' '' '# A comment' $'#SBATCH\t-J "two words"  -t5 # five minutes' \
    '#SBATCH --cpus-per-task 2 –mem=200M' '##SBATCH -p none' "#SBATCH --comment='a # b'" '#SBATCH -o logs/%x.out' \
    'echo "$SLURM_JOB_NAME $SLURM_CPUS_PER_TASK"' '#SBATCH -p none' >jobs/beside/run.sh
  submit beside <<<$'script: run.sh\ncpus_per_task: 3'

  printf '%s\n' '#!/usr/bin/perl' '#SBATCH --array=2,4' 'print "task $ENV{SLURM_ARRAY_TASK_ID}\n";' >~/tasks.pl
  submit here <<<'script: ~/tasks.pl'
  assert_equal "$(within cat "by-id/$(job_id here)_4/id")" "$(job_id here)_4"

  printf '%s\r\n' '#!/bin/sh' '#SBATCH -e err.%j' 'pwd; echo oops >&2; exit 3' | remote_write 'a (b)/there.sh'
  submit there <<<'script: cluster:~/a (b)/there.sh'

  assert_ends jobs/beside COMPLETED
  assert_equal "$(fact jobs/beside '"\(.time_limit) \(.comment)"') $(within cat jobs/beside/stdout)" '300 a # b two words 3'
  assert_ends jobs/here COMPLETED
  assert_equal "$(within cat jobs/here/tasks/{2,4}/stdout | xargs)" 'task 2 task 4'
  assert_ends jobs/there FAILED
  assert_equal "$(within cat jobs/there/std{out,err}) $(fact jobs/there .exit_code)" "$REMOTE_HOME/a (b)"$'\noops 3'
  assert_contains "$(within cat jobs/there/script)" 'echo oops'
}

@test "a script that cannot run is rejected with the cause, and one from elsewhere can be read" {
  mount_cluster
  printf '%s\n' '#!/bin/sh' '#SBATCH --exclusiv3' true >~/flag.sh
  printf '%s\n' '#!/bin/sh' '#SBATCH --time=2h' true >~/time.sh
  for case in '~/flag.sh=exclusiv3' '~/time.sh=time' '~/none.sh=none.sh' 'cluster:~/none.sh=none.sh'; do
    submit bad <<<"script: ${case%=*}" || :
    await_status bad REJECTED
    assert_contains "$(within cat jobs/bad/error)" "${case#*=}"
  done
  assert_no_output slurm_jobs

  remote_write theirs.sh <<<$'#!/bin/sh\n#SBATCH --hold\necho "a|b"'
  id=$(sbatch_elsewhere theirs.sh)
  assert_equal "$(within cat "by-id/$id/script")" "$(remote cat theirs.sh)"
}

@test "a job is still ours where the site's sbatch submits a copy of the script" {
  wrap sbatch <<'END'
for word; do
  shift
  case $word in */job.sh) cp "$word" ~/copy.sh && word=~/copy.sh ;; esac
  set -- "$@" "$word"
done
echo 'sbatch: billed to research' >&2
"$REAL" "$@" | sed 's/$/;test/'
END
  mount_cluster
  submit job <<<'command: sleep 600'
  await_status job RUNNING
  id=$(job_id job)
  assert_equal "$(within ls jobs) $(slurm_field "$id" %o)" "job $REMOTE_HOME/copy.sh"
  within rm -r jobs/job
  await_output CANCELLED slurm_state "$id"
}
