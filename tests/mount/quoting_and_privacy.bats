#!/usr/bin/env bats
# Names and values stay text, and what slurmfs stores is private. SEED picks other random names.
# shellcheck disable=SC2016
load ../harness/harness

# Each has all the pieces, so that every name tries every trap, in a seeded order and among random characters.
hostile() { # sets TEXT, and YAML to the same as a quoted scalar
  local pieces=('\x27' '\x22' '\x5c' '$(touch pwned)' '`touch pwned`' '\x0a#SBATCH --hold\x0a' '\x0d' '\x09' ' #' '%j' '|;&*'
    '\x1b[2J' '\x1f\x1e' '\x7f' '<script>' '\u009b' '\u202e' 'é日') code pick
  YAML=${1:-}
  while ((${#pieces[@]})); do
    pick=$((RANDOM % ${#pieces[@]}))
    printf -v code '\\x%02x' $((RANDOM % 46 + 1))
    YAML+=${pieces[pick]}$code
    pieces=("${pieces[@]:0:pick}" "${pieces[@]:pick+1}")
  done
  printf -v TEXT %b "${YAML}x"
  YAML=\"${YAML}x\"
}

assert_plain() { # FILE...: UTF-8 without control characters, but for tabs and newlines
  local file
  for file; do
    within cat "$file" >"$HOME/read"
    iconv -f UTF-8 -t UTF-8 "$HOME/read" >/dev/null || fail "$file is not UTF-8"
    refute grep -aP '[\x00-\x08\x0b-\x1f\x7f-\x9f\x{202e}]' "$HOME/read" || fail "$file can drive a terminal"
  done
}

@test "hostile directory names, job names and values reach the job exactly, and show as text everywhere" {
  RANDOM=${SEED:-1}
  mount_cluster
  folders=() values=() cells=()
  for n in 0 1 2; do
    hostile "$n" && folders+=("$TEXT"$'\xff\xc0')
    hostile && values+=("$TEXT")
    submit "${folders[n]}" <<END
command: printf %s "\$VALUE" >value; echo "[LLM] \$VALUE"; exit 1
env: {VALUE: $YAML}
END
  done
  hostile '=1+' && cells+=("$TEXT") && first=$YAML
  hostile '\x22' && cells+=("$TEXT")
  submit sweep <<END
command: printf %s "\$X" >"\$SLURMFS_OUT/value"; echo "=[LLM] \$X"
sweep: {X: [$first, $YAML, -1e-3]}
END
  name='a "b'"' \\c #d \$(touch pwned) %j --hold"
  submit named < <(jq -n --arg text "$name" '{command: "printf %s \"$SLURM_JOB_NAME\"", name: $text, comment: $text}')
  # A line break cannot stand in an #SBATCH line.
  for key in name comment output; do
    refute submit broken <<<"{command: 'true', $key: \"a\\n#SBATCH --hold\"}"
    assert_contains "$(within cat jobs/broken/error)" "$key"
  done
  within rm -r jobs/broken
  hostile ../
  foreign=$(remote sbatch --parsable -J "$TEXT"$'\xff' --comment "$TEXT" -o foreign.log --wrap 'exit 1')

  for n in 0 1 2; do
    await_status "${folders[n]}" FAILED
    assert_equal "$(within cat "jobs/${folders[n]}/work/value")" "${values[n]}"
    assert_no_output within sed -n '/^[^#]/q; /^#SBATCH --hold$/p' "jobs/${folders[n]}/script"
  done
  await_status sweep COMPLETED
  for n in 0 1; do assert_equal "$(within cat "jobs/sweep/work/out/$n/value")" "${cells[n]}"; done
  await_status named COMPLETED
  assert_equal "$(within cat jobs/named/stdout)" "$name"
  assert_equal "$(within jq -r '.name, .comment' jobs/named/info.json)" "$name"$'\n'"$name"
  await_output FAILED within cat "by-id/$foreign/status"
  assert_no_output remote find . /tmp -ignore_readdir_race ! -readable -prune -o -name pwned -user "$CLUSTER_USER" -print
  assert_no_output find "$HOME" -path "$MNT" -prune -o -name pwned -print

  assert_plain queue queue.json overview.html events cluster/queue{,.json} jobs/*/{info,info.json,diagnosis,highlights,events} \
    jobs/sweep/{tasks.tsv,tasks/*/info}
  assert_equal "$(within grep -c '' queue)" 7
  refute within grep -v '^20[0-9-]*T' events
  assert_equal "$(within jq '.jobs | length' queue.json)" 6
  within jq -e .id jobs/*/info.json >/dev/null
  assert_equal "$(within grep '<script' overview.html)" '<script>'
  assert_equal "$(within awk -F '\t' '{ print NF, substr($2, 1, 2) }' jobs/sweep/tasks.tsv)" $'6 X\n6 \'=\n6 \'"\n6 -1'
  refute within grep -P '\t[=+@"]' jobs/sweep/tasks.tsv

  listed=$(within ls -b jobs)
  remount_cluster
  assert_equal "$(within ls -b jobs)" "$listed"
  within rm -r jobs/*
  assert_equal "$(within find history -mindepth 2 -maxdepth 2 | grep -c '')" 6
}

@test "state, cached logs, staging and secrets are private, whatever the umask" {
  remote sh -c 'chmod 755 . && echo "umask 0" >>.profile'
  umask 0
  TOKEN=hunter2-secret mount_cluster
  within mkdir jobs/job
  echo data >jobs/job/data.txt
  submit job <<<$'command: echo ${TOKEN%%-*}; sleep 600\nsecrets: [TOKEN]'
  await_output hunter2 within cat jobs/job/stdout

  # What lies in a closed folder is private, whatever its own mode.
  assert_no_output find "$XDG_STATE_HOME"/slurmfs "$XDG_CACHE_HOME"/slurmfs -perm /077 -ls
  assert_equal "$(remote stat -c %a .slurmfs "$(within jq -r .staging_dir jobs/job/info.json)")" $'700\n700'
  assert_equal "$(remote sh -c 'grep -rlZ hunter2- .slurmfs | xargs -0 stat -c %a')" 600
  refute grep -r hunter2- "$XDG_STATE_HOME" "$XDG_CACHE_HOME"
  refute within grep -r hunter2- .
  refute -2 cluster run demo ls "$REMOTE_HOME/.slurmfs"
  refute -2 as_root setpriv --reuid 65534 --regid 65534 --clear-groups ls .
}
