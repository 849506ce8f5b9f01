#!/usr/bin/env bats
load ../harness/harness
load drive

setup() {
  P=$HOME/project R=$REMOTE_HOME/works/project J=$REMOTE_HOME/stage
  mkdir "$P" && cd "$P" || return
}

copy_sh() { # VERB NAME...
  local name
  for name in "${@:2}"; do remote sh -c "$(<"$TOP/remote/files/copy.sh")" sh "$1" "$J/$name" || return; done
}

commit_all() {
  git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm one
}

# bats test_tags=links
@test "a job's copy is the tree as it stood, without what is ignored, and the cluster loses nothing" {
  make_files a.py gone.py run.sh keep.log x.log data/big sub/{b.py,c.tmp} .git/x __pycache__/x y.pyc .venv/x \
    node_modules/x wandb/x slurm-runs/x secret.env
  printf '*.log\n!keep.log\n' >.gitignore
  echo '*.tmp' >sub/.gitignore
  mkdir empty && chmod +x run.sh && ln -s a.py alias && mkfifo fifo
  remote_write "$R/data/set" <<<remote
  drive sync "$P" "$R" 'exclude=*.env' link=data copy=1
  copy_sh own 1
  assert_equal "$(files_there "$J/1/project")" '.gitignore a.py alias data empty gone.py keep.log run.sh sub/.gitignore sub/b.py'
  remote test -x "$J/1/project/run.sh" -a -L "$J/1/project/alias" -a -f "$J/1/project/data/set" -a ! -e "$R/data/big"

  cp -p a.py "$HOME/old" && echo A.PY >a.py && touch -r "$HOME/old" a.py
  rm gone.py
  head -c 5000000 /dev/urandom >sub/large
  drive sync "$P" "$R" 'exclude=*.env' link=data copy=2
  copy_sh own 2
  remote sh -c 'echo job >>"$0/2/project/keep.log"' "$J"
  assert_equal "$(remote cat "$J"/{1,2}/project/a.py "$J/1/project/keep.log" "$R"/{keep.log,a.py} | xargs)" \
    'a.py A.PY keep.log keep.log A.PY'
  remote test -f "$R/gone.py" -a ! -e "$J/2/project/gone.py"
  remote cat "$J/2/project/sub/large" | cmp - sub/large
}

@test "jobs saved together share one transfer, and each has the edits made before it and none after" {
  echo 1 >config
  head -c 1M /dev/urandom >weights
  wrap rsync <<<'echo >>"$HOME/transfers"; exec "$REAL" "$@"'
  drive sync "$P" "$R" copy={1..6} 'then=echo 2 >config' copy=7 'then=echo 3 >config'
  copy_sh own {1..7}
  assert_equal "$(remote cat "$J"/{1..7}/project/config | xargs)" '1 1 1 1 1 1 2'
  assert_equal "$(remote grep -c '' transfers) $(remote find "$J/code" -name weights | wc -l)" '1 1'
}

@test "a copy shares its unchanged files before and after it runs, and owns them all while it does" {
  make_files same edited removed sub/{same,replaced} elsewhere/x
  drive sync "$P" "$R" copy=1 copy=2 copy=3
  links() { remote sh -c 'cd "$0" && stat -c "%h%A" "$@" | cut -c 1,4 | xargs' "$J/$1/project" "${@:2}"; }
  assert_no_output remote find "$J/1/project" -mindepth 1
  copy_sh show 1 2
  assert_equal "$(links 1 same sub/same)" '3- 3-'
  copy_sh own 1
  assert_equal "$(links 1 same sub/same)" '1w 1w'

  remote sh -c 'cd "$0" && touch -r edited time && echo EDITED >edited && touch -r time edited && rm removed &&
    mv sub/replaced real && ln -s ../real sub/replaced' "$J/1/project"
  copy_sh share 1
  assert_equal "$(links 1 same sub/same edited real)" '3- 3- 1w 1w'
  copy_sh own 1 2
  assert_equal "$(links 1 same edited) $(remote cat "$J"/{1,2}/project/edited | xargs)" '1w 1w EDITED edited'
  remote test ! -e "$J/1/project/removed" -a -L "$J/1/project/sub/replaced"

  echo "a folder that has become a symlink leads to files that are not the job's"
  copy_sh own 3
  remote sh -c 'mv "$0/elsewhere" ~/precious && ln -s ~/precious "$0/elsewhere"' "$J/3/project"
  copy_sh share 3
  assert_equal "$(remote stat -c %h precious/x)" 1
}

@test "tasks that start together make one copy, also after one has failed at it, and keep a log that is open there" {
  make_files a b log
  drive sync "$P" "$R" copy=1
  remote_write "$J/1/project/log" <<<running
  remote_write bin/cp <<<$'#!/bin/sh\necho half >"'"$J"$'/1/project/a"; exit 1'
  remote chmod +x bin/cp
  refute remote env "PATH=$REMOTE_HOME/bin:/usr/bin:/bin" sh -c "$(<"$TOP/remote/files/copy.sh")" sh own "$J/1"
  for task in 1 2 3 4; do
    { copy_sh own 1 && remote sh -c 'echo task >>"$0"' "$J/1/project/b"; } 3>&- &
    tasks[task]=$!
  done
  for task in "${tasks[@]}"; do wait "$task"; done
  assert_equal "$(remote cat "$J"/1/project/{a,b,log} | xargs)" 'a b task task task task running'
}

@test "code that the cluster has lost or altered is sent again, and never run" {
  make_files a b
  sleep 4 # so that the files' times vouch for them
  drive sync "$P" "$R" copy=1
  remote sh -c 'chmod u+w "$0"/code/*/files/a && echo A >"$(echo "$0"/code/*/files/a)" && touch -d tomorrow "$0"/code/*/files/a' "$J"
  run copy_sh own 1
  assert_contains "$status $output" '1 slurmfs: a has been altered'
  drive sync "$P" "$R" copy=2
  copy_sh own 2
  remote rm -rf "$J/code" "$R"
  drive sync "$P" "$R" copy=3
  copy_sh own 3
  assert_equal "$(remote cat "$J"/{2,3}/project/{a,b} "$R"/{a,b} | xargs)" 'a b a b a b'
}

@test "a long series of edits never needs more than 32 bundles" {
  make_files {1..40}
  edits=()
  for i in {1..40}; do edits+=("copy=$i" "then=echo edit >$i"); done
  for i in 0 20 40 60; do drive sync "$P" "$R" "${edits[@]:i:20}" >/dev/null; done
  copy_sh own 40
  assert_equal "$(remote cat "$J"/40/project/{1..40} | uniq -c | xargs)" '39 edit 1 40'
  (($(remote tar -tzf "$J/40/.slurmfs/code.tgz" | wc -l) <= 33))
}

@test "remote_path gets every file when another sync has been there, and none is sent twice for that" {
  make_files small sub/kept
  head -c 1M /dev/urandom >weights
  ln -s small alias
  drive sync "$P" "$R" copy=1
  for size in 1 1M; do
    echo other >sub/kept
    drive sync "$P" "$R"
    echo sub/kept >sub/kept
    head -c "$size" /dev/urandom >small
    drive sync "$P" "$R" "copy=$size.job"
    assert_equal "$(remote cat "$R/sub/kept") $(remote readlink "$R/alias")" 'sub/kept small'
    remote cat "$R/small" | cmp - small
  done
  assert_equal "$(remote find "$J/code" -name weights | wc -l)" 1
  assert_no_output remote find "$R" -type f ! -perm -u+w
}

@test "a hard-linked twin of remote_path gets its own edits, and a hand-edited owner stays the owner" {
  make_files a
  drive sync "$P" "$R" copy=1
  remote truncate -s -1 "$R/.slurmfs-source"
  remote cp -al "$R" "$R.twin"
  make_files b
  drive sync "$P" "$R" copy=2
  drive sync "$P" "$R.twin" copy=3
  assert_equal "$(files_there "$R.twin") $(remote cat "$R/.slurmfs-source")" "a b $P"
}

@test "thousands of long names reach remote_path, and one of another kind among them stops the sync" {
  long=$(printf "it's \$(long) %.0s" {1..15})
  mkdir "$long" && touch "$long/$long"{1..2000}
  remote mkdir -p "$R/$long/${long}1999"
  fails_with "1999 on the cluster is another kind of file" sync "$P" "$R" copy=1
  assert_no_output remote find "$R/$long" "$J/code" -type f
  remote rmdir "$R/$long/${long}1999"
  drive sync "$P" "$R" copy=2
  assert_equal "$(remote find "$R/$long" -type f | wc -l)" 2000
}

@test "what git says on stderr does not get in the way" {
  make_files a
  commit_all
  assert_contains "$(GIT_TRACE=2 drive sync "$P" "$R")" "$(git rev-parse HEAD) clean"
}

@test "in a checkout, git decides what is sent" {
  git config --global core.excludesfile ~/ignored && echo .env >~/ignored
  mkdir ~/library && (cd ~/library && make_files data/set code.py && echo build >.gitignore && commit_all)
  make_files configs/base.json src/wandb/hook.py
  commit_all
  printf 'configs/\ndata/\n*.log\n' >.gitignore
  git -c protocol.file.allow=always submodule -q add ~/library lib
  commit_all
  make_files .env configs/local.json wandb/run lib/build/x data/big logs/old.log private
  echo private >.git/info/exclude
  assert_contains "$(drive sync "$P" "$R")" ' clean'
  assert_equal "$(files_there "$R")" \
    '.gitignore .gitmodules configs/base.json lib/.gitignore lib/code.py lib/data/set logs src/wandb/hook.py'
  echo edit >>lib/code.py
  assert_contains "$(drive sync "$P" "$R" 'exclude=!data')" ' dirty'
  remote test -e "$R/data/big"

  echo 'a worktree, a subfolder, and a folder that git ignores whole'
  git worktree add -q ~/second && make_files ../second/{private,new.py,src/.env}
  drive sync ~/second "$R-2" && drive sync ~/second/src "$R-3" && drive sync "$P/data" "$R-4"
  assert_equal "$(files_there "$R-2")" '.gitignore .gitmodules configs/base.json lib new.py src/wandb/hook.py'
  assert_equal "$(files_there "$R-3") $(files_there "$R-4")" 'wandb/hook.py big'
  echo broken >.git/index
  fails_with 'git cannot tell which files' sync "$P" "$R"
}

@test "the staging folder becomes private and keeps its setgid bit, unless it holds other things too" {
  make_files a
  remote install -d -m 2755 "$J"
  drive sync "$P" "$J/projects/p" copy=1
  assert_equal "$(remote stat -c %a "$J" "$J"/{projects,code,1} | xargs)" '2700 2700 2700 2700'
  remote chmod 2755 "$J" "$J/projects" && remote mkdir "$J/shared-with-the-lab"
  drive sync "$P" "$J/projects/p"
  assert_equal "$(remote stat -c %a "$J" "$J/projects" | xargs)" '2755 2700'
}

@test "a full disk is named" {
  make_files a
  remote mkdir -p "$R"
  remote ln -s /dev/full "$R/.slurmfs-source"
  wrap grep <<<'case "$*" in *.slurmfs-source) exit 1 ;; esac; exec "$REAL" "$@"'
  fails_with 'No space left on device' sync "$P" "$R" copy=1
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
  fails_with 'Largest: data/ 293.0 KiB, with data/huge' sync "$P" "$R" max=100000 copy=1
  fails_with "there is no $R/venv on the cluster" sync "$P" "$R" link=venv copy=1
  fails_with 'inside the project' sync "$P" "$R" link=../x copy=1
  fails_with 'No such file' sync "$HOME/absent" "$R" copy=1
  mkdir "$HOME/other" && ln -s "$MNT" "$HOME/door"
  fails_with "belongs to $P" sync "$HOME/other" "$R" copy=1
  fails_with 'overlaps the mount' sync "$HOME/door/jobs" "$R" copy=1
  fails_with 'overlaps the mount' sync "$SANDBOX" "$R" copy=1
  truncate -s 5M large
  fails_with 'large changed while it was being sent' sync "$P" "$R" copy=1 'then=echo >>large'
  echo edited >a
  remote chmod a-w "$R"
  fails_with 'Permission denied' sync "$P" "$R" copy=1
  remote test ! -e "$J/1/project"
}

@test "a missing rsync is named, on either side" {
  make_files a
  mkdir "$HOME/bin" && ln -s /usr/bin/* "$HOME/bin" && rm "$HOME/bin/rsync"
  remote sh -c 'mkdir few && ln -s /usr/bin/* few && rm few/rsync'
  PATH=$HOME/bin fails_with 'cannot run rsync on this computer' sync "$P" "$R"
  remote_write .bash_profile <<<'PATH=$HOME/few'
  fails_with 'the cluster has no rsync' sync "$P" "$R"
  fails_with 'the cluster has no rsync' fetch "$HOME/to" "$R" path=a
}

@test "the commit and dirtiness are recorded without running what the repository names" {
  make_files a
  echo 'a filter=x' >.gitattributes
  commit_all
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
  drive sync "$P" "$odd" copy=1
  copy_sh show 1 && copy_sh own 1 && copy_sh share 1 && copy_sh own 1
  drive sync "$P" "$odd.2"
  for folder in "$odd" "$odd.2" "$J/1/project"; do
    drive fetch "$HOME/back" "$folder" path=.
    diff -r -x '.slurmfs-*' "$P" "$HOME/back"
    rm -r "$HOME/back"
  done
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
