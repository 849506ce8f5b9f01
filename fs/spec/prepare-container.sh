#!/bin/sh
# The part of `prepare` for containers. It follows prepare-checks.sh.

# PLACE SOURCE: a warning only, since compute nodes have folders that the login node lacks.
expect_mount() {
  [ -e "$2" ] || dry_run || printf 'warning %s\n' "the container mount $2 does not exist on the login node"
}

require_pyxis() {
  case $(srun --help 2>&1) in
  *--container-image*) ;;
  *) refuse "$1" "this cluster has no Pyxis (srun lacks --container-image); if it has Apptainer, add runtime: apptainer under container" ;;
  esac
}

# PLACE warn|refuse: with `warn`, the job's modules or setup may yet bring it.
require_apptainer() {
  if command -v apptainer >/dev/null; then
    return
  elif [ "$2" = warn ]; then
    echo "warning apptainer is not on the login node's PATH; the job fails unless its modules or setup provide it"
  else
    refuse "$1" "this cluster has no apptainer on its PATH; name the module that provides it under modules"
  fi
}

# Submits the import as a CPU job, whatever the site's variables ask for. Imports of one image share a name,
# so `singleton` lets only one run at a time, and a later one finds the work done.
submit_import() (
  unset SBATCH_GPUS SBATCH_GPUS_PER_NODE SBATCH_GPUS_PER_TASK SBATCH_GRES SBATCH_ARRAY_INX SBATCH_EXCLUSIVE \
    SBATCH_ERROR SBATCH_WAIT
  sbatch --parsable --job-name="$name" --dependency=singleton --nodes=1 --ntasks=1 --chdir="${file%/*}" \
    --output="${file##*/}.%j.log" ${account:+"--account=$account"} "$@" \
    "$PWD/.slurmfs/import.sh" "$image" "$file" "$since" 2>.slurmfs/import.error
)

# PLACE IMAGE FILE REFRESH ACCOUNT PARTITION QOS ALONE. A failed import cancels the jobs that wait for it. If it
# is ALONE among the job's dependencies, Slurm does so too, even when the import had no chance to.
import_image() {
  image=$2 file=$3 account=$5 name=import-${3##*/} id='' since=0
  [ -z "$4" ] && [ -s "$file" ] && return
  if dry_run; then
    printf 'warning %s\n' "a CPU job will first import $image"
    return
  fi
  [ -z "$4" ] || since=$(date +%s)
  [ ! -s .slurmfs/import ] || read -r id <.slurmfs/import
  [ -n "$id" ] || id=$(squeue -h -u "$(id -un)" -n "$name" -t PENDING,CONFIGURING,RUNNING -o %i | head -n 1)
  if [ -z "$id" ]; then
    mkdir -p -- "${file%/*}" || refuse "$1" "the image cache ${file%/*} cannot be made; set cache to another folder"
    id=$(submit_import --cpus-per-task=4 --mem=8G --time=120 ||
      submit_import --cpus-per-task=4 --mem=8G --time=60 ${6:+"--partition=$6"} ${7:+"--qos=$7"} ||
      submit_import ${6:+"--partition=$6"} ${7:+"--qos=$7"}) ||
      refuse "$1" "Slurm refused the CPU job that imports the image; set cache: false, or import it yourself. $(cat .slurmfs/import.error)"
    id=${id%%;*} id=${id##*[!0-9]}
  fi
  echo "$id" >.slurmfs/import
  echo "after afterok:$id"
  [ -z "$8" ] || echo 'arg --kill-on-invalid-dep=yes'
}
