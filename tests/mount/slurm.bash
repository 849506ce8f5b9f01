# For the tests of what Slurm's jobs look like in the mount.
# shellcheck shell=bash

fact() { # DIRECTORY FILTER: from its info.json
  within jq -r "$2" "$1/info.json"
}

sbatch_elsewhere() { # OPTION...: prints the id
  remote sbatch --parsable --mem=100M "$@"
}

slurm_field() { # ID FORMAT
  remote squeue -h -t all -j "$1" -o "$2"
}

# As `echo LINE > ctl`, with the shell's complaint on stderr.
tell() { # DIRECTORY LINE
  # shellcheck disable=SC2016
  within bash -c 'echo "$1" >"$0/ctl"' "$1" "$2"
}

assert_refused() { # DIRECTORY LINE ERROR EVENT
  local said
  if said=$(tell "$1" "$2" 2>&1); then fail "\`$2\` was carried out" || return; fi
  assert_contains "$said" "$3"
  assert_contains "$(within tail -n 5 "$1/events")" "$4"
}

assert_ends() { # DIRECTORY STATE
  assert_equal "$(within cat "$1/wait")" "$2"
}

# A job's command that ends once the file is in the user's home on the cluster.
until_there() { # FILE
  echo "until test -e ~/$1; do sleep 0.5; done"
}

polls_pass() { # COUNT
  local poll
  for ((poll = 0; poll < $1; poll++)); do tell "$MNT" refresh; done
}
