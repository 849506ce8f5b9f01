# For tests of what a spec asks for. `load jobs` after the harness.
# shellcheck shell=bash

job_field() { # NAME KEY
  within jq -r ".$2" "$MNT/jobs/$1/info.json"
}

rejected() { # GLOB <SPEC: GLOB is a part of the error
  local name=bad$((++REJECTIONS)) error
  submit "$name" 2>/dev/null || :
  await_status "$name" REJECTED || return
  error=$(within cat "$MNT/jobs/$name/error")
  [[ $error == *$1* ]] || fail "expected an error with: $1" "                actual: $error"
}
