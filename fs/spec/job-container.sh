#!/bin/bash
# What a command in a container needs from the batch script. The variables that these set go into its srun line.
# shellcheck disable=SC2034

# FILE: the cached image for this node's kind of CPU, under the name that import_image gives it.
slurmfs_choose_image() {
  slurmfs_image=${1%.sqsh}.$(uname -m).sqsh
  [[ ! -e $slurmfs_image ]] || return 0
  echo "slurmfs: there is no image for this node's CPU at $slurmfs_image; write \`arch: $(uname -m)\` under \`container\`" >&2
  exit 1
}

# NAMES, with commas: makes these variables win over the image's own. Pyxis before 0.15 has no option for that.
slurmfs_into_pyxis() {
  slurmfs_pyxis_env='' slurmfs_container=(pyxis)
  [[ $(srun --help) != *--container-env* ]] || slurmfs_pyxis_env=--container-env=$1
}

# NAME...: the same for Apptainer or Singularity, without putting the values on a command line.
slurmfs_into_apptainer() {
  local slurmfs_name slurmfs_value slurmfs_prefix=APPTAINERENV_
  slurmfs_apptainer=(apptainer exec)
  if ! command -v apptainer >/dev/null && command -v singularity >/dev/null; then
    slurmfs_apptainer=(singularity exec) slurmfs_prefix=SINGULARITYENV_
  fi
  [[ $("${slurmfs_apptainer[@]}" --help) != *--no-eval* ]] || slurmfs_apptainer+=(--no-eval)
  for slurmfs_name; do
    slurmfs_value=${!slurmfs_name-}
    # Before Apptainer 1.1 and Singularity 3.10, a shell reads each value as if it stood in double quotes.
    if [[ ${slurmfs_apptainer[2]-} != --no-eval ]]; then
      slurmfs_value=${slurmfs_value//\\/\\\\} slurmfs_value=${slurmfs_value//\$/\\\$} slurmfs_value=${slurmfs_value//\`/\\\`}
    fi
    export "$slurmfs_prefix$slurmfs_name=$slurmfs_value"
  done
}
