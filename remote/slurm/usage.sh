#!/bin/sh
# usage IDS RUNNING_RAW_IDS. sacct comes last, so that the status and stderr are its own.
if [ -n "$2" ]; then
  timeout 8 sstat -a -n -P --noconvert -j "$2" -o JobID,MaxRSS,TRESUsageInTot 2>/dev/null
  echo
fi
sacct -n -P --noconvert -j "$1" -o JobIDRaw,MaxRSS,TRESUsageInTot,JobID,State,Start,ElapsedRaw,TotalCPU,AllocCPUS
