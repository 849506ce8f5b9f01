#!/bin/sh
# IMAGE FILE SINCE ARCH: the CPU job that imports an image for that kind of CPU, unless FILE was made after the time SINCE.
set -eu
partial=$2.$SLURM_JOB_ID.partial

# The jobs that wait for this one would otherwise stay pending for ever.
give_up() {
  rm -f "$partial"
  echo 'slurmfs: the import failed'
  squeue -ah -u "$(id -un)" -t PENDING -o '%F %E' | grep -E "[ ,]afterok:$SLURM_JOB_ID\b" | cut -d' ' -f1 |
    xargs -r scancel
}

if [ ! -s "$2" ] || [ "$(stat -c %Y "$2")" -lt "$3" ]; then
  trap give_up EXIT
  trap 'exit 1' TERM
  rm -f "$partial"
  enroot import --arch "$4" -o "$partial" "$1"
  if [ "$(head -c 4 "$partial")" != hsqs ]; then
    echo "slurmfs: enroot did not make a squashfs image of $1" >&2
    exit 1
  fi
  mv -f "$partial" "$2"
  trap - EXIT
fi
echo 'slurmfs: the image is ready'
