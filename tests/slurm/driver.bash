# What the tests of remote/slurm share. They run on the login node.
# shellcheck shell=bash disable=SC2034

setup() {
  cd "$REMOTE_HOME" || return
  STAGE="$REMOTE_HOME/st age/(1) 'é'"
  PRIVATE=$STAGE/.slurmfs
  PATH=/srv/wrappers/$CLUSTER_USER:$(remote sh -c 'dirname "$(command -v sbatch)"'):$PATH
  export SLURM_CONF=/etc/slurm/slurm.conf
  job_script true
}

job_script() { # LINE...
  mkdir -p files/.slurmfs
  printf '%s\n' '#!/bin/sh' "$@" >files/.slurmfs/job.sh
}

drive() { # ARGUMENT...: sets `reply`
  reply=$(within "$BUILD_DIR/tests/slurm/slurm-driver" "$@" 3>&-)
}

field() { # FILTER
  jq -r "$1" <<<"$reply"
}

expect() { # FILTER VALUE
  [[ $(field "$1") == "$2" ]] || fail "expected $1 to be: $2" "in: ${reply:0:2000}"
}

gives() { # FILTER VALUE ARGUMENT...
  drive "${@:3}" && expect "$1" "$2"
}

submit_gives() { # OUTCOME [DRIVER_OPTION...]
  gives .outcome "$1" "${@:2}" submit "$STAGE" files
}

the_only_job_is_the_reply() {
  assert_equal "$(slurm_jobs)" "$(field .id)"
}
