# What the tests of transfers and logs share.
# shellcheck shell=bash disable=SC2016

export MNT

drive() { # VERB ARGUMENT...
  within "$BUILD_DIR/tests/files/files-drive" "$LINK" "$HOST" "$SSH_CONFIG" "${TIMEOUT_MS:-30000}" "$@"
}

fails_with() { # PART VERB ARGUMENT...
  local said
  if said=$(drive "${@:2}" 2>&1); then fail "expected to fail: $said"; else assert_contains "$said" "$1"; fi
}

make_files() { # PATH...: each holds its name
  local path
  for path; do
    mkdir -p -- "$(dirname -- "$path")" && printf '%s\n' "$path" >"./$path"
  done
}

LIST='cd "$0" && find . -mindepth 1 ! -name ".slurmfs-*" \( ! -type d -o -empty \) -printf "%P\n" | LC_ALL=C sort | paste -sd " "'

files_here() { # FOLDER
  sh -c "$LIST" "$1"
}

files_there() { # FOLDER
  remote sh -c "$LIST" "$1"
}
