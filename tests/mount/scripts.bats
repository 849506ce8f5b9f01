#!/usr/bin/env bats
# Batch scripts that were written without slurmfs in mind.
# shellcheck disable=SC2016,SC2088
load ../harness/harness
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

@test "the profile undoes nothing that Slurm or the spec set, and the spec's variables reach every step" {
  remote_write .bash_profile <<'END'
set -u
echo "$PS1"
export TMPDIR=/no/such/folder CUDA_VISIBLE_DEVICES=7 MINE=profile SBATCH_EXPORT=$(cat ~/export || echo ALL)
export PER_JOB=job${SLURM_JOB_ID:+ is running}
greet() { echo hello; }
END
  TOKEN=secret mount_cluster
  submit kept <<'END'
partition: gpu
gpus: 1
sbatch: ["--export=ALL,MINE=spec"]
command: mktemp >/dev/null; echo $TMPDIR $MINE $PER_JOB $(greet); test $CUDA_VISIBLE_DEVICES != 7
END
  printf '%s\n' '#!/bin/bash' 'mktemp >/dev/null && echo $MINE' >~/plain.sh
  submit plain <<<'script: ~/plain.sh'
  assert_ends jobs/plain COMPLETED
  assert_equal "$(within tail -n 1 jobs/plain/stdout)" profile
  assert_ends jobs/kept COMPLETED
  assert_equal "$(within cat jobs/kept/stdout)" '/tmp spec job is running hello'

  remote_write export <<<NONE
  unmount_cluster
  TOKEN=secret mount_cluster
  printf '%s\n' '#!/bin/sh' 'srun printenv A B TOKEN' >~/step.sh
  submit command <<<'{env: {A: 1}, sweep: {B: [2]}, secrets: TOKEN, command: srun printenv A B TOKEN}'
  submit script <<<'{env: {A: 1}, sweep: {B: [2]}, secrets: TOKEN, script: ~/step.sh}'
  for name in command script; do
    assert_ends jobs/$name COMPLETED
    assert_equal "$(within tail -n 3 jobs/$name/tasks/0/stdout | xargs)" '1 2 secret'
  done
}

@test "a script that asks Slurm for its own path is warned of, and a template takes arguments and ranks" {
  mkdir ~/.slurm
  printf '%s\n' '#!/bin/bash' 'echo "$2"' '{command}' >~/.slurm/t.sh
  echo 'servers: {cluster: {tasks: {t: t.sh}}}' >~/.cluster.yaml
  remote_write own/find.sh <<'END'
#!/bin/bash
dirname "$(scontrol show job "$SLURM_JOB_ID" | awk -F= '/Command=/ { print $2 }')"
END
  remote_write own/other.sh <<<$'#!/bin/bash\n# Command= is not used\nscontrol show hostnames'
  mount_cluster
  submit find <<<'script: cluster:own/find.sh'
  submit other <<<'script: cluster:own/other.sh'
  submit template <<<'{task: t, args: [a, b c], distributed: true, nodes: 2, command: echo rank $NODE_RANK}'
  assert_ends jobs/find COMPLETED
  assert_contains "$(within cat jobs/find/info)" 'its own path'
  assert_ends jobs/other COMPLETED
  assert_equal "$(fact jobs/other '.warnings | length')" 0
  assert_ends jobs/template COMPLETED
  assert_equal "$(within sort jobs/template/stdout)" $'b c\nrank 0\nrank 1'
}

@test "diagnosis names the line at which -e or pipefail ended a command" {
  remote sh -c 'seq 1000000 | gzip >big.gz'
  mount_cluster
  submit head <<<$'command: |\n  echo start\n  zcat ~/big.gz | head -n 1\n  echo end'
  submit grep <<<$'srun: []\ncommand: |\n  echo start\n  grep -c x /dev/null\n  echo end'
  submit last <<<$'srun: []\ncommand: |\n  echo start\n  sh -c "exit 3"'
  submit cause <<<$'command: |\n  ls /no/such/folder\n  echo end'
  for name in head grep last cause; do assert_ends jobs/$name FAILED; done
  assert_matches "$(within cat jobs/head/diagnosis)" 'SIGPIPE.*line 2 of `command`.*zcat ~/big.gz \| head -n 1'
  assert_matches "$(within cat jobs/grep/diagnosis)" 'grep finds nothing.*line 2 of `command`.*grep -c x /dev/null'
  assert_matches "$(within cat jobs/cause/diagnosis)" 'No such file or directory.*line 1 of `command`'
  assert_contains "$(within cat jobs/last/diagnosis)" 'no known cause fits'
}
