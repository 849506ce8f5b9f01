#!/usr/bin/env bats
load ../harness/harness
load drive

setup() {
  W=$REMOTE_HOME/work TO=$HOME/to
  remote sh -c 'mkdir -p work/results/deep stage/out && cd work &&
    for file in results/a results/deep/b 1.csv 2.csv other ../stage/out/model ../stage/stdout; do echo $file >$file; done'
  cd "$HOME" || return
}

# bats test_tags=links
@test "a fetch brings paths, logs and results, keeps a newer file, and is safe to repeat" {
  order=(fetch "$TO" "$W" path={results/,'*.csv',absent} "out=$REMOTE_HOME/stage/out" log="$REMOTE_HOME"/stage/std{out,err})
  assert_matches "$(drive "${order[@]}")" 'fetched 6 files .*nothing matches absent'
  assert_equal "$(files_here "$TO")" '1.csv 2.csv out/model results/a results/deep/b stdout'
  echo mine >"$TO/1.csv"
  remote_write "$W/2.csv" <<<2.CSV
  assert_matches "$(drive "${order[@]}")" 'fetched 1 file .*4 already there; kept 1 newer'
  assert_equal "$(cat "$TO"/?.csv | xargs)" 'mine 2.CSV'
  assert_equal "$(cd "$TO" && echo .slurmfs-*)" .slurmfs-fetched
}

@test "a fetch writes nothing outside its destination" {
  mkdir outside
  remote sh -c 'cd work/results && ln -s "$0" absolute && ln -s ../../outside climbing && ln -s .. deep/up &&
    ln -s deep/up/../.. chained && ln -s ../a deep/fine && mkdir .git && touch .git/config .slurmfs-fetched' "$HOME/outside"
  drive fetch "$TO" "$W" path=results
  assert_equal "$(files_here "$TO")" 'results/a results/deep/b results/deep/fine'
  fails_with 'must be relative' fetch "$TO" "$W" path=../stage
  fails_with 'overlaps the mount' fetch "$MNT/jobs/x" "$W" path=results

  rm -r "$TO/results/deep" && ln -s "$HOME/outside" "$TO/results/deep"
  ln -s "$HOME/outside/file" "$TO/other" && touch -h -d yesterday "$TO/other"
  fails_with 'is in the way' fetch "$TO" "$W" path=results path=other
  assert_equal "$(<"$TO/other")" other
  assert_no_output files_here outside
}

@test "linked folders are fetched, and what cannot be read is an error after the rest has come" {
  remote sh -c 'ln -s work linked && ln -s ../stage/out work/far && ln -s ../stage work/stage && chmod 0 work/results/a'
  fails_with 'Permission denied' fetch "$TO" "$REMOTE_HOME/linked" path={results,far,stage/stdout}
  assert_equal "$(files_here "$TO")" 'far/model results/deep/b stage/stdout'
}

@test "sync never sends back what a fetch put into the project, until it is edited" {
  make_files project/{train.py,other}
  touch -d yesterday project/other
  drive fetch "$HOME/project" "$W" path={results,other}
  drive fetch "$HOME/project/run" "$W" 'path=*.csv'
  echo mine >>project/run/2.csv
  drive sync "$HOME/project" "$REMOTE_HOME/project"
  assert_equal "$(files_there project)" 'run/2.csv train.py'
}

@test "files of one name all arrive, and a second look brings what is new but not what was taken away" {
  remote sh -c 'mkdir -p logs/0 logs/1 work/out && for file in logs/0/log logs/1/log work/out/model; do echo $file >$file; done'
  order=(fetch "$TO" "$W" path={out,results,results/a} "out=$REMOTE_HOME/stage/out" log="$REMOTE_HOME"/logs/{0,1}/log)
  assert_contains "$(drive "${order[@]}")" '1 renamed'
  assert_equal "$(files_here "$TO")" '0/log 1/log out/model out/model~2 results/a results/deep/b'

  rm -r "$TO/results/deep"
  remote_write "$W/results/late" <<<late
  drive "${order[@]}" again=100
  assert_equal "$(files_here "$TO/results")" 'a late'
  mv "$TO" moved
  drive "${order[@]}" again=100
  [[ ! -e $TO ]]
}
