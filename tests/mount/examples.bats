#!/usr/bin/env bats
# The examples in the manual, run as they stand.
# shellcheck disable=SC2016
load ../harness/harness

try() { # EXAMPLE: sets `output` to what its sh blocks print
  sed -n '/^```sh$/,/^```$/{/^```/!p}' "$TOP/docs/examples/$1.md" >"$HOME/example.sh"
  PATIENCE=170 run -0 within bash -e "$HOME/example.sh" 3>&-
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
  assert_matches "$output" $'\n3\t0.01\t2\tCOMPLETED\t0\t[0-9]+\tloss: 0.02\na model$'
  try pipeline
  assert_equal "$output" $'COMPLETED\ntrained on 100 lines'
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
