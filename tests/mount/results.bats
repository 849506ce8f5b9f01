#!/usr/bin/env bats
# Results where they lie: work, highlights, check, progress, and the overview.
# shellcheck disable=SC2016
load ../harness/harness

@test "work shows the working directory byte for byte, follows it, and changes nothing" {
  remote sh -ec 'mkdir -p run/deep/er && cd run && head -c 300000 /dev/urandom >deep/er/model.pt
    echo odd >"$(printf -- "-a \377\n*")" && ln -s deep/er/model.pt latest && mkfifo pipe'
  mount_cluster
  submit train <<<$'command: echo first >log; sleep 600\nworkdir: ~/run'
  await_output first within cat jobs/train/work/log
  sum=$(remote sh -c 'cksum <run/latest')
  assert_equal "$(within cat jobs/train/work/deep/er/model.pt | cksum)" "$sum"
  assert_equal "$(within cat jobs/train/work/latest | cksum)" "$sum"
  assert_equal "$(within cat jobs/train/work/$'-a \377\n*')" odd
  within cp -r jobs/train/work/deep "$HOME/copy"
  assert_equal "$(cksum <"$HOME/copy/er/model.pt")" "$sum"
  within grep -rq first jobs/train/work/

  remote sh -c 'echo second >>run/log; rm run/latest'
  await_output $'first\nsecond' within cat jobs/train/work/log
  await assert_absent jobs/train/work/latest

  for lines in 2000 200000; do
    remote sh -c "seq $lines >run/table"
    await_output "$(remote sh -c 'cksum <run/table')" within sh -c 'cksum <jobs/train/work/table'
    remote sh -c "seq $((lines + 1)) | sed 's/^1000\$/XXXX/' >run/table"
    await_output "$(remote sh -c 'cksum <run/table')" within sh -c 'cksum <jobs/train/work/table'
  done

  before=$(remote ls -lR run)
  for change in 'echo x >log' 'echo x >>log' 'touch new' 'mkdir new' 'rm -f log' 'rm -rf deep' 'mv log moved' 'chmod 0 log'; do
    refute -any within sh -c "cd jobs/train/work && $change"
  done
  within rm -r jobs/train
  assert_equal "$(remote ls -lR run)" "$before"
}

@test "highlights, progress, phase and check follow a job, and an ended job's are kept" {
  cat >"$HOME/.cluster.yaml" <<<'custom_check: echo "job $SLURMFS_JOB_ID"; cat loss; echo . >>checks; exit 4'
  remote mkdir run
  relay_start
  mount_cluster
  submit train <<'END'
command: |
  printf 'noise\n[LLM] epoch 1\n10%%\r\033[32m[LLM] green\033[0m\n'
  echo '[LLM] warned' >&2
  echo 0.5 >loss
  printf '{"status": "RUNNING", "kpi": {"loss": NaN, "step": 10}}\n{"status": "RUN' >status.json
  until [ -e go ]; do sleep 0.2; done
  echo '[LLM] epoch 2'
  printf '\n{"status": "FAILURE", "message": "diverged"}\n' >>status.json
workdir: ~/run
status_file: status.json
END
  submit good <<'END'
command: |
  echo '[LLM] no'; echo '* yes'
  echo '{"status": "RUNNING"}' >status.json
status_file: status.json
highlight: "*"
END
  progress() { within jq -c . jobs/train/progress; }
  await_output '{"status":"RUNNING","kpi":{"loss":null,"step":10}}' progress
  await_output $'[LLM] epoch 1\n[LLM] green\n[LLM] warned' within cat jobs/train/highlights
  assert_equal "$(within jq -c '[.phase, .progress.kpi.step]' jobs/train/info.json)" '["running",10]'
  assert_matches "$(within cat jobs/train/info)" 'progress: +status=RUNNING.* step=10'

  within grep -r x jobs/train >/dev/null
  refute remote test -e run/checks
  for _ in 1 2; do
    assert_equal "$(within cat jobs/train/check)" "job $(job_id train)"$'\n0.5\nslurmfs: custom_check ended with status 4'
  done
  assert_equal "$(remote cat run/checks)" $'.\n.'

  remote touch run/go
  await_status train COMPLETED
  await_status good COMPLETED
  ended() {
    assert_equal "$(within jq -r .phase jobs/{train,good}/info.json)" $'error\ndone'
    assert_equal "$(progress)" '{"status":"FAILURE","message":"diverged"}'
    assert_contains "$(within cat jobs/train/diagnosis)" 'reports FAILURE: diverged'
    assert_contains "$(within cat jobs/train/highlights)" '[LLM] epoch 2'
    assert_equal "$(within cat jobs/good/highlights)" '* yes'
  }
  ended
  relay_cut
  allow_stderr offline
  remount_cluster
  ended
  refute within cat jobs/train/check
}

@test "what another run left in a shared working directory is not taken for this job's" {
  remote_write run/status.json <<<'{"status": "FAILURE"}'
  remote touch -d yesterday run/status.json
  mount_cluster
  submit quiet <<<$'command: "true"\nworkdir: ~/run\nstatus_file: status.json'
  submit early <<<$'command: exit 1\nworkdir: ~/run\noutput: train.log'
  await_status quiet COMPLETED
  await_status early FAILED
  remote sh -c 'echo "[LLM] a later run" >run/train.log && touch -d tomorrow run/train.log'
  assert_equal "$(within jq -c '[.phase, .progress]' jobs/quiet/info.json)" '["done",null]'
  assert_contains "$(within cat jobs/early/diagnosis)" "perhaps another's log: $REMOTE_HOME/run/train.log"
  assert_contains "$(within cat jobs/early/highlights)" "may be another's"
}

@test "the overview stands alone, its links lead to files, and a browser gets them whole" {
  mount_cluster
  submit 'a #1?' <<<'command: sleep 600'
  submit failed <<<'command: exit 1'
  submit sweep <<<$'command: ((X == 1)) || sleep 600\nsweep: {X: [1, 2, 3]}\nparallel: 1'
  submit held <<<$'command: "true"\nhold: true'
  within mkdir jobs/draft
  await_status failed FAILED
  await within grep -q '1 COMPLETED, 1 PENDING, 1 RUNNING' overview.html
  page=$(within cat overview.html)
  refute grep -Ei 'src=|url\(|https?:' <<<"$page"
  for part in '>a #1?<' '>FAILED<' JobHeldUser '>DRAFT<' 'Free GPUs: h200'; do assert_contains "$page" "$part"; done
  mapfile -t links < <(grep -o 'href="[^"]*' <<<"$page" | cut -c7-)
  ((${#links[@]} >= 13))
  for link in "${links[@]}"; do within test -e "$(printf %b "${link//%/\\x}")" || fail "a dead link: $link"; done

  # A browser asks for the size, then opens the file, and reads no more than that.
  browse() { within head -c "$(within stat -c %s "$1")" "$1"; }
  assert_matches "$(browse jobs/failed/diagnosis)" 'Log: empty$'
  id=$(remote sbatch --parsable -H -J new --wrap true)
  browsed() { page=$(browse overview.html) && [[ $page == *">new-$id<"* ]] && { [[ $page == *'</html>'* ]] || touch "$HOME/cut"; }; }
  await browsed
  assert_absent "$HOME/cut"
}

@test "out shows the results of a synced job and of each task, live, and each task has its own status file" {
  mkdir "$HOME/project"
  echo code >"$HOME/project/train.py"
  mount_cluster "$FAST_POLL"
  submit one <<'END'
command: |
  echo first >"$SLURMFS_OUT/log"; echo '{"step": 1}' >"$SLURMFS_OUT/status"
  until [ -e ~/go ]; do sleep 0.2; done
  echo second >>"$SLURMFS_OUT/log"
sync: ~/project
status_file: ${SLURMFS_OUT}/status
hold: true
END
  submit many <<'END'
command: echo "{\"task\":$SLURM_ARRAY_TASK_ID}" >"$SLURMFS_OUT/status"
array: 3-4
status_file: $SLURMFS_OUT/status
END
  job_id one
  assert_no_output within ls jobs/one/out/
  within tee jobs/one/ctl <<<release
  await_output first within cat jobs/one/out/log
  await_output 1 within jq .step jobs/one/progress
  refute -any within sh -c 'echo x >jobs/one/out/log'
  remote touch go
  await_output $'first\nsecond' within cat jobs/one/out/log

  assert_equal "$(within cat jobs/many/wait)" COMPLETED
  for task in 3 4; do
    assert_equal "$(within jq .task jobs/many/{out/$task/status,tasks/$task/{out/status,progress}} | paste -s)" \
      "$task	$task	$task"
  done
  assert_absent jobs/many/progress
  within rm -r jobs/many
  assert_equal "$(within ls history/*/many-*/out/)" $'3\n4'
}
