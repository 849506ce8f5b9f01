# The linters and type checks. Each counts as one test.
# shellcheck shell=bash

code_files() { # [PATH...]
  (($#)) || set -- .
  find "$@" \( -path './build*' -o -name .git -o -name .cache \) -prune -o -type f -print | sed 's|^\./||' | sort
}

is_shell() {
  local first=''
  [[ $1 != *.@(sh|bash|bats) ]] || return 0
  [[ ${1##*/} != *.* ]] || return 1
  read -r -n 80 first <"$1" || :
  [[ $first =~ ^#!.*[/\ ](ba)?sh$ ]]
}

c_flags() {
  echo -std=gnu11 -I. -D_GNU_SOURCE '-DTESTS_DIR="tests"' -Wall -Wextra
  grep -oE "'-(W[a-z0-9=-]*|D(GLIB|FUSE)[A-Z0-9_=]*)'" meson.build | tr -d "'"
  pkg-config --cflags glib-2.0 fuse3 libssh2 jansson | sed 's/\(^\| \)-I/ -isystem /g'
}

each() { # COMMAND...: runs it on every file named on the input, which follows the word {}
  xargs -r -d '\n' -P "$(nproc)" -I {} "$@"
}

tidy() {
  each clang-tidy --quiet {} -- "$@" -w 2>&1 | { grep -v ' generated\.$' || :; }
}

includes_go_down() {
  ! xargs -r -d '\n' grep -HnE '^#\s*include\s*["<]' | grep -E \
    -e '^remote/[^"<]*["<](cache|fs)/' -e '^cache/[^"<]*["<]fs/' -e '^(remote|cache|fs)/[^"<]*["<](tests/|\.\.)' \
    -e '^(remote|cache|fs)/.*<fuse' | grep -v '^fs/kernel/.*<fuse'
}

# These shapes pass when the command in them fails. The assertions cannot see those in [[ ]] at all.
no_blind_checks() {
  ! xargs -r -d '\n' grep -HnE -e "assert_equal .* (''|\"\")( (&&|\|\|).*)?$" -e '^\s*\[\[ (!|-z) "?\$\(.*\]\]$' \
    -e '^\s*\[\[ "?\$\(.* != .*\]\]$' -e 'refute .*test -[eL] (jobs|by-|history)' | grep .
}

lint() { # [PATH...]
  local file c=() product=() sources=() shell=() flags
  for file; do [[ -e $file ]] || die "there is no $file"; done
  while read -r file; do
    [[ $file != *.[ch] ]] || c+=("$file")
    [[ $file != *.c ]] || sources+=("$file")
    [[ $file != *.c || $file == tests/* ]] || product+=("$file")
    ! is_shell "$file" || shell+=("$file")
  done < <(code_files "$@")
  read -ra flags < <(c_flags | tr '\n' ' ') || :

  if ((${#c[@]})); then
    check 'lint: clang-format' clang-format --dry-run --Werror "${c[@]}"
    check 'lint: includes go down only, and only fs/kernel knows libfuse' includes_go_down < <(printf '%s\n' "${c[@]}")
    check 'lint: modules keep their order, and call each other in no circle' tools/lib/layers
  fi
  if ((${#shell[@]})); then
    check 'lint: shellcheck' each shellcheck --format=gcc {} < <(printf '%s\n' "${shell[@]}")
  fi
  if [[ ${shell[*]} == *.bats* ]]; then
    check 'lint: no check passes when its command fails' no_blind_checks < <(printf '%s\n' "${shell[@]}" | grep '\.bats$')
  fi
  if ((${#sources[@]})); then
    check 'lint: clang-tidy' tidy "${flags[@]}" < <(printf '%s\n' "${sources[@]}")
  fi
  if ((${#product[@]})); then
    check 'types: gcc -Werror -fanalyzer' each gcc "${flags[@]}" -Werror -fanalyzer \
      -fdiagnostics-path-format=none -S -o /dev/null {} \
      < <(printf '%s\n' "${product[@]}")
  fi
}
