#!/bin/bash
# For `environment`: see build-environment.sh.
# shellcheck disable=SC1090

# FOLDER COPY OWN...: OWN are the folders of the project that the environment would have held.
slurmfs_activate() {
  local slurmfs_built slurmfs_each
  if ! read -r slurmfs_built <"$1/seal"; then
    echo "slurmfs: the environment in $1 is gone; run the job again to have it built" >&2
    return 1
  elif [[ $slurmfs_built != "$(uname -m)" ]]; then
    echo "slurmfs: the environment was built for $slurmfs_built, and this node is $(uname -m); name a partition of such" \
      "nodes under \`sbatch\` in \`environment\`" >&2
    return 1
  fi
  export SLURMFS_ENV=$1/env PATH=$1/env/bin:$PATH
  if [[ -d $SLURMFS_ENV/conda-meta ]]; then
    export CONDA_PREFIX=$SLURMFS_ENV
    for slurmfs_each in "$SLURMFS_ENV"/etc/conda/activate.d/*.sh; do
      [[ ! -f $slurmfs_each ]] || . "$slurmfs_each" || :
    done
  else
    # So that `uv run` uses it, and does not install this job's copy into it.
    export VIRTUAL_ENV=$SLURMFS_ENV UV_PROJECT_ENVIRONMENT=$SLURMFS_ENV UV_NO_SYNC=1
  fi
  for slurmfs_each in "${@:3}"; do
    export PYTHONPATH=$2/$slurmfs_each${PYTHONPATH:+:$PYTHONPATH}
    [[ ! -d $2/$slurmfs_each/src ]] || PYTHONPATH=$2/$slurmfs_each/src:$PYTHONPATH
  done
}
