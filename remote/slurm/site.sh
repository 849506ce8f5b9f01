# site.sh STAGE_DIR SECONDS: "STATUS MILLISECONDS" and a text for each probe, in the order of site.c, each ended by NUL.
# It follows room.sh.
# shellcheck shell=sh disable=SC2317
seconds=$2

probe() {
  began=$(date +%s%3N)
  said=$("$@" 2>&1 </dev/null)
  status=$?
  [ "$status" != 124 ] || said="no answer within $seconds s"
  printf '%s\0%.200000s\0' "$status $(($(date +%s%3N) - began))" "$said"
}

bounded() {
  timeout "$seconds" "$@"
}

# Sets `folder`. One that is still to be made depends on its nearest existing parent.
find_folder() {
  case $1 in \~ | \~/*) folder=$HOME${1#?} ;; /*) folder=$1 ;; *) folder=$HOME/$1 ;; esac
  while [ ! -e "$folder" ] && [ ! -L "$folder" ]; do folder=$(dirname "$folder"); done
}

room_of() {
  find_folder "$1" && room "$folder"
}

scratch() {
  [ -d "${SCRATCH-}" ] && [ -w "$SCRATCH" ] && printf %s "$SCRATCH"
}

writable() {
  find_folder "$1"
  file=$(bounded mktemp "$folder/.slurmfs-check.XXXXXX") || return
  bounded sh -c 'echo full quotas refuse this | dd of="$0" conv=fsync status=none' "$file"
  status=$?
  rm -f "$file"
  return "$status"
}

has_pyxis() {
  bounded srun --help | grep -q -e --container-image
}

has_apptainer() {
  command -v apptainer || command -v singularity
}

# A busy controller or database is slow, and still works.
seconds=$((seconds * 4))
# Unlike sinfo, squeue answers whatever PrivateData hides.
probe bounded squeue --me --noheader --format=%i
probe bounded sinfo --all --noheader --format='%P|%a|%l|%G'
probe bounded sacct ${SLURM_CLUSTERS:+"--clusters=$SLURM_CLUSTERS"} --noheader --allocations --starttime=now-60 --format=jobid
seconds=$2
probe writable "$1"
probe command -v rsync
probe has_pyxis
probe command -v enroot
probe has_apptainer
probe bounded sacctmgr --noheader --parsable2 show associations user="$(id -un)" \
  ${SLURM_CLUSTERS:+"cluster=$SLURM_CLUSTERS"} format=account
probe room_of "$1"
probe scratch
