#!/usr/bin/env bats
# The examples in the manual, run as they stand.
# shellcheck disable=SC2016
load ../harness/harness

try() { # EXAMPLE: sets `output` to what its sh blocks print
  sed -n '/^```sh$/,/^```$/{/^```/!p}' "$TOP/docs/examples/$1.md" >"$HOME/example.sh"
  PATIENCE=170 run -0 within bash -e "$HOME/example.sh" 3>&-
}

# The output that a page shows must be what its commands print. Job ids, nodes, times and spacing may differ.
assert_shown() { # EXAMPLE
  local line printed shown
  local vary='s/job [0-9]+ in .*\/hpc\//job in /; s/ on n[1-4]$//; s/\s+/ /g'
  vary+='; s/(COMPLETED 0) [0-9]+/\1/'
  printed=$(sed -E "$vary" <<<"$output")
  # A short job can end before anyone has seen it run.
  shown=$(sed -n '/^```text$/,/^```$/{/^```/!p}' "$TOP/docs/examples/$1.md" | sed -E "/RUNNING/d; $vary")
  while read -r line; do
    assert_contains "$printed" "$line" || return
  done <<<"$shown"
}

@test "each example is listed and tried" {
  for page in "$TOP"/docs/examples/[a-z]*.md; do
    grep -qF "(${page##*/})" "$TOP/docs/examples/README.md"
    grep -qx "  try $(basename "$page" .md)" "$BATS_TEST_FILENAME"
  done
}

@test "the examples of a first job, a GPU job and a failure work" {
  mount_cluster
  try first-job
  assert_matches "$output" $'\nCOMPLETED\nhello from n[1-4]\n.*\nhistory/[0-9-]+/hello-[0-9]+$'
  try gpu
  assert_matches "$output" $'\nh200 .*\nCOMPLETED\ntraining on GPU [0-7]\nRESOURCE'
  try debugging
  assert_matches "$output" $'spec.yaml:2:1: .*time.*\nFAILED\nA command was not found.*\nCOMPLETED\n42\n.*pyhton3: command not found$'
}

@test "the examples of an array, a sweep and a pipeline work" {
  mount_cluster
  try array
  assert_matches "$output" $'^FAILED\n.*/1/status:COMPLETED\n.*/2/status:FAILED\n.*\nshard 2\nCOMPLETED$'
  try sweep
  assert_matches "$output" $'\n3\t0.01\t2\tCOMPLETED\t0\t[0-9]+\tloss: 0.02\t0.02\na model$'
  try pipeline
  assert_equal "$output" $'COMPLETED\ntrained on 100 lines'
}

@test "the tutorial works, from the first mount to fetched results" {
  server="host: $HOST"
  [[ $HOST == local ]] || server+=", link: $LINK, ssh_config: $SSH_CONFIG"
  echo "servers: {mycluster: {$server}}" >"$HOME/.cluster.yaml"
  cd "$HOME"
  try ../tutorial
  assert_shown ../tutorial
  results=("$HOME"/code/epidemic/slurm-runs/epidemic-*)
  prints 366 grep -c , "${results[0]}/out/3/curve.csv"
  grep -qx 'fetch: true' "${results[0]}/spec.yaml"
  prints 4 grep -c COMPLETED "${results[0]}/tasks.tsv"
  assert_no_output remote find .slurmfs -maxdepth 1 -name 'epidemic-*'
  await refute pgrep --ns $$ --nslist mnt -x slurmfs
}

@test "the examples of an existing script and a sample sheet work" {
  mount_cluster "$FAST_POLL"
  try existing-script
  assert_shown existing-script
  assert_contains "$output" 'aligning kidney to hg38.fa with 4 CPUs'
  try sample-sheet
  assert_shown sample-sheet
  prints $'liver,3\nkidney,2\nlung,1' cat "$HOME/counts/out/all.csv"
}

# The real pip installs a stand-in for NumPy from a folder on the cluster.
@test "the example of a Python environment works" {
  remote python3 - <<'END'
import os, zipfile
os.mkdir("index")
with zipfile.ZipFile("index/numpy-0.1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("numpy/__init__.py", "__version__ = '0.1'")
    wheel.writestr("numpy-0.1.dist-info/METADATA", "Metadata-Version: 2.1\nName: numpy\nVersion: 0.1\n")
    wheel.writestr("numpy-0.1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr("numpy-0.1.dist-info/RECORD", "")
END
  remote_write .bash_profile <<<"export PIP_NO_INDEX=1 PIP_FIND_LINKS=$REMOTE_HOME/index"
  mount_cluster "$FAST_POLL"
  try python-environment
  assert_equal "${lines[0]}" COMPLETED
  prints 2 grep -c "^NumPy 0.1 is in $REMOTE_HOME/.slurmfs/environments/.*/numpy$" <<<"$output"
  prints 1 grep -c ^build- < <(remote squeue -h -t all --me -o %j)
}

@test "the example of MPI works" {
  [[ ${SOAK:-} ]] || skip 'it needs MPICH and mpi4py: ./dev soak examples'
  remote_write .bash_profile <<<'PATH=/opt/slurmfs-mpi/bin:$PATH'
  mount_cluster
  try mpi
  assert_shown mpi
  assert_equal "$output" $'COMPLETED\npi is 3.141593, from 4 processes on 2 nodes'
}

@test "the example of Snakemake works" {
  [[ ${SOAK:-} ]] || skip 'it needs Snakemake: ./dev soak examples'
  mount_cluster
  try snakemake
  assert_matches "$output" $'^COMPLETED\nCOMPLETED\n'
  for sample in liver kidney; do
    assert_matches "$output" "jobs/snakejob_count_[12]-[0-9]+/stdout:counted $sample"
  done
  PATIENCE=170 await remote grep -F '3 of 3 steps (100%) done' workflow/snakemake.log
}

@test "the example of checkpointing works" {
  mount_cluster
  try checkpoint
  assert_matches "$output" $'^starting at step 0\nresuming at step [0-9]+\nattempt: +1 .*\nattempt: +2( |$)'
}

# bats test_tags=slow
@test "the examples of PyTorch work" {
  [[ ${SOAK:-} ]] || skip 'it needs PyTorch: ./dev soak pytorch'
  remote_write .bash_profile <<<'PATH=/opt/slurmfs-pytorch/bin:$PATH'
  mount_cluster
  try distributed
  assert_equal "$(xargs <<<"$output")" 'COMPLETED processes: 2 COMPLETED processes: 4 COMPLETED devices: 2 steps: 4'
}

@test "the commands in the mount's README and in the skill work" {
  mount_cluster
  within sed -n '/^.\/run time/p; /^mkdir/,/^cat jobs.*status/p' README >"$HOME/readme.sh"
  run -0 within bash -e "$HOME/readme.sh"
  await within grep 'training on n' jobs/train/stdout
  within grep -q '^environment' spec.txt
  within cmp spec.schema.json "$TOP/docs/spec.schema.json"

  slurmfs --skill | cmp - "$TOP/docs/skills/slurmfs/SKILL.md"
  try ../skills/slurmfs/SKILL
  assert_matches "$output" $'dry run passed.*\nCOMPLETED\n.*it works.*\\[LLM] loss 0.25.*weights\nCOMPLETED\nweights$'
}
