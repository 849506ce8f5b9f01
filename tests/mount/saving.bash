# For the tests of saving, copying and removing.
# shellcheck shell=bash

# Held, so that it costs no process. It takes several writes, and its tag comes last, so that a job has the tag only
# if the spec was whole.
spec() { # TAG [LINE...]
  printf '%s\n' 'command: "true"' 'hold: true' "${@:2}"
  printf '# %0999d\n' {1..10}
  echo "comment: $1"
}

# NAME:TAG of each job that Slurm has had, oldest first, on one line.
submitted() {
  remote squeue -h -t all --me -S i -o %j:%k | paste -sd ' '
}

assert_status() { # NAME STATE
  assert_equal "$1 $(within cat "$MNT/jobs/$1/status")" "$1 $2"
}

# Unlike `status`, a read of `id` waits for any save that is under way.
assert_no_job() { # NAME STATE
  refute within cat "$MNT/jobs/$1/id" 2>/dev/null
  assert_status "$@"
}

end_job() { # NAME
  within tee "$MNT/jobs/$1/ctl" <<<cancel >/dev/null
  await_status "$1" CANCELLED
  within cat "$MNT/jobs/$1/wait" >/dev/null
}
