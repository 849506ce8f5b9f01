#!/usr/bin/env bats
# Folders that are copied into jobs/: projects run with all their files, and copies of jobs do not run.
load ../harness/harness
load saving

make_project() { # FOLDER: its files lie on both sides of spec.yaml in any order
  mkdir -p "$1"/{a,z/deep,empty}
  spec project >"$1/spec.yaml"
  for file in a/1 b.txt train.py z/2 z/deep/3; do echo "$file" >"$1/$file"; done
  install -m 755 /dev/null "$1/run.sh"
  ln -s train.py "$1/zlink"
}

DESCRIBE='cd "$0" && find a b.txt empty run.sh train.py z zlink -printf "%p %y %l\n" | sort && test -x run.sh &&
  cksum a/1 train.py z/deep/3'

assert_staged() { # NAME PROJECT: the cluster has the project's files
  local stage
  stage=$(remote squeue -h -j "$(job_id "$1")" -o %Z)
  assert_equal "$(remote sh -c "$DESCRIBE" "$stage")" "$(sh -c "$DESCRIBE" "$2")"
}

@test "a project is submitted once, with all its files, in whatever order they arrive" {
  mount_cluster
  project=$HOME/project
  make_project "$project"
  within mkdir jobs/{glob,first,tar}
  within cp -r "$project" jobs/r
  assert_staged r "$project"
  within cp -a "$project" jobs/a
  assert_staged a "$project"
  within cp -r "$project"/* jobs/glob/
  assert_staged glob "$project"
  within cp -r "$project"/{spec.yaml,z,zlink,train.py,run.sh,empty,b.txt,a} jobs/first/
  assert_staged first "$project"
  within rsync -a "$project/" jobs/rsync
  assert_staged rsync "$project"
  tar -C "$project" --sort=name -c . | within tar -C jobs/tar -x
  assert_staged tar "$project"
  cp -a "$project" "$HOME/moved"
  within mv "$HOME/moved" jobs/mv
  assert_staged mv "$project"
  within python3 -IS -c 'import shutil, sys; shutil.copytree(*sys.argv[1:], symlinks=True)' "$project" jobs/python
  assert_staged python "$project"
  unmount_cluster
  assert_equal "$(submitted)" "$(echo {r,a,glob,first,rsync,tar,mv,python}:project)"
}

@test "a project with a file or folder of a generated name is refused, and nothing is submitted" {
  mount_cluster
  i=0
  for name in status stdout script ctl info.json work/ events/; do
    project=$HOME/project$((++i))
    make_project "$project"
    if [[ $name == */ ]]; then mkdir "$project/$name" && echo mine >"$project/${name}file"; else echo mine >"$project/$name"; fi
    for copier in 'cp -r' 'rsync -a' mv; do
      job=${copier% *}$i
      echo "$copier, $name"
      # shellcheck disable=SC2086
      refute -any within $copier "$project/" "jobs/$job"
      assert_no_job "$job" REJECTED
      assert_contains "$(within cat "jobs/$job/error")" "\`${name%/}\` was not copied"
    done
    grep -rq mine "$project"
  done

  echo 'over an ended job'
  spec old | submit old
  job_id old
  end_job old
  refute within cp -r "$HOME"/project1/. jobs/old
  assert_no_job old REJECTED
  unmount_cluster
  assert_equal "$(submitted)" old:old
}

@test "a copy of a job is a draft with its spec and files, and runs only when saved" {
  mount_cluster
  make_project "$HOME/project"
  within cp -r "$HOME/project" jobs/live
  job_id live
  within mkdir jobs/ended
  echo data >jobs/ended/b.txt
  printf 'command: echo out\noutput: both.log\n' >jobs/ended/spec.yaml
  assert_equal "$(within cat jobs/ended/wait)" COMPLETED
  spec array 'array: 0-2' | submit array
  job_id array
  before=$(submitted)

  for source in live ended array; do
    within cp -r "jobs/$source" "jobs/$source-r"
    within cp -a "jobs/$source" "jobs/$source-a"
    within rsync -a "jobs/$source/" "jobs/$source-rsync"
    for copy in "$source"-{r,a,rsync}; do
      assert_no_job "$copy" DRAFT
      within cmp "jobs/$source/spec.yaml" "jobs/$copy/spec.yaml"
      [[ $source == array ]] || within cmp "jobs/$source/b.txt" "jobs/$copy/b.txt"
      assert_no_output within find "jobs/$copy" -name '.*' -o -name 'Cu*'
    done
  done

  echo 'as a file manager does it: the spec first, and no file that exists is replaced'
  within python3 -IS -c 'import os
os.mkdir("jobs/manager")
for name in "spec.yaml", "events", "stdout", "status", "info.json":
    with open("jobs/live/" + name, "rb") as source, open("jobs/manager/" + name, "xb") as copy:
        copy.write(source.read())'
  assert_no_job manager DRAFT

  echo 'by other ways, which may complain'
  within mkdir jobs/{glob,tar}
  within cp -r jobs/live/* jobs/glob/
  within tar -C jobs/live -c . | within tar -C jobs/tar -x || :
  within cp -a jobs/live "$HOME/backup"
  within cp -a "$HOME/backup" jobs/restored || :
  within cp -r jobs/live/. jobs/ended || :
  for copy in glob tar restored; do assert_no_job "$copy" DRAFT; done
  await grep -q 'a copy of another job' jobs/ended/events
  assert_status ended COMPLETED
  assert_equal "$(submitted)" "$before"

  within sed -i 's/^comment: .*/comment: edited/' jobs/live-r/spec.yaml
  assert_staged live-r "$HOME/project"
  within python3 -IS -c 'import pathlib, shutil
shutil.copytree("jobs/live", "jobs/scripted", symlinks=True)
spec = pathlib.Path("jobs/scripted/spec.yaml")
spec.write_text(spec.read_text().replace("project", "edited"))'
  job_id scripted
  unmount_cluster
  assert_equal "$(submitted)" "$before live-r:edited scripted:edited"
}

@test "a job's large files are read from the journal only when needed, and a new run has them whole" {
  bytes_read() { awk '/^rchar/ { print $2 }' "/proc/$DAEMON_PID/io"; }
  mount_cluster
  make_project "$HOME/project"
  head -c 4M /dev/urandom >"$HOME/project/train.py"
  within cp -r "$HOME/project" jobs/a
  job_id a
  end_job a

  remount_cluster
  before=$(bytes_read)
  within ls -lR jobs
  assert_equal "$(within stat -c %s jobs/a/train.py)" 4194304
  (($(bytes_read) - before < 2000000))
  within cmp jobs/a/train.py "$HOME/project/train.py"

  for save in 'echo resubmit >ctl' 'cp ~/project/spec.yaml next && mv next spec.yaml' 'cp spec.yaml next && mv next spec.yaml'; do
    [[ $save == 'cp spec'* ]] || remount_cluster
    within bash -c "cd jobs/a && $save"
    assert_staged a "$HOME/project"
    end_job a
  done
  assert_equal "$(submitted)" 'a:project a:project a:project a:project'
}

@test "a copy that is killed, or cut off by the mount's end, submits nothing" {
  mount_cluster
  spec cut >"$HOME/spec.yaml"
  head -c 100000 /dev/zero >"$HOME/weights"
  tar -C "$HOME" -b 1 -cf "$HOME/all.tar" spec.yaml weights
  begin_copy() { # NAME: tar has closed the spec, and waits for the rest of the next file
    within mkdir "jobs/$1"
    mkfifo "$HOME/$1"
    tar -C "$MNT/jobs/$1" -b 1 -xf "$HOME/$1" 3>&- &
    copier=$!
    exec 7>"$HOME/$1"
    head -c 51200 "$HOME/all.tar" >&7
    await test -s "jobs/$1/weights"
  }

  begin_copy killed
  kill -KILL "$copier"
  await_status killed REJECTED
  within grep -q 'cut short' jobs/killed/error

  begin_copy unmounted
  remount_cluster
  assert_no_job unmounted REJECTED
  assert_no_output submitted
}

@test "a draft can be renamed and keeps its files across a remount; a job cannot be renamed" {
  mount_cluster
  within mkdir 'jobs/New Folder' jobs/taken
  echo data >'jobs/New Folder/b.txt'
  within mv 'jobs/New Folder' jobs/named
  refute within mv -T jobs/named jobs/taken
  remount_cluster
  assert_equal "$(within ls jobs)" $'named\ntaken'
  assert_equal "$(within cat jobs/named/b.txt)" data

  spec renamed >jobs/named/next.yaml
  assert_no_job named DRAFT
  within mv jobs/named/{next,spec}.yaml
  job_id named
  refute within mv jobs/named jobs/other
  refute within mv jobs/named jobs/taken/
  assert_status named PENDING
  assert_equal "$(submitted)" named:renamed
}

@test "a file that is only cut or stretched travels with its new size" {
  mount_cluster
  within mkdir jobs/sized
  within tee jobs/sized/{emptied,cut} <<<'old text'
  within truncate -s 0 jobs/sized/emptied
  within truncate -s 3 jobs/sized/cut
  within truncate -s 1000 jobs/sized/new
  submit sized <<<'command: stat -c %s emptied cut new'
  await_output $'0\n3\n1000' within cat jobs/sized/stdout
}

@test "a spec over 1 MiB and a draft over 256 MiB are refused at once, with the cause" {
  mount_cluster
  within mkdir jobs/{spec,renamed,draft}
  { spec big && printf '# %01048576d\n' 0; } >"$HOME/big"
  run -1 within cp "$HOME/big" jobs/spec/spec.yaml
  assert_contains "$output" 'File too large'
  refute -any within rsync "$HOME/big" jobs/renamed/spec.yaml
  for name in spec renamed; do
    assert_no_job "$name" REJECTED
    within grep -q '1 MiB' "jobs/$name/error"
  done

  mkdir "$HOME/project"
  spec small >"$HOME/project/spec.yaml"
  head -c 2M /dev/zero >"$HOME/project/data"
  truncate -s 255M "$HOME/project/weights"
  run -1 within cp "$HOME"/project/* jobs/draft/
  assert_contains "$output" 'File too large'
  assert_no_job draft REJECTED
  assert_matches "$(within cat jobs/draft/error)" '256 MiB.*`sync`'
  assert_absent jobs/draft/weights
  run -1 within dd if=/dev/zero of=jobs/draft/more bs=1 count=1 seek=255M conv=notrunc
  assert_contains "$output" 'File too large'
  within mkdir jobs/both
  run -1 within sh -c 'exec 3>jobs/both/a 4>jobs/both/b; head -c 2M /dev/zero >&3 && head -c 255M /dev/zero >&4'
  assert_contains "$output" 'File too large'
  assert_no_output submitted
}

@test "a project's own out/ stands in the place of the generated one, also in a copy and over an ended job" {
  mount_cluster
  mkdir -p "$HOME"/{project/out,plain}
  echo mine >"$HOME/project/out/file"
  spec own >"$HOME/project/spec.yaml"
  spec plain >"$HOME/plain/spec.yaml"
  has_own() {
    job_id "$1"
    assert_equal "$(within cat "jobs/$1"/{out,.out}/file)" $'mine\nmine'
    assert_equal "$(within find "jobs/$1" -name out -printf %y)" d
  }
  for copier in 'cp -r' 'rsync -a'; do
    job=${copier% *}
    # shellcheck disable=SC2086
    {
      within $copier "$HOME/project/" "jobs/$job"
      has_own "$job"
      within $copier "jobs/$job/" "jobs/$job-clone"
      assert_equal "$(within cat "jobs/$job-clone"/{status,out/file})" $'DRAFT\nmine'

      within $copier "$HOME/plain/" "jobs/$job-plain"
      job_id "$job-plain"
      within $copier "jobs/$job-plain/" "jobs/$job-plain-clone"
      assert_absent "jobs/$job-plain-clone/out"
    }
    end_job "$job-plain"
  done
  within rsync -aI "$HOME/project/" jobs/rsync-plain
  has_own rsync-plain
  refute within cp -r "$HOME/project/." jobs/cp-plain
  assert_no_job cp-plain REJECTED
  assert_contains "$(within cat jobs/cp-plain/error)" '`out` was not copied'
  within cp -r "$HOME/project/." jobs/cp-plain
  has_own cp-plain
  remount_cluster
  has_own cp

  echo 'a spec that is taken from the results is no such copy'
  submit next <<<$'command: |\n  echo "{command: id, hold: true}" >"$SLURMFS_OUT/next.yaml"'
  assert_equal "$(within cat jobs/next/wait)" COMPLETED
  within cp jobs/next/out/next.yaml jobs/next/spec.yaml
  job_id next
  assert_status next PENDING
}
