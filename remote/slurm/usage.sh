#!/bin/sh
# usage IDS RUNNING_RAW_IDS [SACCT_SCOPE]. sacct comes last, so that the status and stderr are its own.
# sstat cannot be pointed at another cluster, and would tell of the job that has the same id on this one.
if [ -n "$2" ] && [ -z "${SLURM_CLUSTERS-}" ]; then
  timeout 8 sstat -a -n -P --noconvert -j "$2" -o JobID,MaxRSS,TRESUsageInTot 2>/dev/null
  echo
fi
# shellcheck disable=SC2154
sacct -n -P --noconvert --user="$(id -u)" "${3:-$sacct_scope}" -j "$1" \
  -o JobIDRaw,MaxRSS,TRESUsageInTot,JobID,State,Start,ElapsedRaw,TotalCPU,AllocCPUS
