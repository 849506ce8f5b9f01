#!/bin/sh
# The part of `prepare` for `environment`. It follows prepare-checks.sh.

# Submits the build as a CPU job, whatever the site's variables ask for. Builds of one environment share a name, so
# `singleton` lets only one run at a time, and a later one finds the work done. The spec's options come last.
submit_build() (
  unset SBATCH_GPUS SBATCH_GPUS_PER_NODE SBATCH_GPUS_PER_TASK SBATCH_GRES SBATCH_ARRAY_INX SBATCH_EXCLUSIVE \
    SBATCH_ERROR SBATCH_WAIT
  set -f
  IFS='
'
  # shellcheck disable=SC2086
  sbatch --nodes=1 --ntasks=1 ${account:+"--account=$account"} "$@" $options --parsable --job-name="$name" \
    --dependency=singleton --chdir="$PWD" --output="$(printf %s "$folder" | sed 's/%/%%/g')/build.%j.log" \
    .slurmfs/build.sh "$folder" 2>.slurmfs/build.error
)

# PLACE. Without flock, or on a filesystem that has none, two builds at once can spoil each other and fail.
build_here() {
  (
    flock 9 2>/dev/null
    exec bash -l .slurmfs/build.sh "$folder" 9>&-
  ) 9>"$folder/lock" >.slurmfs/build.log 2>&1 </dev/null ||
    refuse "$1" "the environment could not be built. $PWD/.slurmfs/build.log ends:
$(grep -av '^slurmfs: the build failed$' .slurmfs/build.log | tail -n 20 | tail -c 3000)"
}

# PLACE FOLDER job|login ACCOUNT PARTITION QOS ALONE OPTIONS. A failed build cancels the jobs that wait for it. If it is
# ALONE among the job's dependencies, Slurm does so too. OPTIONS has a word on each line.
need_environment() {
  folder=$2 account=$4 options=$8 name=build-${2##*/} id=''
  # A purge spares what a staging folder names.
  dry_run || echo "environments/${folder##*/}" >>.slurmfs/uses
  [ ! -s "$folder/seal" ] || return 0
  if dry_run; then
    echo 'warning the environment will be built first'
    return
  fi
  (umask 077 && mkdir -p -- "$folder") || refuse "$1" "the folder $folder cannot be made"
  if [ "$3" = login ]; then
    build_here "$1"
    return
  fi
  [ ! -s .slurmfs/build ] || read -r id <.slurmfs/build
  [ -n "$id" ] || id=$(squeue -ah -u "$(id -un)" -n "$name" -t PENDING,CONFIGURING,RUNNING -o %i | head -n 1)
  if [ -z "$id" ]; then
    id=$(submit_build --cpus-per-task=2 --mem=8G --time=60 || submit_build --cpus-per-task=2 --mem=8G --time=60 \
      ${5:+"--partition=$5"} ${6:+"--qos=$6"} || submit_build ${5:+"--partition=$5"} ${6:+"--qos=$6"}) ||
      refuse "$1" "Slurm refused the CPU job that builds the environment; give it options under sbatch in environment, \
or add on: login. $(cat .slurmfs/build.error)"
    id=${id%%;*} id=${id##*[!0-9]}
  fi
  echo "$id" >.slurmfs/build
  echo "after afterok:$id"
  [ -z "$7" ] || echo 'arg --kill-on-invalid-dep=yes'
}
