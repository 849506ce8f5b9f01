#!/usr/bin/env bats
load ../harness/harness
load drive

setup() {
  P=$HOME/project R=$REMOTE_HOME/works/project J=$REMOTE_HOME/stage
  mkdir "$P" && cd "$P" || return
}

# bats test_tags=links
@test "a job's copy is the tree as it stood, without what is ignored, and the cluster loses nothing" {
  make_files a.py gone.py run.sh keep.log x.log data/big sub/{b.py,c.tmp} .git/x __pycache__/x y.pyc .venv/x \
    node_modules/x wandb/x slurm-runs/x secret.env
  printf '*.log\n!keep.log\n' >.gitignore
  echo '*.tmp' >sub/.gitignore
  mkdir empty && chmod +x run.sh && ln -s a.py alias && mkfifo fifo
  remote_write "$R/data/set" <<<remote
  drive sync "$P" "$R" 'exclude=*.env' link=data "copy=$J/1"
  assert_equal "$(files_there "$J/1")" '.gitignore a.py alias data empty gone.py keep.log run.sh sub/.gitignore sub/b.py'
  remote test -x "$J/1/run.sh" -a -L "$J/1/alias" -a -f "$J/1/data/set" -a ! -e "$R/data/big"

  cp -p a.py "$HOME/old" && echo A.PY >a.py && touch -r "$HOME/old" a.py
  rm gone.py
  head -c 5000000 /dev/urandom >sub/large
  drive sync "$P" "$R" 'exclude=*.env' link=data "copy=$J/2"
  remote sh -c 'echo job >>"$0/2/keep.log"' "$J"
  assert_equal "$(remote cat "$J"/{1,2}/a.py "$J/1/keep.log" "$R/keep.log" | xargs)" 'a.py A.PY keep.log keep.log'
  remote test -f "$R/gone.py" -a ! -e "$J/2/gone.py"
  remote cat "$J/2/sub/large" | cmp - sub/large
}

@test "jobs saved together share one transfer, and each has the edits made before it and none after" {
  echo 1 >config
  wrap rsync <<<'echo >>"$HOME/transfers"; exec "$REAL" "$@"'
  drive sync "$P" "$R" copy="$J"/{1..6} 'then=echo 2 >config' "copy=$J/7" 'then=echo 3 >config'
  assert_equal "$(remote cat "$J"/{1..7}/config | xargs)" '1 1 1 1 1 1 2'
  assert_equal "$(remote grep -c '' transfers)" 2
}

@test "in_place keeps a newer file, and no sync replaces one kind of file by another" {
  make_files edited older results/a
  remote sh -c 'mkdir -p "$0" scratch && ln -s ~/scratch "$0/results"' "$R"
  fails_with 'results on the cluster is another kind of file' sync "$P" "$R" in_place
  rm -r results
  drive sync "$P" "$R" in_place
  remote_write "$R/edited" <<<there
  remote touch -d @2000000000.2 "$R/edited" && touch -d @2000000000.1 edited
  remote touch -d @2000000000.1 "$R/older" && echo here >older && touch -d @2000000000.2 older
  drive sync "$P" "$R" in_place
  assert_equal "$(remote cat "$R"/{edited,older} | xargs)" 'there here'

  remote_write "$R/model" <<<precious
  make_files model/x
  fails_with 'model on the cluster is another kind of file' sync "$P" "$R"
  assert_equal "$(remote cat "$R/model")" precious
}

@test "a sync that cannot be right is refused with its cause and leaves no copy" {
  make_files a data/small
  head -c 300000 /dev/zero >data/huge
  fails_with 'Largest: data/ 293.0 KiB, with data/huge' sync "$P" "$R" max=100000 "copy=$J/1"
  fails_with "there is no $R/venv on the cluster" sync "$P" "$R" link=venv "copy=$J/1"
  fails_with 'inside the project' sync "$P" "$R" link=../x "copy=$J/1"
  fails_with 'No such file' sync "$HOME/absent" "$R" "copy=$J/1"
  mkdir "$HOME/other" && ln -s "$MNT" "$HOME/door"
  fails_with "belongs to $P" sync "$HOME/other" "$R" "copy=$J/1"
  fails_with 'overlaps the mount' sync "$HOME/door/jobs" "$R" "copy=$J/1"
  fails_with 'overlaps the mount' sync "$SANDBOX" "$R" "copy=$J/1"
  truncate -s 5M large
  fails_with 'large changed while it was being sent' sync "$P" "$R" "copy=$J/1" 'then=echo >>large'
  echo edited >a
  remote chmod a-w "$R"
  fails_with 'Permission denied' sync "$P" "$R" "copy=$J/1"
  remote test ! -e "$J/1"
}

@test "a missing rsync is named, on either side" {
  make_files a
  mkdir "$HOME/bin" && ln -s /usr/bin/* "$HOME/bin" && rm "$HOME/bin/rsync"
  remote sh -c 'mkdir few && ln -s /usr/bin/* few && rm few/rsync'
  PATH=$HOME/bin fails_with 'cannot run rsync on this machine' sync "$P" "$R"
  remote_write .bash_profile <<<'PATH=$HOME/few'
  fails_with 'the cluster has no rsync' sync "$P" "$R"
  fails_with 'the cluster has no rsync' fetch "$HOME/to" "$R" path=a
}

@test "the commit and dirtiness are recorded without running what the repository names" {
  make_files a
  echo 'a filter=x' >.gitattributes
  git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm one
  commit=$(git rev-parse HEAD)
  git config core.fsmonitor "touch $HOME/ran" && git config filter.x.clean "touch $HOME/ran; cat"
  touch -d tomorrow a
  make_files __pycache__/x
  assert_contains "$(drive sync "$P" "$R")" "$commit clean"
  make_files new
  assert_contains "$(drive sync "$P" "$R")" "$commit dirty"
  rm new && echo b >a
  assert_contains "$(drive sync "$P" "$R")" "$commit dirty"
  [[ ! -e $HOME/ran ]]
}

@test "any name survives both ways under a noisy tcsh" {
  login_shell /usr/bin/tcsh
  remote_write .tcshrc <<<'echo Welcome; printf "no newline"'
  odd="$REMOTE_HOME/it's [a] \$(b) !c %p *"
  make_files './-rf' '#x' $'new\nline' 'back\slash' $'\xff' '[a]*' 'a b/$(c)'
  drive sync "$P" "$odd" "copy=$odd.copy"
  drive fetch "$HOME/back" "$odd.copy" path=.
  diff -r -x '.slurmfs-*' "$P" "$HOME/back"
}

@test "a transfer shows progress, and ends with a clear error when the link falls silent" {
  relay_start
  make_files a
  wrap rsync <<<'sleep 50'
  TIMEOUT_MS=4000 drive sync "$P" "$R" >"$HOME/said" 3>&- &
  await grep -q '^progress: 0% of 2 bytes' "$HOME/said"
  relay_silence
  await grep -q '^unreachable: sync: ' "$HOME/said"
  relay_cut
}
