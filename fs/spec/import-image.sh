#!/bin/sh
# IMAGE FILE SINCE: the CPU job that imports an image, unless FILE was made after the time SINCE.
set -eu
if [ ! -s "$2" ] || [ "$(stat -c %Y "$2")" -lt "$3" ]; then
  partial=$2.$SLURM_JOB_ID.partial
  trap 'rm -f "$partial"' EXIT
  trap 'exit 1' TERM
  rm -f "$partial"
  enroot import -o "$partial" "$1"
  if [ "$(head -c 4 "$partial")" != hsqs ]; then
    echo "slurmfs: enroot did not make a squashfs image of $1" >&2
    exit 1
  fi
  mv -f "$partial" "$2"
fi
echo 'slurmfs: the image is ready'
