#!/usr/bin/env bats
# Every way to write spec.yaml submits once, whole, or not at all.
load ../harness/harness
load saving

# Each save_TOOL puts the text of FILE into TARGET as that tool does, and fails if the tool shows an error.

edit_in_vi() { # BACKUPCOPY FILE TARGET PROGRAM...
  within "${@:4}" -u NONE -i NONE -c "set backupskip= backupcopy=$1 noreadonly" -c "silent %d | silent r $2 | 1d" \
    -c 'try | write | catch | cquit | endtry' -c quit "$3" </dev/null &>/dev/null
}

save_vim() { edit_in_vi no "$@" vim -N --not-a-term; }
save_vim_in_place() { edit_in_vi yes "$@" vim -N --not-a-term; }
save_neovim() { edit_in_vi auto "$@" nvim --headless; }

save_nano() {
  local screen=$HOME/screen
  : >"$screen"
  {
    await grep -q 'GNU nano' "$screen"
    printf '\et\x12%s\r\x0f\r' "$1"
    await grep -qE 'Wrote|Error writing' "$screen"
    if grep -q Wrote "$screen"; then printf '\x18'; else printf '\x18n'; fi
  } | TERM=vt100 within script -qfc "nano -I $2" "$screen" >/dev/null
  grep -q Wrote "$screen"
}

save_emacs() {
  mkdir -p ~/.emacs.d # It falls back on this folder for its backup, and gives up the save without one.
  within emacs -Q --batch "$2" --eval "(let ((inhibit-read-only t) (write-region-inhibit-fsync nil))
    (setq backup-inhibited nil) (erase-buffer) (insert-file-contents \"$1\") (save-buffer))" </dev/null
}

save_vscode() {
  within python3 -IS -c 'import os, sys
text = open(sys.argv[1], "rb").read()
fd = os.open(sys.argv[2], os.O_RDWR if os.path.exists(sys.argv[2]) else os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
os.ftruncate(fd, 0)
os.write(fd, text)
os.fdatasync(fd)
os.close(fd)' "$@"
}

save_python() {
  within python3 -IS -c 'import sys
with open(sys.argv[2], "w", buffering=1) as out:
    out.writelines(open(sys.argv[1]))' "$@"
}

save_gio() { GIO_USE_VFS=local within gio save "$2" <"$1"; }
save_cp() { within cp "$@"; }
save_cp_p() { within cp -p "$@"; }
save_mv() { cp "$1" "$1.moved" && within mv "$1.moved" "$2"; }
save_install() { within install -m 600 "$@"; }
save_rsync() { within rsync -aI "$@"; }
save_tee() { within tee "$2" <"$1" >/dev/null; }
save_heredoc() { within bash -c "cat >$2 <<'END'"$'\n'"$(<"$1")"$'\nEND'; }
save_group() { within bash -c '{ head -n 2 "$0"; echo "$(tail -n +3 "$0")"; } >"$1"' "$@"; }
save_dash() { within dash -c '{ head -n 2 "$0"; tail -n +3 "$0"; } >"$1"' "$@"; }

save_sed() {
  [[ -e $2 ]] || within touch "$2"
  [[ -s $2 ]] || within bash -c 'echo >"$0"; exit 1' "$2" || :
  within sed -i -n -e "1r $1" "$2"
}

# A shell takes no notice of a failed close.
shows_rejection() {
  [[ $1 != @(group|dash) ]]
}

exercise() { # TOOL...
  local tool tag expected=()
  mount_cluster
  for tag in new again mended; do spec "$tag" >"$HOME/$tag"; done
  spec wrong 'colour: red' >"$HOME/wrong"

  for tool; do
    echo "$tool: a new spec"
    within mkdir "jobs/$tool" "jobs/$tool-2"
    "save_$tool" "$HOME/new" "jobs/$tool/spec.yaml"
    job_id "$tool"

    echo "$tool: a live job's spec"
    refute -any "save_$tool" "$HOME/again" "jobs/$tool/spec.yaml"
    within cmp "$HOME/new" "jobs/$tool/spec.yaml"

    echo "$tool: an ended job's spec"
    end_job "$tool"
    "save_$tool" "$HOME/again" "jobs/$tool/spec.yaml"
    job_id "$tool"
    within cmp "$HOME/again" "jobs/$tool/spec.yaml"

    echo "$tool: a wrong spec, and its mending"
    if "save_$tool" "$HOME/wrong" "jobs/$tool-2/spec.yaml"; then refute shows_rejection "$tool"; fi
    assert_no_job "$tool-2" REJECTED
    assert_matches "$(within cat "jobs/$tool-2/error")" '^spec.yaml:3:1: .*colour'
    [[ $tool == sed ]] || within cmp "$HOME/wrong" "jobs/$tool-2/spec.yaml"
    "save_$tool" "$HOME/mended" "jobs/$tool-2/spec.yaml"
    job_id "$tool-2"
    within cmp "$HOME/mended" "jobs/$tool-2/spec.yaml"
    expected+=("$tool:new" "$tool:again" "$tool-2:mended")
  done
  unmount_cluster
  assert_equal "$(submitted)" "${expected[*]}"
}

@test "vim and neovim submit once and whole, and show a refusal" {
  exercise vim vim_in_place neovim
}

@test "nano, emacs, gio and VS Code's way of writing submit once and whole, and show a refusal" {
  exercise nano emacs gio vscode
}

@test "cp, mv, install and rsync submit once and whole, and show a refusal" {
  exercise cp cp_p mv install rsync
}

@test "tee, sed -i, shells and Python submit once and whole" {
  exercise tee sed heredoc group dash python
}

@test "a wrong spec is refused though its writer has another file open whose path ends the same" {
  mount_cluster
  within mkdir jobs/a
  mkdir -p "$HOME/project/jobs/a"
  spec wrong 'colour: red' | tee "$HOME/wrong" >"$HOME/project/jobs/a/spec.yaml"
  run -1 within cp "$HOME/project/jobs/a/spec.yaml" jobs/a/
  assert_contains "$output" 'Invalid argument'
  run -1 within tee jobs/a/spec.yaml "$HOME/project/jobs/a/spec.yaml" <"$HOME/wrong"
  run -1 within sh -c 'exec cp "$0" "$1" 5<"$1"' "$HOME/wrong" jobs/a/spec.yaml
  assert_no_job a REJECTED
}

@test "a writer that cannot be inspected submits, and events warns" {
  mount_cluster
  within mkdir jobs/a
  spec hidden | within python3 -IS -c 'import ctypes, sys
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
with open("jobs/a/spec.yaml", "w") as out:
    out.write(sys.stdin.read())'
  job_id a
  within grep -q 'cannot be inspected' jobs/a/events
  assert_equal "$(submitted)" a:hidden
}

@test "an editor that puts its backup back after a rejection submits nothing" {
  mount_cluster
  spec first >"$HOME/first"
  spec wrong 'colour: red' >"$HOME/wrong"
  for tool in vim vim_in_place neovim emacs; do
    submit "$tool" <"$HOME/first"
    job_id "$tool"
    end_job "$tool"
    refute -any "save_$tool" "$HOME/wrong" "jobs/$tool/spec.yaml"
    assert_no_job "$tool" REJECTED
  done
  unmount_cluster
  assert_equal "$(submitted)" 'vim:first vim_in_place:first neovim:first emacs:first'
}

@test "a writer that is killed or fails submits nothing, though what it wrote is valid" {
  mount_cluster
  spec cut >"$HOME/cut"
  writers=(
    'bash -c "cat ~/cut; kill -KILL \$$" >"$0"'
    'bash -c "cat ~/cut; kill -INT \$$" >"$0"'
    '{ cat ~/cut; sh -c "kill -TERM \$$"; echo; } >"$0"'
    '(cat ~/cut; exit 3) >"$0"'
    'python3 -IS -c "import os; print(open(os.path.expanduser(\"~/cut\")).read()); 1 / 0" >"$0"'
    'python3 -IS -c "print(\"command: x\"); 1 / 0" >"$0"; :' # in dash, which opens the file itself
  )
  for i in "${!writers[@]}"; do
    shell=bash
    ((i < 5)) || shell=dash
    within mkdir "jobs/w$i"
    within "$shell" -c "${writers[i]}" "jobs/w$i/spec.yaml" || :
    assert_no_job "w$i" DRAFT
    within grep -q 'not submitted: the writer' "jobs/w$i/events"
  done

  echo 'an empty file is no save, and a program that fails without writing spoils none'
  within touch jobs/w0/spec.yaml
  : >jobs/w1/spec.yaml
  assert_no_job w0 DRAFT
  assert_no_job w1 DRAFT
  { spec whole && { /bin/false || :; }; } >jobs/w0/spec.yaml
  job_id w0

  echo 'of two writers, the last to close saves'
  exec 7>>jobs/w1/spec.yaml
  spec early | head -n 2 >&7
  within bash -c 'echo "# a remark" >>"$0"' jobs/w1/spec.yaml
  assert_no_job w1 DRAFT
  echo 'comment: late' >&7
  exec 7>&-
  job_id w1

  echo "an ended job keeps its spec"
  end_job w0
  refute -137 within bash -c "${writers[0]}" jobs/w0/spec.yaml
  assert_status w0 CANCELLED
  within grep -qx 'comment: whole' jobs/w0/spec.yaml
  unmount_cluster
  assert_equal "$(submitted)" 'w0:whole w1:late'
}

@test "saving over an ended job files it in history; an unchanged save does not rerun a completed one" {
  mount_cluster
  submit once <<<'command: "true"'
  first=$(job_id once)
  assert_equal "$(within cat jobs/once/wait)" COMPLETED
  submit once <<<'command: "true"'
  await grep -q 'nothing has changed' jobs/once/events
  assert_equal "$(job_id once)" "$first"

  spec changed | submit once
  second=$(job_id once)
  assert_equal "$(slurm_jobs)" "$first"$'\n'"$second"
  assert_equal "$(within cat history/*/"once-$first"/{status,spec.yaml})" $'COMPLETED\ncommand: "true"'
  run -1 within tee history/*/"once-$first"/spec.yaml <<<'command: "false"'
  assert_contains "$output" 'Permission denied'
}

@test "jobs that wait after an ended one wait for the job that is saved over it" {
  mount_cluster
  spec held | submit first
  job_id first
  submit second <<<$'command: "true"\nafter: first'
  id=$(job_id second)
  end_job first
  submit first <<<'command: "true"'
  assert_equal "$(within cat jobs/second/{wait,id})" $'COMPLETED\n'"$id"
}

@test "a spec gives the same job however it was typed, or a message that names the cause" {
  mount_cluster
  spec typed | sed 's/$/\r/; 1s/^/\xef\xbb\xbf---\r\n/' | submit crlf
  job_id crlf
  spec typed | iconv -t UTF-16 | tee "$HOME/utf16" | submit utf16
  job_id utf16
  within cmp "$HOME/utf16" jobs/utf16/spec.yaml
  submit json <<<'{"Command": "true", "HOLD": "yes", "comment": 010}'
  job_id json
  assert_equal "$(submitted)" 'crlf:typed utf16:typed json:010'

  while IFS='|' read -r text cause; do
    refute submit wrong < <(printf '%b\n' "$text")
    assert_matches "$(within cat jobs/wrong/error)" "^spec.yaml:[0-9]+:[0-9]+: .*$cause"
  done <<'END'
command: x\nenv:\n\tA: b|tab
command: echo loss: 3|colon
#!/bin/bash\n#SBATCH -t 5\nsrun x|script
END
}

@test "status is never stale after a save" {
  mount_cluster confirm
  within mkdir jobs/a
  cd jobs/a
  within bash -c 'for ((i = 0; i < 300; i++)); do
    echo "key$i: 1" >spec.yaml
    read -r status <status && read -r error <error
    [[ $status == REJECTED && $error == *"key$i"* ]] || { echo "round $i: $status $error"; exit 1; }
    ((i % 30)) && continue
    echo "command: x$i" >spec.yaml
    [[ $(<status) == DRAFT && ! -e error ]] || { echo "round $i: $(<status)"; exit 1; }
  done'
}
