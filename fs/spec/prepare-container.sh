#!/bin/sh
# The part of `prepare` for containers. It follows prepare-checks.sh.

# PLACE SOURCE: a warning only, since compute nodes have folders that the login node lacks.
expect_mount() {
  [ -e "$2" ] || dry_run || printf 'warning %s\n' "the container mount $2 does not exist on the login node"
}

require_pyxis() {
  case $(srun --help 2>&1) in
  *--container-env*) ;;
  *--container-image*)
    echo "warning this cluster's Pyxis is older than 0.15, so a variable that the image sets too keeps the image's value"
    ;;
  *) refuse "$1" "this cluster has no Pyxis (srun lacks --container-image); if it has Apptainer, add runtime: apptainer under container" ;;
  esac
}

# PLACE warn|refuse: with `warn`, the job's modules or setup may yet bring it.
require_apptainer() {
  if command -v apptainer >/dev/null || command -v singularity >/dev/null; then
    return
  elif [ "$2" = warn ]; then
    echo "warning apptainer is not on the login node's PATH; the job fails unless its modules or setup provide it"
  else
    refuse "$1" "this cluster has no apptainer or singularity on its PATH; name the module that provides it under modules"
  fi
}

# PARTITIONS: the kind of CPU that their first node has, as uname -m names it. Where the site hides its nodes, or none
# is powered up, the login node's.
partition_arch() (
  unset SINFO_PARTITION SINFO_SORT
  node=$(sinfo --noheader --responding --Node ${1:+"--partition=$1"} --format='%N %P' |
    awk -v named="$1" 'named || $2 ~ /\*$/ { print $1; exit }')
  { [ -z "$node" ] || scontrol show node "$node"; } | sed -n 's/^NodeName=[^ ]* Arch=\([a-z0-9_]*\) .*/\1/p' | grep . ||
    uname -m
) 2>/dev/null

# Submits the import as a CPU job, whatever the site's variables ask for. Imports of one image share a name,
# so `singleton` lets only one run at a time, and a later one finds the work done. The spec's options come last.
submit_import() (
  unset SBATCH_GPUS SBATCH_GPUS_PER_NODE SBATCH_GPUS_PER_TASK SBATCH_GRES SBATCH_ARRAY_INX SBATCH_EXCLUSIVE \
    SBATCH_ERROR SBATCH_WAIT
  set -f
  IFS='
'
  # shellcheck disable=SC2086
  sbatch --nodes=1 --ntasks=1 ${account:+"--account=$account"} "$@" $options --parsable --job-name="$name" \
    --dependency=singleton --chdir="${file%/*}" --output="${file##*/}.%j.log" \
    "$PWD/.slurmfs/import.sh" "$image" "$target" "$since" "$arch" 2>.slurmfs/import.error
)

# PLACE IMAGE FILE REFRESH ACCOUNT PARTITION QOS ALONE ARCH OPTIONS. The image goes to FILE with the kind of CPU before
# its suffix. A failed import cancels the jobs that wait for it. If it is ALONE among the job's dependencies, Slurm
# does so too, even when the import had no chance to. OPTIONS has a word on each line.
import_image() {
  image=$2 file=$3 account=$5 options=${10} id='' since=0
  arch=${9:-$(partition_arch "${6:-${SBATCH_PARTITION-}}")}
  target=${file%.sqsh}.$arch.sqsh name=import-$arch-${3##*/}
  # Earlier releases imported to FILE itself, on the default partition.
  if [ -s "$file" ] && [ ! -e "$target" ] && [ "$arch" = "$(partition_arch '')" ]; then
    ln -s -- "${file##*/}" "$target" 2>/dev/null
  fi
  [ -z "$4" ] && [ -s "$target" ] && return
  if dry_run; then
    printf 'warning %s\n' "a CPU job will first import $image for $arch"
    return
  fi
  [ -z "$4" ] || since=$(date +%s)
  [ ! -s .slurmfs/import ] || read -r id <.slurmfs/import
  [ -n "$id" ] || id=$(squeue -ah -u "$(id -un)" -n "$name" -t PENDING,CONFIGURING,RUNNING -o %i | head -n 1)
  if [ -z "$id" ]; then
    mkdir -p -- "${file%/*}" || refuse "$1" "the image cache ${file%/*} cannot be made; set cache to another folder"
    id=$(submit_import --cpus-per-task=4 --mem=32G --time=120 ||
      submit_import --cpus-per-task=4 --mem=8G --time=120 ||
      submit_import --cpus-per-task=4 --mem=32G --time=60 ${6:+"--partition=$6"} ${7:+"--qos=$7"} ||
      submit_import ${6:+"--partition=$6"} ${7:+"--qos=$7"}) ||
      refuse "$1" "Slurm refused the CPU job that imports the image; give it sbatch options under import, or set cache: false. $(cat .slurmfs/import.error)"
    id=${id%%;*} id=${id##*[!0-9]}
  fi
  echo "$id" >.slurmfs/import
  echo "after afterok:$id"
  [ -z "$8" ] || echo 'arg --kill-on-invalid-dep=yes'
}
